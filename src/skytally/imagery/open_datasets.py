"""Rasterio data sets that the caller has opened."""

import os
from pathlib import Path
from typing import Any, Protocol, runtime_checkable

from skytally.imagery.locations import checked_url


@runtime_checkable
class Dataset(Protocol):
    """A rasterio data set. It is known by its methods, since rasterio is slow to import."""

    def read_masks(self) -> Any: ...

    def read_transform(self) -> Any: ...


def why_unreadable(dataset: Any) -> str | None:
    # GDAL can crash on a WarpedVRT whose source is closed.
    source = getattr(dataset, "src_dataset", None)
    if dataset.closed or (source is not None and why_unreadable(source)):
        which = "is closed" if dataset.closed else "reads from one that is closed"
        return f"the data set {which}; use it inside its `with` block, or give a path"
    if dataset.mode == "w":
        return "the data set is open only for writing; close it and give its path"
    return None


def file_of(dataset: Any) -> Path | str | None:
    """The file or URL that a later command can open in its place, if there is one."""
    # An option, such as an overview level, can change what the file shows.
    if getattr(dataset, "options", None):
        return None
    if dataset.name.startswith(("http://", "https://", "s3://")):
        return checked_url(dataset.name)
    # Pillow would read the file, and its decoder gives slightly other pixels than GDAL's.
    if dataset.driver == "JPEG":
        return None
    return Path(dataset.name) if os.path.isfile(dataset.name) else None
