"""Where a run's config, losses, scores and pictures go while it runs."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from tta.errors import InputError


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
    """One W&B run: online with credentials, otherwise offline, and never a prompt."""

    def __init__(self, project: str, entity: str | None, images: bool) -> None:
        self.project, self.entity, self.images = project, entity, images
        self.run: Any = None

    def start(self, name: str, config: Mapping[str, Any], folder: Path, group: str | None) -> None:
        import wandb  # Slow to import, and logger=none does not need it.
        from wandb.sdk.lib.wbauth import read_netrc_auth

        settings = wandb.setup(wandb.Settings(silent=True)).settings
        has_credentials = (
            settings.api_key
            or os.environ.get("WANDB_IDENTITY_TOKEN_FILE")
            or read_netrc_auth(host=settings.base_url)
        )
        try:
            self.run = wandb.init(
                project=self.project,
                entity=self.entity,
                name=name,
                group=group,
                config=dict(config),
                dir=folder,
                mode="offline" if settings.mode == "online" and not has_credentials else None,
                reinit="create_new",
                settings=wandb.Settings(console="off"),
            )
        except wandb.Error as error:
            raise InputError(
                f"W&B did not start: {error}\nMend that, or use WANDB_MODE=offline or logger=none."
            ) from error

    def record(self, values: Mapping[str, Any]) -> None:
        # W&B counts the steps itself, so a stage that starts again at epoch 1 loses nothing.
        self.run.log(dict(values))

    def picture(self, path: Path) -> None:
        if self.images:
            import wandb

            self.run.log({path.stem: wandb.Image(str(path))})

    def finish(self, failed: bool) -> None:
        if self.run is not None:
            self.run.finish(exit_code=int(failed))
