"""Libraries that only one feature needs, and that are installed as extras."""

from importlib.util import find_spec

from pinnsweep.support.errors import InputError


def require_extra(extra: str, feature: str, *modules: str) -> None:
    if missing := [name for name in modules if find_spec(name) is None]:
        raise InputError(
            f"{feature} needs {' and '.join(missing)}. Run: pip install 'pinnsweep[{extra}]'"
        )
