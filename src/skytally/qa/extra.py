"""The packages that only an install with the `qa` extra has."""

from importlib.util import find_spec

from skytally.core.errors import InputError

INSTALL = 'pip install ".[qa]"'


def require(purpose: str, *modules: str) -> None:
    if missing := [name for name in modules if find_spec(name) is None]:
        raise InputError(f"{purpose} needs {' and '.join(missing)}; install with `{INSTALL}`")
