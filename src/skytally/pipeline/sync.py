"""Making a workspace's `data/` the same as a folder or a bucket, by copying only what changed."""

import logging
import os
from collections.abc import Collection, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any

import fsspec

from skytally.core.errors import InputError
from skytally.core.files import replacing
from skytally.core.storage import modified_at, storage_errors, without_passwords
from skytally.datasets.data_folder import BENCHMARK, IMAGES, LABELS
from skytally.imagery.locations import is_sidecar_name
from skytally.imagery.sources import is_image_name
from skytally.params import Params
from skytally.pipeline.layout import DATA, read_record, write_record

_COPIES_AT_ONCE = 8
_UNREADABLE = ("can't be copied", "check its address, your credentials and the room on this disk")

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class _Copied:
    stamps: dict[str, str]
    """By path under `data/`, what the source said of each file when it was copied."""


def source_of(given: str | None, project: Path) -> str:
    """A URL, or an absolute path."""
    source = (given or os.environ.get("SKYTALLY_SOURCE") or "").strip() or str(DATA)
    return source.rstrip("/") if "://" in source else str(project / os.path.expanduser(source))


def sync(source: str, root: Path, params: Params) -> None:
    data, record, shown = root / DATA, root / "copied.json", without_passwords(source)
    with storage_errors(source, *_UNREADABLE):
        files, top = fsspec.url_to_fs(source, use_listings_cache=False)
        wanted = _destinations(dict(_listing(files, top)), _named_paths(params), shown)
    copied = _Copied({})
    with suppress(InputError):  # without its record, everything is copied again
        copied = read_record(record, _Copied)

    def copy(name: str) -> None:
        with replacing(data / name) as partial, storage_errors(source, *_UNREADABLE):
            files.get_file(wanted[name]["name"], str(partial))
        copied.stamps[name] = _stamp(wanted[name])

    present = {path.relative_to(data).as_posix() for path in data.rglob("*") if path.is_file()}
    for name in present - wanted.keys():
        (data / name).unlink()
    for name in copied.stamps.keys() - (present & wanted.keys()):
        del copied.stamps[name]
    changed = [name for name, info in wanted.items() if copied.stamps.get(name) != _stamp(info)]
    pool = ThreadPoolExecutor(_COPIES_AT_ONCE)
    try:
        list(pool.map(copy, changed))
    finally:
        pool.shutdown(cancel_futures=True)
        write_record(record, copied)
    gone = len(present - wanted.keys())
    logger.info("%s: %d files, %d new or changed, %d gone", shown, len(wanted), len(changed), gone)


def _listing(files: Any, top: str) -> Iterator[tuple[PurePosixPath, Mapping[str, Any]]]:
    for path, info in files.find(top, detail=True).items():
        name = PurePosixPath(path).relative_to(top)
        hidden = any(part.startswith((".", "__MACOSX")) for part in name.parts)
        if not hidden and not path.endswith("/"):
            yield name, info


def _named_paths(params: Params) -> list[PurePosixPath]:
    """From `data/`."""
    asked = params.instruction
    named = [params.qa.path, asked.counts, asked.examples, *params.baseline.files]
    paths = [PurePosixPath(os.path.normpath(path)) for path in named if path]
    # Examples in a folder of their own keep their images, which are not to be searched.
    if asked.examples:
        folder = PurePosixPath(os.path.normpath(asked.examples)).parent
        paths += [] if Path(folder) in (DATA, DATA / IMAGES) else [folder]
    if params.qa.is_fixed and paths and paths[0].suffix:
        paths.append(paths[0].parent)  # where its images are
    return [path.relative_to(DATA) for path in paths if path.is_relative_to(DATA)]


def _destinations(
    listing: Mapping[PurePosixPath, Mapping[str, Any]], named: Collection[PurePosixPath], shown: str
) -> dict[str, Mapping[str, Any]]:
    wanted: dict[str, Mapping[str, Any]] = {}
    left_out = []
    for path, info in sorted(listing.items()):
        if (name := _destination(path, named)) is None:
            left_out.append(path)
        elif wanted.setdefault(name, info) is not info:
            raise InputError(
                f"{shown}: {path} and another file would both be {DATA}/{name}; rename one"
            )
    if not any(map(_may_be_an_image, wanted)):
        raise InputError(
            f"{shown}: has no images; give the flow's `source`, or SKYTALLY_SOURCE, "
            "a folder or bucket that has some"
        )
    if left_out:
        logger.warning(
            "%s: %d files are left out, such as %s; labels are read only from %s at the top, "
            "or from a path that a setting names",
            *(shown, len(left_out), left_out[0], LABELS),
        )
    return wanted


def _destination(path: PurePosixPath, named: Collection[PurePosixPath]) -> str | None:
    if str(path).lower() in (LABELS, BENCHMARK):
        return str(path).lower()
    if any(map(path.is_relative_to, named)):
        return str(path)
    if _may_be_an_image(path.name) or is_sidecar_name(path.name):
        # The stages read one flat folder, and a bucket often has a folder for each day.
        parts = path.parts[1:] if path.parts[0].lower() == IMAGES else path.parts
        return f"{IMAGES}/{'__'.join(parts)}"
    return None


def _may_be_an_image(name: str) -> bool:
    """Once the file is here, its content decides."""
    return is_image_name(name) or PurePosixPath(name).suffix.lower() in ("", ".gpkg", ".dat")


def _stamp(info: Mapping[str, Any]) -> str:
    # A link's own size and time say nothing of what it points to.
    if info.get("islink"):
        target = os.stat(info["name"])
        return f"{target.st_size} {target.st_mtime}"
    return f"{info['size']} {modified_at(info)} {info.get('ETag') or info.get('etag') or ''}"
