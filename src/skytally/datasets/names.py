"""Matching image names to the entries of someone else's file."""

import os
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence

from skytally.core.errors import ImageError


def folded(name: str) -> str:
    """Normalise a name's case, Unicode form and path separators, for comparing."""
    return unicodedata.normalize("NFC", name.strip().replace("\\", "/")).casefold()


def _file(name: str) -> str:
    return folded(name).rpartition("/")[2]


def _stem(name: str) -> str:
    return os.path.splitext(_file(name))[0]


def _folder_and_stem(name: str) -> str:
    return "/".join(os.path.splitext(folded(name))[0].split("/")[-2:])


_FROM_STRICT_TO_LOOSE: tuple[Callable[[str], str], ...] = (
    str,
    folded,
    _folder_and_stem,
    _file,
    _stem,
)


class NameIndex:
    """Finds an image's entry despite letter case, folders or suffix, if only one can be meant."""

    def __init__(self, entries: Iterable[str], images: Sequence[str], place: str) -> None:
        listed = list(entries)
        self._place, self._length = place, len(listed)
        self._levels = [
            (loosen, _positions_by_key(listed, loosen), _positions_by_key(images, loosen))
            for loosen in _FROM_STRICT_TO_LOOSE
        ]

    def __len__(self) -> int:
        return self._length

    def position(self, image: str) -> int:
        """Return the index of an image's entry. Raises `ImageError` if it has none."""
        if (position := self.find(image)) is None:
            raise ImageError(f"{self._place} has no entry for this image; add one, or leave it out")
        return position

    def find(self, image: str) -> int | None:
        """Return the index of an image's entry, or None. Raises `ImageError` if ambiguous."""
        for loosen, entries, images in self._levels:
            found = entries.get(loosen(image), [])
            if len(found) == 1 and len(images[loosen(image)]) == 1:
                return found[0]
            if found:
                raise ImageError(
                    f"{self._place} can't tell this image from another of the same name; "
                    "give each image one entry, under a name of its own"
                )
        return None


def _positions_by_key(names: Sequence[str], loosen: Callable[[str], str]) -> dict[str, list[int]]:
    positions = defaultdict(list)
    for position, name in enumerate(names):
        positions[loosen(name)].append(position)
    return positions
