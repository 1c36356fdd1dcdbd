"""The interpolations that only the command line uses."""

from omegaconf import ListConfig, OmegaConf

from tta.config.compose import resolved
from tta.config.jobs import job_name, sweep_name
from tta.config.resolvers import register_resolvers


def _imagenet_ids() -> ListConfig:
    """For `checkpoint_classes`, where a model has ImageNet's classes under other names."""
    from timm.data import ImageNetInfo

    return OmegaConf.create(ImageNetInfo().label_names())


def register_all_resolvers() -> None:
    register_resolvers()
    register = OmegaConf.register_new_resolver
    register("imagenet_ids", _imagenet_ids, replace=True)
    register("job_name", lambda *, _root_: job_name(resolved(_root_)), replace=True)
    # Cached, so that each job keeps the name that the whole command gave, and not its own.
    register("sweep_name", sweep_name, replace=True, use_cache=True)
