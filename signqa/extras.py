"""The optional dependencies that some commands need."""

from importlib.util import find_spec

from signqa.errors import SignqaError


def require_extra(extra: str, activity: str, *modules: str) -> None:
    """Names what is missing, without the cost of importing what is there."""
    if missing := [name for name in modules if not find_spec(name)]:
        raise SignqaError(f"{activity} needs {', '.join(missing)}: install signqa[{extra}]")
