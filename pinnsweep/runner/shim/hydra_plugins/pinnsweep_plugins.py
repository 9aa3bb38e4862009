"""Our sweeper and launcher. Hydra accepts plugins only from a package named `hydra_plugins`."""

from collections.abc import Mapping, Sequence
from typing import Any

from hydra.core.plugins import Plugins
from hydra.core.utils import JobReturn, JobStatus
from hydra.plugins.launcher import Launcher
from hydra.plugins.sweeper import Sweeper
from hydra.types import HydraContext, TaskFunction
from omegaconf import DictConfig

from pinnsweep.settings.overrides import grid, split


class GridSweeper(Sweeper):
    """Hydra's basic sweeper, without its composing of every job just to check it.

    An experiment's `params` arrive among the arguments, already merged with the command line.
    """

    def __init__(self, params: Mapping[str, Any] | None = None) -> None:
        pass

    def setup(
        self, *, hydra_context: HydraContext, task_function: TaskFunction, config: DictConfig
    ) -> None:
        self.launcher = Plugins.instance().instantiate_launcher(
            hydra_context, task_function, config
        )

    def sweep(self, arguments: list[str]) -> Sequence[JobReturn]:
        assert self.launcher is not None
        return self.launcher.launch(grid(map(split, arguments)), initial_job_idx=0)


class SweepLauncher(Launcher):
    """Calls the task function once with all the jobs, where other launchers call it for each."""

    def __init__(self) -> None:
        pass

    def setup(
        self, *, hydra_context: HydraContext, task_function: TaskFunction, config: DictConfig
    ) -> None:
        self._launch_all = task_function

    def launch(
        self, job_overrides: Sequence[Sequence[str]], initial_job_idx: int
    ) -> Sequence[JobReturn]:
        scores = self._launch_all(job_overrides)
        return [
            JobReturn(overrides, status=JobStatus.COMPLETED, _return_value=score)
            for overrides, score in zip(job_overrides, scores, strict=True)
        ]
