"""How every command writes: it replaces only its own unchanged output, whole or not at all.

The hidden folder `.skytally` beside an output holds, under the name of the output's main file:

    NAME.json     the record: the command that wrote the output, and the SHA-256 of each file
    NAME.new/     the next output, while it is being written
    NAME.pending  the files that it displaces. From then on it is whole, and will be moved in
    NAME.lock     held by the command that is writing
"""

import ctypes
import hashlib
import json
import os
import shutil
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path, PurePosixPath, PureWindowsPath
from typing import Literal

from filelock import FileLock, Timeout
from pydantic import BaseModel, field_validator

from skytally.core.errors import InputError, StorageError

STATE = ".skytally"
_SQLITE_JOURNALS = ("-wal", "-shm", "-journal")
_FILE_MANAGERS_OWN = (".DS_Store", "Thumbs.db", "desktop.ini")
_EMPTY_FOLDER, _NOT_A_FILE = "empty folder", "not a file"
_AT_FDCWD, _RENAME_EXCHANGE = -100, 2


class _Record(BaseModel):
    format_version: Literal[1] = 1
    command: str
    notes: dict[str, int] = {}
    files: dict[str, str]
    """Digests, by path from the output's folder."""

    @field_validator("files")
    @classmethod
    def _stay_inside(cls, files: dict[str, str]) -> dict[str, str]:
        for path in map(PureWindowsPath if os.name == "nt" else PurePosixPath, files):
            if path.anchor or ".." in path.parts or not path.parts:
                raise ValueError(f"{path} is not in the folder")
        return files


@dataclass(frozen=True)
class Output:
    """One command's files in one folder, which may hold other files too."""

    path: Path
    """The main file."""
    command: str
    others: Sequence[str] = ()
    """Its other files, as patterns from the same folder. `*` also matches a slash."""
    overwrite: bool = False
    inputs: Sequence[object] = ()
    """What the command reads. Those that are paths are kept, even with `overwrite`."""
    nested: Sequence[str] = ()
    """Subfolders for outputs that are written apart from this one, such as a gate's report."""
    notes: Mapping[str, int] = field(default_factory=dict)
    """Options by which another command can write the same files again."""
    kept_aside: str | None = None
    """If set, any command's output is taken over. Changed files are copied to this subfolder."""

    @property
    def folder(self) -> Path:
        return self.path.parent

    @property
    def is_recorded(self) -> bool:
        return _state_file(self.path, "json").exists()

    @property
    def written_by(self) -> str | None:
        record = _read_record(_state_file(self.path, "json"))
        return record.command if record else None

    @property
    def recorded(self) -> tuple[list[str], dict[str, int]]:
        """The earlier output's files and notes."""
        record = _read_record(_state_file(self.path, "json"))
        return ([*record.files], record.notes) if record else ([], {})

    def is_as_written(self, name: str) -> bool:
        record = _read_record(_state_file(self.path, "json"))
        return record is not None and record.files.get(name) == _digest(self.folder / name)

    def check(self) -> None:
        """Raise unless all that the output would displace may go."""
        finish_cut_off_writes(self.folder)
        with self._errors():
            self._displaced({})

    def keep_earlier(self, failure: str) -> None:
        """Raise if there is an earlier output, which a failed run must not replace."""
        if self.path.is_file() and self.path.stat().st_size:
            raise InputError(f"{failure}. {self.path} is left as it was")

    @contextmanager
    def staged(self) -> Iterator[Path]:
        """Check, and give an empty folder whose files become the output if nothing is raised."""
        self.check()
        staging, pending = _state_file(self.path, "new"), _state_file(self.path, "pending")
        with self._errors(), _removed_if_empty(self.folder / STATE), self._locked():
            # A killed run may have left these.
            for leftover in (staging, _sibling(self.folder)):
                shutil.rmtree(leftover, ignore_errors=True)
            staging.mkdir()
            try:
                yield staging
                self._commit(staging)
            except InputError as error:
                if str(staging) not in str(error):
                    raise
                raise type(error)(str(error).replace(str(staging), str(self.folder))) from error
            finally:
                if _read_record(pending) is None:
                    pending.unlink(missing_ok=True)
                    shutil.rmtree(staging, ignore_errors=True)

    def _commit(self, staging: Path) -> None:
        written = {name: _digest(staging / name) for name in _walk(staging, os.listdir(staging))}
        if not written:
            return
        displaced = self._displaced(written)  # again, since the run may have taken hours
        if self.kept_aside:
            self._copy_aside(displaced, self.kept_aside)
        record = _Record(command=self.command, notes=dict(self.notes), files=written)
        _write_record(record, _state_file(staging / self.path.name, "json"))
        if not (self._fills_the_folder(displaced) and self._swap_folder(staging)):
            pending = _state_file(self.path, "pending")
            _write_record(_Record(command=self.command, files=displaced), pending)
            _move_in(self.path)

    def _copy_aside(self, displaced: dict[str, str], subfolder: str) -> None:
        record = _read_record(_state_file(self.path, "json"))
        for name, digest in displaced.items():
            if (self.folder / name).is_file() and digest != (record and record.files.get(name)):
                copy = self.folder / subfolder / name
                copy.parent.mkdir(parents=True, exist_ok=True)
                shutil.copy2(self.folder / name, copy.with_stem(f"{copy.stem}-{digest[:8]}"))

    def _displaced(self, written: dict[str, str]) -> dict[str, str]:
        """The digest of each file that the output would replace or remove, if all may go."""
        files = (name for name, digest in written.items() if digest != _EMPTY_FOLDER)
        for name in (self.path.name, *self.others, *files):
            if _is_folder(path := self.folder / name) or not name:
                raise InputError(f"{path}: is a folder, where a file is to go; name another place")
        record = _read_record(_state_file(self.path, "json"))
        if self.path.exists() and not self.path.is_file():
            raise InputError(f"{self.path}: is not a plain file; name another place")
        # A single file that goes over another command's main file leaves the rest of that alone.
        is_replaced = record and (record.command == self.command or self.others)
        recorded = record.files if record and is_replaced else {}
        names = {self.path.name, *recorded, *written}
        claimed = {*names, *self.others}
        folders = {parent.as_posix() for name in claimed for parent in Path(name).parents}
        displaced = {
            name: _digest(self.folder / name)
            for name in _walk(self.folder, {name.partition("/")[0] for name in claimed})
            if name in names or name in folders or self._matches(name)
        }
        self._refuse_inputs(displaced)
        if not self.overwrite:
            self._refuse_open(claimed)
        if not (self.overwrite or self.kept_aside):
            self._refuse_foreign(displaced, record)
        for name in displaced:
            _refuse_if_held(self.folder / name)
        # SQLite would play an old journal back into the new file.
        return displaced | {name: _digest(self.folder / name) for name in self._journals(claimed)}

    def _matches(self, name: str) -> bool:
        return any(fnmatchcase(name, pattern) for pattern in self.others)

    def _refuse_inputs(self, displaced: Iterable[str]) -> None:
        # A link's target is what is read, but the link is what is replaced.
        doomed = {_without_links_above(self.folder / name): name for name in displaced}
        for given in self.inputs if doomed else ():
            if isinstance(given, str | os.PathLike):
                real = Path(os.path.realpath(given))
                for path in (_without_links_above(Path(given)), real):
                    if path in doomed:
                        raise InputError(
                            f"{self.folder / doomed[path]}: is an input, and would be replaced; "
                            "write to another place, or use a copy of it"
                        )

    def _journals(self, names: Iterable[str]) -> list[str]:
        packages = (name for name in names if name.endswith(".gpkg"))
        journals = (package + suffix for package in packages for suffix in _SQLITE_JOURNALS)
        return [name for name in journals if os.path.lexists(self.folder / name)]

    def _refuse_open(self, names: Iterable[str]) -> None:
        if journals := self._journals(names):
            raise InputError(
                f"{self.folder / journals[0].rpartition('-')[0]}: is open in another program, as "
                f"{journals[0]} shows; close it there"
                + ", or add --overwrite"
                * (not self.kept_aside)
            )

    def _refuse_foreign(self, displaced: dict[str, str], record: _Record | None) -> None:
        own = record.files if record and record.command == self.command else {}
        foreign = [
            name
            for name, digest in displaced.items()
            if digest not in (own.get(name), _EMPTY_FOLDER)
            and Path(name).name not in _FILE_MANAGERS_OWN
        ]
        # An empty file, as `mktemp` makes one, is a place to write to.
        is_placeholder = not self.others and self.path.is_file() and not self.path.stat().st_size
        if not foreign or (is_placeholder and foreign == [self.path.name]):
            return
        foreign.sort(key=lambda name: name != self.path.name)
        if foreign[0] in own:
            cause = f"has been changed since `{self.command}` wrote it"
        elif record and foreign[0] in record.files:
            cause = f"was written by `{record.command}`, not by `{self.command}`"
        else:
            cause = f"is not on record as an output of `{self.command}`"
        more = ", ".join(foreign[1:4]) + f" and {len(foreign) - 4:,} more" * (len(foreign) > 4)
        raise InputError(
            f"{self.folder / foreign[0]}: {cause}, and would be lost{more and f', as would {more}'}"
            "; write to another place, or add --overwrite"
        )

    def _fills_the_folder(self, displaced: dict[str, str]) -> bool:
        """Whether the folder can be replaced as a whole, with no loss and nobody standing in it."""
        real = self.folder.resolve()
        if sys.platform != "linux" or not self.others or Path.cwd().is_relative_to(real):
            return False
        own_state = {_state_file(self.path, kind).name for kind in ("json", "new", "lock")}
        entries = set(os.listdir(real)) - set(self.nested)
        return (
            real.stat().st_uid == os.getuid()
            and own_state.issuperset(os.listdir(real / STATE))
            and all(name in displaced for name in _walk(real, entries))
        )

    def _swap_folder(self, staging: Path) -> bool:
        """In one step. False where that can't be done, as at a mount point or on NFS."""
        real, sibling = self.folder.resolve(), _sibling(self.folder)
        try:
            staging.rename(sibling)
        except OSError:
            return False
        copies = [name for name in self.nested if (real / name).exists()]
        try:
            for name in copies:
                shutil.copytree(real / name, sibling / name, symlinks=True)
            shutil.copystat(real, sibling)
            if exchange(sibling, real):
                return True
            for name in copies:
                shutil.rmtree(sibling / name)
            sibling.rename(staging)
            return False
        finally:
            shutil.rmtree(sibling, ignore_errors=True)

    @contextmanager
    def _locked(self) -> Iterator[None]:
        with ExitStack() as stack:
            try:
                stack.enter_context(_lock(self.path))
            except Timeout:
                raise InputError(
                    f"{self.path}: another run is writing it; wait, or write to another place"
                ) from None
            yield

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            place = self.folder if self.others else self.path
            raise StorageError(
                f"{place}: can't be written ({error.strerror or error}); "
                "make room or choose another place"
            ) from error


def finish_cut_off_writes(folder: Path) -> None:
    """Move in the rest of any output that a killed run had begun to move in."""
    for pending in (folder / STATE).glob("*.pending") if os.path.isdir(folder / STATE) else ():
        main_file = folder / pending.stem
        try:
            with _lock(main_file):
                _move_in(main_file)
        except Timeout:
            continue  # its run is alive, and is doing just that
        except OSError as error:
            raise StorageError(
                f"{error.filename2 or error.filename}: a write to it was cut off, and can't be "
                f"finished ({error.strerror}); close it in other programs, and run again"
            ) from error


def exchange(first: Path, second: Path) -> bool:
    """Linux's atomic swap of two paths, which `os` lacks."""
    renameat2 = getattr(ctypes.CDLL(None), "renameat2", None)
    paths = (_AT_FDCWD, os.fsencode(first), _AT_FDCWD, os.fsencode(second))
    return renameat2 is not None and renameat2(*paths, _RENAME_EXCHANGE) == 0


def sha256_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _move_in(main_file: Path) -> None:
    """Safe to repeat from any point."""
    folder, staging = main_file.parent, _state_file(main_file, "new")
    pending = _state_file(main_file, "pending")
    staged_record = _state_file(staging / main_file.name, "json")
    if (old := _read_record(pending)) and (new := _read_record(staged_record)):
        waiting = [name for name in new.files if os.path.lexists(staging / name)]
        stale = sorted(old.files.keys() - new.files.keys())
        in_the_way = {*waiting, *stale}
        for name in _walk(folder, {name.partition("/")[0] for name in in_the_way}):
            if name in in_the_way and _digest(folder / name) not in (
                old.files.get(name),
                _EMPTY_FOLDER,
            ):
                raise InputError(
                    f"{folder / name}: has been changed since a write to it was cut off; "
                    "move it away, and run again"
                )
            if name not in new.files and name in old.files:
                _remove(folder, name)
        for name in sorted(waiting, key=lambda name: name == main_file.name):
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            if (staging / name).is_dir():
                (folder / name).mkdir(exist_ok=True)
                continue
            (staging / name).replace(folder / name)
        staged_record.replace(_state_file(main_file, "json"))
    pending.unlink(missing_ok=True)
    shutil.rmtree(staging, ignore_errors=True)


def _remove(folder: Path, name: str) -> None:
    """With the subfolders that this leaves empty."""
    (Path.rmdir if _is_folder(folder / name) else Path.unlink)(folder / name)
    with suppress(OSError):
        for parent in Path(name).parents[:-1]:
            (folder / parent).rmdir()


def _walk(folder: Path, names: Iterable[str]) -> Iterator[str]:
    """The files, links and empty folders at and under these names. No link is followed."""
    for name in sorted(names):
        path = folder / name
        if path.name == STATE or not os.path.lexists(path):
            continue
        if _is_folder(path) and (inside := os.listdir(path)):
            yield from _walk(folder, (f"{name}/{entry}" for entry in inside))
        else:
            yield name


def _is_folder(path: Path) -> bool:
    return path.is_dir() and not path.is_symlink()


def _digest(path: Path) -> str:
    return sha256_of(path) if path.is_file() else _EMPTY_FOLDER if _is_folder(path) else _NOT_A_FILE


def _refuse_if_held(path: Path) -> None:
    """Windows renames no file that is open. Elsewhere, a rename onto itself does nothing."""
    try:
        os.replace(path, path)
    except PermissionError as error:
        raise InputError(
            f"{path}: is open in another program, or read-only; close it, and run again"
        ) from error


def _without_links_above(path: Path) -> Path:
    return Path(os.path.realpath(path.parent), path.name)


def _state_file(main_file: Path, kind: str) -> Path:
    return main_file.parent / STATE / f"{main_file.name}.{kind}"


def _sibling(folder: Path) -> Path:
    real = folder.resolve()
    return real.parent / f".{real.name}{STATE}"


def _read_record(path: Path) -> _Record | None:
    """A damaged record vouches for nothing."""
    with suppress(FileNotFoundError, NotADirectoryError, ValueError):
        return _Record.model_validate(json.loads(path.read_bytes()))
    return None


def _write_record(record: _Record, path: Path) -> None:
    path.parent.mkdir(exist_ok=True)
    path.write_text(
        json.dumps(record.model_dump(exclude=None if record.notes else {"notes"}), indent=1) + "\n",
        encoding="ascii",
    )


@contextmanager
def _lock(main_file: Path) -> Iterator[None]:
    path = _state_file(main_file, "lock")
    with FileLock(path, blocking=False):
        try:
            yield
        finally:
            with suppress(OSError):  # Windows removes it on release
                path.unlink()


@contextmanager
def _removed_if_empty(folder: Path) -> Iterator[None]:
    """Make a folder and its parents, which a run that writes nothing takes away again."""
    made = [path for path in (folder, *folder.parents) if not os.path.lexists(path)]
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise StorageError(
            f"{folder.parent}: can't be used as a folder ({error.strerror}); choose another place"
        ) from error
    try:
        yield
    finally:
        with suppress(OSError):
            for path in made:
                path.rmdir()
