"""The files that GDAL reads beside an image, such as its world file."""

from pathlib import Path

_WORLD_FILES = (".wld", ".tfw", ".tifw", ".jgw", ".jpgw", ".jpegw", ".pgw", ".pngw", ".j2w", ".bpw")
_SUFFIXES = (".aux.xml", ".msk", ".ovr", ".prj", *_WORLD_FILES)


def is_sidecar_name(name: str) -> bool:
    return name.lower().endswith(_SUFFIXES)


def sidecars_of(image: Path) -> list[Path]:
    endings = [spelling for suffix in _SUFFIXES for spelling in (suffix, suffix.upper())]
    names = [start + ending for start in (image.name, image.stem) for ending in endings]
    return [path for name in names if (path := image.with_name(name)).is_file()]
