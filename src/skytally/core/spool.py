"""Masks kept in a temporary file, since a scene can have millions."""

import tempfile
import threading
import weakref
from array import array
from collections.abc import Sequence
from typing import Any

from skytally.core.instances import Rle
from skytally.core.storage import storage_errors

_FULL = ("a scene's objects can't be kept there", "make room, or set TMPDIR to another folder")


class Spool(Sequence[Rle]):
    """One image's masks, in a temporary file that is deleted with this object."""

    def __init__(self, size_wh: tuple[int, int]) -> None:
        with storage_errors(tempfile.gettempdir(), *_FULL):
            self._file = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self._size_wh, self._bounds, self._lock = size_wh, array("q", [0]), threading.Lock()

    def append(self, mask: Rle) -> None:
        with self._lock, storage_errors(tempfile.gettempdir(), *_FULL):
            self._file.seek(self._bounds[-1])
            self._file.write(mask["counts"].encode("ascii"))
            self._file.flush()
            self._bounds.append(self._file.tell())

    def __len__(self) -> int:
        return len(self._bounds) - 1

    def __getitem__(self, index: Any) -> Any:
        if isinstance(position := range(len(self))[index], range):
            return tuple(self[row] for row in position)
        with self._lock:
            self._file.seek(self._bounds[position])
            text = self._file.read(self._bounds[position + 1] - self._bounds[position])
        return Rle(size=[self._size_wh[1], self._size_wh[0]], counts=text.decode("ascii"))

    def __reduce__(self) -> tuple[Any, ...]:
        return tuple, (self[:],)
