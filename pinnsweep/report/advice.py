"""The remedy for each symptom, given what the runs that show it have already tried."""

from collections.abc import Sequence

from pinnsweep.report.runs import Run
from pinnsweep.store.stop_reasons import StopReason

AUTO = "optimizer=auto"


def _uses_auto(runs: Sequence[Run]) -> bool:
    return any(run.steered for run in runs)


def _may_try_auto(runs: Sequence[Run]) -> bool:
    """Return whether `optimizer=auto` is untried, and suits the problem."""
    return not _uses_auto(runs) and all(run.least_squares and not run.is_fit for run in runs)


def for_failure(runs: Sequence[Run]) -> str:
    """Return what to try when the runs end far from a solution."""
    if runs and all(run.result and run.result.refuted for run in runs):
        return "The problem may be wrongly posed, or need more work. `pinnsweep solve` says which."
    if runs and all(run.is_local for run in runs):
        return (
            "Try more subdomains, or a larger budget or max_seconds. If Gauss-Newton did not "
            "converge, the problem may have no solution, which `pinnsweep solve` checks."
        )
    if _may_try_auto(runs):
        return f"Try {AUTO}, which chooses its own points and time windows."
    if not _uses_auto(runs):
        return "Try more steps, a larger network, or embedding=fourier."
    if any(run.result and run.result.ended_by(StopReason.OUT_OF_TIME) for run in runs):
        return "Time ran out, so try a larger max_seconds."
    return (
        "Try a larger network, or activation=sin for a solution that oscillates, and check the "
        "scales with `pinnsweep describe`. A shock needs some viscosity, and a singular corner "
        "needs rounding."
    )


def for_overfitting(runs: Sequence[Run]) -> str:
    """Return what to try when the runs fit their points and miss others."""
    if any(run.is_fit for run in runs):
        return "Try a smaller network, weight_decay=0.01, or patience=200 keep=best."
    if _may_try_auto(runs):
        return f"Try {AUTO}, which adds points where they are needed, or raise points."
    if _uses_auto(runs) and not any(isinstance(run.job.keys.get("points"), int) for run in runs):
        return "Try a smaller network, or look for a shock or a singular point in the problem."
    return "Raise points and boundary_points, or try points=auto."


def for_divergence(runs: Sequence[Run]) -> str:
    """Return what to try when the loss stops being finite."""
    if any(run.job.keys.get("lr") and run.result and run.result.steps for run in runs):
        return f"Try a lower lr{f', clip=1, or {AUTO}' if _may_try_auto(runs) else ', or clip=1'}."
    return (
        "Look for a term that is not finite for some values of the fields, such as a root or a "
        "quotient, and keep them in range with an ansatz or an offset under `scaling`."
    )
