"""A plot's way from an empty figure to a PNG file that has the same bytes every time."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import matplotlib.style
from matplotlib.figure import Figure

from skytally.core.files import replacing

# On top of the defaults, so that a user's matplotlibrc changes no byte. Labels are never TeX.
_STYLE = {"text.parse_math": False, "axes.spines.top": False, "axes.spines.right": False}


@contextmanager
def drawing(path: Path, inches_wh: tuple[float, float]) -> Iterator[Figure]:
    with matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        figure = Figure(figsize=inches_wh, dpi=110, layout="constrained")
        yield figure
        with replacing(path) as partial:
            figure.savefig(partial, format="png", metadata={"Software": None})
