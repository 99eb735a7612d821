"""Tiny data sets with masks, in the folders that the real ones come in."""

import zlib

import numpy as np
from PIL import Image

SIDE = 64
SHIP, PLANE = (0, 0, 63), (0, 127, 255)


def save(path, pixels, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).save(path, **options)
    return path


def photo(path, shape=(SIDE, SIDE)):
    """Its pixels follow from its last folders and its name."""
    dice = np.random.default_rng(zlib.crc32("/".join(path.parts[-4:]).encode()))
    return save(path, dice.integers(0, 255, (*shape, 3), np.uint8))


def squares(*values, ground=0):
    """A square of 8 pixels a side for each value, in a row and apart."""
    mask = np.full((SIDE, SIDE, *np.shape(values[0] if values else 0)), ground, np.uint8)
    for place, value in enumerate(values):
        mask[2:10, 10 * place : 10 * place + 8] = value
    return mask


def whu(root, buildings):
    """`buildings` has a count under each `split/stem`."""
    for name, count in buildings.items():
        split, stem = name.split("/")
        photo(root / split / "image" / f"{stem}.tif")
        save(root / split / "label" / f"{stem}.tif", squares(*[255] * count))
    return root
