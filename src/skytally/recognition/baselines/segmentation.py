"""The `segmentation` baseline: a semantic segmentation's output, split into connected parts."""

import re
import warnings
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import rasterio
from numpy.typing import NDArray
from scipy import ndimage

from skytally.core.errors import ImageError, InputError
from skytally.core.files import read_yaml
from skytally.core.instances import Instances, Rle
from skytally.core.labels import is_label
from skytally.core.rle import compress_runs
from skytally.datasets.names import NameIndex
from skytally.recognition.baselines.objects import names_asked_for
from skytally.recognition.instruction import Instruction
from skytally.recognition.values import ViewValues

MAX_PARTS = 10_000
_LEGEND = "legend.yaml"
_SUFFIXES = (".png", ".tif", ".tiff")


class Segmentation:
    def __init__(self, folder: Path, asked: Instruction, images: Sequence[str]) -> None:
        self._files = sorted(path for path in folder.rglob("*") if path.suffix.lower() in _SUFFIXES)
        if not self._files:
            raise InputError(
                f"{folder}: no class rasters here; set baseline.path to a folder with {_LEGEND} "
                "and an <image stem>.png or .tif for each image"
            )
        legend = read_legend(folder / _LEGEND)
        names = names_asked_for(filter(None, legend.values()), asked, str(folder / _LEGEND))
        self._legend = {value: names.get(label or "") for value, label in legend.items()}
        entries = (file.relative_to(folder).as_posix() for file in self._files)
        self._index = NameIndex(entries, images, str(folder))

    def __call__(self, values: ViewValues) -> Instances:
        file = self._files[self._index.position(values.view.scene)]
        raster = read_class_raster(file, self._legend, values.picture.size_wh)
        masks: list[Rle] = []
        labels: list[str] = []
        for label in dict.fromkeys(filter(None, raster.labels.values())):
            own = [value for value, name in raster.labels.items() if name == label]
            try:
                parts = connected_parts(np.isin(raster.values, own), MAX_PARTS - len(masks))
            except ValueError as error:
                raise ImageError(
                    f"{file} falls into more than {MAX_PARTS} parts; "
                    "remove the specks, as with `gdal_sieve`"
                ) from error
            masks += parts
            labels += [label] * len(parts)
        return replace(Instances.from_masks(masks, [1] * len(masks)), labels=tuple(labels))


Legend = dict[str, str | None]
"""Each class, or `None` for no object, under a value such as `3` or a colour such as `255,0,0`."""

_NUMBER = re.compile(r"-?\d+")
_COLOUR = re.compile(r"\d+,\d+,\d+")
_LEGEND_LINES = "lines such as `0: null` and `1: ship`, or else such as `255,0,0: ship`"


class ClassRaster(NamedTuple):
    values: NDArray[Any]
    labels: dict[Any, str | None]
    """Of each value that occurs."""


def read_legend(path: Path) -> Legend:
    if not path.exists():
        raise InputError(f"{path}: missing; write it, with {_LEGEND_LINES}")
    content = read_yaml(path)
    entries = list(content.items()) if isinstance(content, dict) else []
    legend = {re.sub(r"\s*,\s*", ",", str(value)): label for value, label in entries}
    if not legend or not any(all(map(kind.fullmatch, legend)) for kind in (_NUMBER, _COLOUR)):
        raise InputError(f"{path}: not a legend; give it {_LEGEND_LINES}")
    if len(legend) < len(entries):
        raise InputError(f"{path}: a value stands twice; keep one line for each")
    for value, label in legend.items():
        if label is not None and not (isinstance(label, str) and is_label(label)):
            raise InputError(f"{path}: {value} is {label!r:.40}; give it a class name, or null")
    return legend


def read_class_raster(path: Path, legend: Legend, size_wh: tuple[int, int]) -> ClassRaster:
    try:
        with (
            warnings.catch_warnings(
                action="ignore", category=rasterio.errors.NotGeoreferencedWarning
            ),
            rasterio.open(path.resolve()) as raster,
        ):
            if (raster.width, raster.height) != size_wh:
                raise ImageError(
                    f"{path} is {raster.width}x{raster.height}, and the image "
                    f"{size_wh[0]}x{size_wh[1]}; save it at the image's size"
                )
            values, keys = _values_and_keys(raster, path, by_colour="," in next(iter(legend)))
    except rasterio.errors.RasterioError as error:
        cause = error.__cause__ or error
        raise ImageError(f"{path} can't be read ({cause}); save it again as PNG or TIFF") from error
    if unknown := [key for key in keys.values() if key not in legend]:
        raise ImageError(
            f"{path} has the value {unknown[0]}, which its legend lacks; add the line "
            f"`{unknown[0]}: CLASS`, or `{unknown[0]}: null` if it is no object"
        )
    return ClassRaster(values, {value: legend[key] for value, key in keys.items()})


def _values_and_keys(
    raster: Any, path: Path, by_colour: bool
) -> tuple[NDArray[Any], dict[Any, str]]:
    """One number for each pixel, and how a legend would write each that occurs."""
    roles = [role.name for role in raster.colorinterp if role.name != "alpha"]
    if len(roles) == 3 and set(raster.dtypes) == {"uint8"}:
        red, green, blue = (raster.read(band).astype(np.uint32) for band in (1, 2, 3))
        values = red << 16 | green << 8 | blue
        return values, {n: _written(n.to_bytes(3)) for n in np.unique(values).tolist()}
    if len(roles) != 1:
        raise ImageError(
            f"{path} has {raster.count} bands of {raster.dtypes[0]}; "
            "save one band of class values, or 8-bit RGB"
        )
    values = raster.read(1)
    present = np.unique(values).tolist()
    palette = raster.colormap(1) if by_colour and roles == ["palette"] else {}
    return values, {
        n: _written(palette[n][:3]) if n in palette else str(n).removesuffix(".0") for n in present
    }


def _written(colour: Any) -> str:
    return ",".join(map(str, colour))


_WITH_CORNERS = np.ones((3, 3), bool)


def connected_parts(mask: NDArray[np.bool_], limit: int) -> list[Rle]:
    """Pixels that touch at a corner are connected. Raises `ValueError` past `limit` parts."""
    # COCO's runs go down the columns, which are the rows of the transpose.
    numbered, count = ndimage.label(np.ascontiguousarray(mask.T), _WITH_CORNERS)
    if count > limit:
        raise ValueError(f"more than {limit} parts")
    flat = numbered.ravel()
    edges = np.concatenate([[0], np.flatnonzero(flat[1:] != flat[:-1]) + 1, [flat.size]])
    owners = flat[edges[:-1]]
    by_owner = np.argsort(owners, kind="stable")
    runs = np.column_stack([edges[:-1], edges[1:]])[by_owner]
    _, *parts = np.split(runs, np.searchsorted(owners[by_owner], np.arange(1, count + 1)))
    height, width = mask.shape
    lengths = (np.diff(part.ravel(), prepend=0, append=mask.size) for part in parts)
    return [Rle(size=[height, width], counts=compress_runs(own, width, height)) for own in lengths]
