"""The files that GDAL reads beside an image, such as its world file."""

import os
from pathlib import Path

_WORLD_FILES = (
    *(".wld", ".tfw", ".tifw", ".tiffw", ".gfw", ".gtiffw", ".gifw", ".j2w", ".jp2w", ".nfw"),
    *(".jgw", ".jpgw", ".jpegw", ".jfw", ".jfifw", ".pgw", ".pngw", ".bpw", ".bmpw", ".wpw"),
    *(".webpw", ".blw", ".bqw", ".igw"),
)
_OVERVIEWS_AND_MASKS = (".ovr", ".rrd", ".rde", ".aux", ".msk")
# ERDAS keeps the pixels of a large image in its .ige file.
_SUFFIXES = (".aux.xml", ".prj", ".hdr", ".ige", *_OVERVIEWS_AND_MASKS, *_WORLD_FILES)


def is_sidecar_name(name: str) -> bool:
    return name.lower().endswith(_SUFFIXES)


def sidecars_of(image: Path) -> list[Path]:
    endings = [spelling for suffix in _SUFFIXES for spelling in (suffix, suffix.upper())]
    names = [start + ending for start in (image.name, image.stem) for ending in endings]
    beside = (os.path.join(image.parent, name) for name in dict.fromkeys(names))
    return [Path(path) for path in beside if os.path.isfile(path)]
