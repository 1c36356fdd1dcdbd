"""The interpolations that only the command line uses."""

import platformdirs
from omegaconf import OmegaConf

from tta.config.compose import resolved
from tta.config.jobs import job_name, sweep_name
from tta.config.resolvers import register_resolvers


def register_all_resolvers() -> None:
    register_resolvers()
    register = OmegaConf.register_new_resolver
    register("user_cache", lambda: platformdirs.user_cache_dir("tta-lab"), replace=True)
    register("job_name", lambda *, _root_: job_name(resolved(_root_)), replace=True)
    # Cached, so that each job keeps the name that the whole command gave, and not its own.
    register("sweep_name", sweep_name, replace=True, use_cache=True)
