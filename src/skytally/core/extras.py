"""The extras of the install, and what to tell someone who lacks one."""

import sys
from importlib.util import find_spec

from skytally.core.errors import InputError

EXTRAS = {
    "analysis": ("geopandas", "pandas", "buildingregulariser", "matplotlib"),
    "language": ("transformers", "llguidance", "openai"),
    "open-clip": ("open_clip",),
    "paper": ("torchvision", "pulp", "highspy"),
    "sam2": ("sam2",),
    "pipeline": ("dvc", "great_expectations", "mlflow", "hydra"),
    "qa": ("nltk", "pyarrow", "rouge_score", "wn"),
    "flows": ("prefect", "prefect_dask", "distributed", "botocore", "s3fs"),
}
"""The modules that each brings, and that the light install lacks."""

_EXTRA_OF = {module: extra for extra, modules in EXTRAS.items() for module in modules}


def install_line(extra: str) -> str:
    """It names this Python, since QGIS or a scheduler may have started it with another on PATH."""
    python = f'"{sys.executable}"' if " " in sys.executable else sys.executable
    return f'{python} -m pip install "skytally[{extra}]"'


def lacking(extra: str) -> list[str]:
    return [module for module in EXTRAS[extra] if find_spec(module) is None]


def remedy_for(module: str | None) -> str | None:
    """Return what installs this module, if an extra does."""
    package = str(module).partition(".")[0]
    if package not in _EXTRA_OF:
        return None
    return f"this needs {package}; add it with `{install_line(_EXTRA_OF[package])}`"


def require(*modules: str) -> None:
    """Refuse now what would fail at its import, perhaps hours into a run."""
    for module in modules:
        if find_spec(module) is None:
            raise InputError(str(remedy_for(module)))
