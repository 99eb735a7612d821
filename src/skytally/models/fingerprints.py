"""A local model's fingerprint: a hash of its weights, its settings and the code that runs it."""

import ast
from collections.abc import Iterator
from functools import cache
from pathlib import Path

from skytally.cache import code_digest, digest

_SOURCE_ROOT = Path(__file__).parents[2]

NO_EFFECT_ON_OUTPUT = (
    "skytally.cache",
    "skytally.core.errors",
    "skytally.core.extras",
    "skytally.core.files",
    "skytally.core.progress",
    "skytally.models.backends",  # each model that it builds has its own fingerprint
    "skytally.models.chat.allowance",
    "skytally.models.fingerprints",
    "skytally.params",  # a back end hashes the values that it reads
)
"""Modules and packages that back ends import, but whose code can't change what a model returns."""


def fingerprint(back_end: str, *weights_and_settings: object) -> str:
    """Hash these values with the source of the module `back_end` and of all that it imports."""
    return digest(code_digest(*modules_behind(back_end)), *weights_and_settings)


@cache
def modules_behind(back_end: str) -> tuple[str, ...]:
    """Return this module and those of SkyTally that it imports, directly or not."""
    skipped = tuple(f"{name}." for name in NO_EFFECT_ON_OUTPUT)
    found, waiting = set[str](), [back_end]
    while waiting:
        module = waiting.pop()
        if module not in found and not f"{module}.".startswith(skipped):
            found.add(module)
            waiting += (name for name in _imports(module) if name.startswith("skytally."))
    return tuple(sorted(found))


def _imports(module: str) -> Iterator[str]:
    for node in ast.walk(ast.parse(_source_file(module).read_bytes())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.module:
            for alias in node.names:
                submodule = f"{node.module}.{alias.name}"
                is_module = alias.name.islower() and _source_file(submodule).is_file()
                yield submodule if is_module else node.module


def _source_file(module: str) -> Path:
    path = _SOURCE_ROOT.joinpath(*module.split("."))
    return path / "__init__.py" if path.is_dir() else path.with_suffix(".py")
