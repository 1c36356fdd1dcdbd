"""Where a run's config, losses, scores and pictures go while it runs."""

import logging
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from tta.utils.credentials import scrubbed

PATIENCE = 120  # Seconds that a finished run waits for W&B to take what is left.

log = logging.getLogger(__name__)


class Logger:
    """Logs nothing; the run's folder is the only record."""

    def start(self, name: str, config: Mapping[str, Any], folder: Path, group: str | None) -> None:
        pass

    def record(self, values: Mapping[str, Any]) -> None:
        pass

    def picture(self, path: Path) -> None:
        pass

    def finish(self, failed: bool) -> None:
        pass


class WandbLogger(Logger):
    """One W&B run: online with credentials, otherwise offline, and never a prompt.

    If W&B fails, the run goes on without it.
    """

    def __init__(self, project: str, entity: str | None, images: bool) -> None:
        self.project, self.entity, self.images = project, entity, images
        self.run: Any = None

    @contextmanager
    def _tolerant(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # Its service, the network and the disk each raise their own.
            log.warning(scrubbed(f"W&B failed, so the run's folder is the only record: {error}"))
            self.run = None

    def start(self, name: str, config: Mapping[str, Any], folder: Path, group: str | None) -> None:
        with self._tolerant():
            import wandb  # Slow to import, and logger=none does not need it.
            from wandb.sdk.lib.wbauth import read_netrc_auth

            settings = wandb.setup(wandb.Settings(silent=True)).settings
            has_credentials = (
                settings.api_key
                or os.environ.get("WANDB_IDENTITY_TOKEN_FILE")
                or read_netrc_auth(host=settings.base_url)
            )
            self.run = wandb.init(
                project=self.project,
                entity=self.entity,
                name=name,
                group=group,
                config=dict(config),
                dir=folder,
                mode="offline" if settings.mode == "online" and not has_credentials else None,
                reinit="create_new",
                # A git remote's address may hold a token.
                settings=wandb.Settings(console="off", disable_git=True, finish_timeout=PATIENCE),
            )

    def record(self, values: Mapping[str, Any]) -> None:
        # W&B counts the steps itself, so a stage that starts again at epoch 1 loses nothing.
        if self.run is not None:
            with self._tolerant():
                self.run.log(dict(values))

    def picture(self, path: Path) -> None:
        if self.images and self.run is not None:
            import wandb

            with self._tolerant():
                self.run.log({path.stem: wandb.Image(str(path))})

    def finish(self, failed: bool) -> None:
        if self.run is not None:
            with self._tolerant():
                self.run.finish(exit_code=int(failed))
