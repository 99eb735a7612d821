"""Rendering HTML pages from templates, and plots as PNG files."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import jinja2

from skytally.core.files import replacing

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def render(template: str, **values: object) -> str:
    """Render an HTML template, escaping all values. `template` is a path within the package."""
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("skytally", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    return templates.get_template(template).render(**values)


# On top of the defaults, so that a user's matplotlibrc changes no byte. Labels are never TeX.
_STYLE = {"text.parse_math": False, "axes.spines.top": False, "axes.spines.right": False}


@contextmanager
def drawing(path: Path, inches_wh: tuple[float, float]) -> Iterator["Figure"]:
    """Yield an empty figure, and save it to `path` as a PNG with the same bytes every time."""
    import matplotlib.style  # slow to import
    from matplotlib.figure import Figure

    with matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        figure = Figure(figsize=inches_wh, dpi=110, layout="constrained")
        yield figure
        with replacing(path) as partial:
            figure.savefig(partial, format="png", metadata={"Software": None})
