"""The commands `tta` and `tta-data`. torch loads only once a run starts."""

import argparse
import os
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import hydra
from hydra.core.hydra_config import HydraConfig
from hydra.errors import HydraException
from hydra.types import RunMode
from omegaconf import DictConfig
from omegaconf.errors import OmegaConfBaseException

from tta.cli.overrides import explain, quote_path
from tta.cli.process import collect_garbage_rarely, keep_freed_memory
from tta.cli.resolvers import register_all_resolvers
from tta.cli.sweep import end_sweep
from tta.config.compose import resolved
from tta.config.files import CONF
from tta.config.instantiate import checked
from tta.config.schema import Settings
from tta.utils.credentials import refuse_credentials, scrubbed
from tta.utils.errors import InputError

register_all_resolvers()


def _run_job(config: DictConfig) -> float | None:
    """Returns the headline score, which is what a search maximises."""
    state, values = HydraConfig.get(), resolved(config)
    if state.mode != RunMode.MULTIRUN:  # A sweep records its refused jobs.
        checked(Settings, values, "")  # Before torch, which takes seconds to load.
    # Here, so that a launcher's processes get them too.
    collect_garbage_rarely()
    keep_freed_memory()
    from tta.evaluation.records.result import summary
    from tta.runs import experiment, sweep_cache

    folder = Path(state.runtime.output_dir)
    if state.mode != RunMode.MULTIRUN:
        result = experiment.run(values, folder)
    else:
        values["tuning"] |= state.runtime.choices["hydra/sweeper"] != "basic"
        try:
            result = sweep_cache.run_job(values, folder, Path(state.sweep.dir).absolute())
        except Exception as error:  # Hydra raises only the first, at the end.
            print(scrubbed(f"Job {state.job.num} failed: {error}"), file=sys.stderr)
            raise
    print(summary(result, folder), flush=True)
    return result["adapted"].get(result["metric"])


def _help_train(config: DictConfig) -> None:
    """What all but the first of torchrun's processes do."""
    from tta.runs import experiment

    keep_freed_memory()
    experiment.help_train(resolved(config))


def _check_data(config: DictConfig) -> None:
    from tta.cli.data_report import describe_data

    folder = Path(HydraConfig.get().runtime.output_dir)
    report, is_sound = describe_data(resolved(config), folder)
    print(report)
    if not is_sound:
        raise InputError("A run would stop at these problems.")


def main() -> None:
    if "TORCHELASTIC_RUN_ID" in os.environ and os.environ["RANK"] != "0":
        with tempfile.TemporaryDirectory() as scratch:
            sys.argv.append(f"hydra.run.dir={scratch}")
            _run(_help_train)
        return
    try:
        _run(_run_job)
    finally:
        end_sweep()


def check_data() -> None:
    _run(_check_data)


def _run(job: Callable[[DictConfig], Any]) -> None:
    os.environ["HYDRA_FULL_ERROR"] = "1"  # Makes Hydra raise its errors, to be worded here.
    collect_garbage_rarely()
    sys.argv[1:] = map(quote_path, sys.argv[1:])
    try:
        refuse_credentials(sys.argv[1:])
        # Hydra 1.3 has a help text that is no string, which argparse refuses from Python 3.14 on.
        argparse.ArgumentParser._check_help = lambda *_: None  # type: ignore[attr-defined]
        hydra.main(str(CONF), "config", version_base="1.3")(job)()
    except InputError as error:
        sys.exit(scrubbed(f"Error: {error}"))
    except (HydraException, OmegaConfBaseException) as error:
        sys.exit(f"Error: {explain(error)}")
    except OSError as error:
        sys.exit(f"Error: {error}. Check the path, its permissions and the free space.")
    except KeyboardInterrupt:
        print(
            "Interrupted. Repeat the command to finish it.",
            file=sys.stderr,
        )
        sys.exit(130)
