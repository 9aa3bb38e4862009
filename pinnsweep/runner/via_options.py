"""The options of another launcher, checked before anything is planned or submitted."""

from typing import Any

from hydra.core.config_store import ConfigStore
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from pinnsweep.settings.declare import Setting, read, whole
from pinnsweep.settings.hydra_api import one_line
from pinnsweep.support.errors import InputError, suggest

_COUNTS = {
    "via.tasks": Setting(whole(1), words={"auto": None}),
    "via.cpus_per_task": Setting(whole(1)),
    "via.timeout_min": Setting(whole(1)),
}


def checked(via: dict[str, Any], where: str = "") -> dict[str, Any]:
    """Return `via` with each option in its own type. `where` names the file of the options."""
    if "_target_" not in via:
        raise InputError(f"{where}via names no launcher. Add 'defaults: [slurm, _self_]'.")
    counts = read({f"via.{key}": value for key, value in via.items()}, _COUNTS)
    via = via | {"tasks": None} | {key.removeprefix("via."): n for key, n in counts.items()}
    if isinstance(via.get("setup"), str):
        via["setup"] = [via["setup"]]
    if schema := _schema(via["_target_"]):
        via |= {key: _typed(schema, key, via[key], where) for key in via if key != "tasks"}
    for key in ("nodes", "tasks_per_node"):
        if via.get(key, 1) != 1:
            raise InputError(
                f"via.{key}={via[key]} would train the same runs {via[key]} times. "
                "Spread them with via.tasks and via.cpus_per_task."
            )
    if via.get("signal_delay_s", 0) >= 60 * via.get("timeout_min", 60):
        raise InputError(
            f"via.timeout_min={via['timeout_min']} leaves no time to train, since a task is "
            f"requeued {via['signal_delay_s']} s before its end. Raise it, or lower "
            "via.signal_delay_s."
        )
    return via


def _schema(target: str) -> DictConfig | None:
    """Return the typed options that the launcher's plugin has declared to Hydra, if it has."""
    declared = (entry.node for entry in ConfigStore.instance().repo["hydra"]["launcher"].values())
    return next((node for node in declared if node.get("_target_") == target), None)


def _typed(schema: DictConfig, key: str, value: Any, where: str) -> Any:
    known = [str(name) for name in schema if name != "_target_"]
    if key not in (*known, "_target_"):
        hint = suggest(str(key), [*known, "tasks"])
        if "additional_parameters" in known:
            hint += " Other options of sbatch go under via.additional_parameters."
        raise InputError(f"{where}via has no '{key}'. {hint}")
    try:
        options: Any = OmegaConf.to_container(OmegaConf.merge(schema, {key: value}))
    except (OmegaConfBaseException, TypeError) as error:
        raise InputError(f"via.{key}={value} is not valid. {one_line(error)}") from None
    return options[key]
