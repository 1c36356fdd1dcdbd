"""The command line. No other module imports Hydra, and torch loads only once a run starts."""

import os
import re
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, cast

import hydra
from hydra.core.hydra_config import HydraConfig
from hydra.errors import HydraException, MissingConfigException
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from tta.config import register_resolvers, suggest
from tta.errors import InputError
from tta.report.result import summary

# A wheel holds the configs inside the package, and a checkout beside it.
CONF = next(
    p / "conf" for p in Path(__file__).resolve().parents if (p / "conf/config.yaml").exists()
)

register_resolvers()


@hydra.main(config_path=str(CONF), config_name="config", version_base="1.3")
def _job(config: DictConfig) -> None:
    from tta.experiment import run

    folder = Path(HydraConfig.get().runtime.output_dir)
    values = cast(dict[str, Any], OmegaConf.to_container(config, resolve=True))
    print(summary(run(values, folder), folder))


def main() -> None:
    os.environ["HYDRA_FULL_ERROR"] = "1"  # Makes Hydra raise its errors, to be worded here.
    try:
        _job()
    except InputError as error:
        sys.exit(f"Error: {error}")
    except (HydraException, OmegaConfBaseException) as error:
        sys.exit(f"Error: {_explain(error)}")
    except OSError as error:
        sys.exit(f"Error: {error}. Check the path, its permissions and the free space.")
    except KeyboardInterrupt:
        print("Interrupted. Source training resumes when the command is repeated.", file=sys.stderr)
        sys.exit(130)


def _explain(error: Exception) -> str:
    message = str(error).strip()
    if isinstance(error, MissingConfigException) and error.options:
        group, _, name = str(error.missing_cfg_file).rpartition("/")
        return f"There is no {group}={name}. {suggest(name, error.options)}"
    if wrong := re.match(r"Could not override '([^']+)'", message):
        return f"There is no option {wrong[1]}. {suggest(wrong[1], _options(wrong[1]))}"
    return f"{message.splitlines()[0]}\nOptions are written key=value; --help lists them."


def _options(near: str) -> set[str]:
    """The keys of the config group that `near` starts with, or else the top-level keys."""
    group, dot, _ = near.partition(".")
    if dot and (CONF / group).is_dir():
        return {key for file in (CONF / group).glob("*.yaml") for key in _keys(file, f"{group}.")}
    return {*_keys(CONF / "config.yaml", ""), *(p.name for p in CONF.iterdir() if p.is_dir())}


def _keys(source: Any, prefix: str) -> Iterator[str]:
    values: Any = (
        OmegaConf.to_container(OmegaConf.load(source)) if isinstance(source, Path) else source
    )
    for key, value in values.items():
        if key in ("defaults", "hydra", "_target_"):
            continue
        if isinstance(value, Mapping):
            yield from _keys(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}"
