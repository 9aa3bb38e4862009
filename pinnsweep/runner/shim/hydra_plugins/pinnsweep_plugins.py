"""Our launcher for searches. Hydra accepts plugins only from a package named `hydra_plugins`."""

from collections.abc import Sequence

from hydra.core.utils import JobReturn, JobStatus
from hydra.plugins.launcher import Launcher
from hydra.types import HydraContext, TaskFunction
from omegaconf import DictConfig


class SearchLauncher(Launcher):
    """Calls the task function once with all the jobs, where other launchers call it for each."""

    def setup(
        self, *, hydra_context: HydraContext, task_function: TaskFunction, config: DictConfig
    ) -> None:
        self._launch_all = task_function

    def launch(
        self, job_overrides: Sequence[Sequence[str]], initial_job_idx: int
    ) -> Sequence[JobReturn]:
        scores = self._launch_all(job_overrides)
        returns = [JobReturn(one, status=JobStatus.COMPLETED) for one in job_overrides]
        for returned, score in zip(returns, scores, strict=True):
            returned.return_value = score
        return returns
