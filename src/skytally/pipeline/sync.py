"""Listing a folder or a bucket, and copying what changed of it to a workspace's `data/`."""

import logging
import os
import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

import fsspec
from botocore.exceptions import NoCredentialsError

from skytally.core.errors import InputError, StorageError
from skytally.core.files import replacing
from skytally.core.storage import modified_at, storage_errors, without_passwords
from skytally.datasets.data_folder import BENCHMARK, IMAGES, LABELS
from skytally.imagery.locations import is_sidecar_name
from skytally.imagery.sources import is_image_name
from skytally.params import Params
from skytally.pipeline.layout import DATA, PARAMS, data_folder, read_record, write_record

_COPIES_AT_ONCE = 8
_UNREADABLE = ("can't be copied", "check its address, your credentials and the room on this disk")
_OF_THE_WORKSPACE = re.compile(rf"(?<![\w/.-])(?:{DATA}/|results/|{PARAMS})")

logger = logging.getLogger(__name__)


class File(NamedTuple):
    store: Any
    path: str
    name: str
    """From the top of the source."""
    place: str
    """What a message calls it."""
    stamp: str
    """Changes when the file does."""


@dataclass(frozen=True)
class _Copied:
    stamps: dict[str, str]
    """By path under `data/`, what the source said of each file when it was copied."""


def source_of(given: str | None, project: Path, params: Params) -> str:
    """A URL, or an absolute path."""
    source = (given or os.environ.get("SKYTALLY_SOURCE") or "").strip() or str(data_folder(params))
    return source.rstrip("/") if "://" in source else str(project / os.path.expanduser(source))


class Mirror:
    """A source as it is now, and the workspace's copy of it. Names are from `data/`."""

    def __init__(self, source: str, root: Path, params: Params, project: Path) -> None:
        self.source, self.root, self.data = source, root, root / DATA
        self.shown, named = without_passwords(source), _named_paths(params)
        listed = _listing(source)
        if source == str(project / DATA):
            listed = _without_other_data_sets(listed, named)
        self.files = _destinations(listed, named, self.shown)
        # Nobody can put zones or a finder into a public bucket.
        lacking = [path for path in named if not any(_is_of(n, path) for n in self.files)]
        for path in lacking:
            beside = _listing(str(project / DATA / path.parent))
            found = ((str(path.parent / file.name), file) for file in beside)
            self.files |= {name: file for name, file in found if _is_of(name, path)}
        self._copied = _Copied({})
        with suppress(InputError):  # without its record, everything is copied again
            self._copied = read_record(root / "copied.json", _Copied)
        self._before = dict(self._copied.stamps)

    def fetch(
        self, names: Iterable[str], may_skip: bool = False, known_bad: Collection[str] = ()
    ) -> dict[str, str]:
        """Copy those that changed. If it `may_skip` single files, return why each was skipped."""
        stamps, skipped, denied = self._copied.stamps, {}, []

        def copy(name: str) -> None:
            file = self.files[name]
            try:
                with replacing(self.data / name) as part, storage_errors(file.place, *_UNREADABLE):
                    file.store.get_file(file.path, str(part))
                stamps[name] = file.stamp
            except StorageError as error:
                if not (
                    may_skip and isinstance(error.__context__, FileNotFoundError | PermissionError)
                ):
                    raise
                skipped[name] = str(error).removeprefix(f"{file.place}: ")
                if isinstance(error.__context__, PermissionError) and name not in known_bad:
                    denied.append(name)

        changed = [
            name
            for name in names
            if stamps.get(name) != self.files[name].stamp or not (self.data / name).exists()
        ]
        pool = ThreadPoolExecutor(_COPIES_AT_ONCE)
        try:
            list(pool.map(copy, changed))
        finally:
            pool.shutdown(cancel_futures=True)
            write_record(self.root / "copied.json", self._copied)
        if len(skipped) == len(changed) and len(denied) > 1:  # so it is no single file's fault
            raise StorageError(f"{self.shown}: {skipped[denied[0]]}")
        return skipped

    def keep_only(self, names: Collection[str]) -> int:
        """Delete all other files, and return their number."""
        top = len(str(self.data)) + 1
        present = (f"{at}/{file}"[top:] for at, _, files in os.walk(self.data) for file in files)
        others = [name for name in present if name not in names]
        for name in others:
            (self.data / name).unlink()
            self._copied.stamps.pop(name, None)
        write_record(self.root / "copied.json", self._copied)
        return len(others)

    def sync(self) -> None:
        gone = self.keep_only(self.files)
        self.fetch(self.files)
        changed = sum(self._before.get(name) != file.stamp for name, file in self.files.items())
        logger.info(
            "%s: %d files, %d new or changed, %d gone", self.shown, len(self.files), changed, gone
        )

    def place_of(self, image: str) -> str:
        file = self.files.get(f"{IMAGES}/{image}")
        return file.place if file else image

    def located(self, line: str) -> str:
        """Make a stage's message name the user's own files, and the workspace's in full."""
        for name, file in self.files.items():
            if (base := name.rpartition("/")[2]) in line:
                line = line.replace(f"{DATA}/{IMAGES}: {base} ", f"{file.place} ")
                mention = rf"(?<![\w/.-]){DATA}/{re.escape(name)}(?![\w.])"
                line = re.sub(mention, file.place.replace("\\", r"\\"), line)
        return _OF_THE_WORKSPACE.sub(lambda found: f"{self.root}/{found[0]}", line)


def _listing(source: str) -> list[File]:
    with storage_errors(source, *_UNREADABLE):
        try:
            return list(_files(source))
        except (NoCredentialsError, PermissionError):
            if not source.startswith("s3://"):
                raise
            return list(_files(source, anon=True))  # a public bucket needs no credentials


def _files(source: str, **options: bool) -> Iterator[File]:
    store, top = fsspec.url_to_fs(source, use_listings_cache=False, **options)
    shown = without_passwords(source)
    for path, info in sorted(store.find(top, detail=True).items()):
        name = PurePosixPath(path).relative_to(top)
        hidden = any(part.startswith((".", "__MACOSX")) for part in name.parts)
        if not hidden and not path.endswith("/"):
            yield File(store, path, str(name), f"{shown}/{name}", _stamp(info))


def _without_other_data_sets(listed: list[File], named: Collection[PurePosixPath]) -> list[File]:
    tops = (file.name.partition("/") for file in listed)
    others = {folder for folder, _, rest in tops if rest == BENCHMARK}
    return [
        file
        for file in listed
        if file.name.partition("/")[0] not in others or any(_is_of(file.name, p) for p in named)
    ]


def _named_paths(params: Params) -> list[PurePosixPath]:
    """From `data/`."""
    asked = params.instruction
    named = [params.qa.path, asked.counts, asked.examples, asked.finder, params.zones.path]
    paths = [PurePosixPath(os.path.normpath(p)) for p in (*named, *params.baseline.files) if p]
    # Examples in a folder of their own keep their images, which are not to be searched.
    if asked.examples:
        folder = PurePosixPath(os.path.normpath(asked.examples)).parent
        paths += [] if Path(folder) in (DATA, DATA / IMAGES, data_folder(params)) else [folder]
    if params.qa.is_fixed and paths and paths[0].suffix:
        paths.append(paths[0].parent)  # where its images are
    return [path.relative_to(DATA) for path in paths if path.is_relative_to(DATA)]


def _is_of(name: str, path: PurePosixPath) -> bool:
    """Whether the file is this path, lies under it, or is a part of that shapefile."""
    if path.suffix.lower() == ".shp" and not is_image_name(name):
        return name.startswith(f"{path.with_suffix('')}.")
    return not path.parts or f"{name}/".startswith(f"{path}/")


def _destinations(
    listed: Iterable[File], named: Collection[PurePosixPath], shown: str
) -> dict[str, File]:
    wanted: dict[str, File] = {}
    left_out = []
    for file in listed:
        if (name := _destination(file.name, named)) is None:
            left_out.append(file.name)
        elif wanted.setdefault(name, file) is not file:
            raise InputError(
                f"{shown}: {file.name} and another file would both be {DATA}/{name}; rename one"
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


def _destination(name: str, named: Collection[PurePosixPath]) -> str | None:
    if name.lower() in (LABELS, BENCHMARK):
        return name.lower()
    if any(_is_of(name, path) for path in named):
        return name
    if _may_be_an_image(name) or is_sidecar_name(name):
        # The stages read one flat folder, and a bucket often has a folder for each day.
        first, *others = parts = name.split("/")
        return f"{IMAGES}/{'__'.join(others if others and first.lower() == IMAGES else parts)}"
    return None


def _may_be_an_image(name: str) -> bool:
    """Once the file is here, its content decides."""
    return is_image_name(name) or PurePosixPath(name).suffix.lower() in ("", ".gpkg", ".dat")


def _stamp(info: Mapping[str, Any]) -> str:
    # A link's own size and time say nothing of what it points to.
    if info.get("islink") and os.path.exists(info["name"]):
        target = os.stat(info["name"])
        return f"{target.st_size} {target.st_mtime}"
    return f"{info['size']} {modified_at(info)} {info.get('ETag') or info.get('etag') or ''}"
