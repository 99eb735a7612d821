"""A data set's folder, which `qa generate` and the DVC stages fill alike, and its images."""

import os
from pathlib import Path, PurePosixPath

from skytally.core.errors import ImageError
from skytally.core.picture import Picture
from skytally.imagery.files import read_picture

IMAGES, DOCS = "images", "data-docs"
SOURCE_FILES = (f"{IMAGES}/*", "steps/images.jsonl", "steps/labels.jsonl", "steps/fixed.jsonl")
GENERATED_FILES = (f"{IMAGES}/*", "steps/*.jsonl", "removed.jsonl", "curation.json")


class QAFolder:
    """A data set's paths. While it is staged in `root`, `home` is its final folder."""

    def __init__(self, root: Path, home: Path | None = None) -> None:
        self.root, self.home = root, home or root
        self.images = root / IMAGES
        self.image_list = root / "steps/images.jsonl"
        self.labels = root / "steps/labels.jsonl"
        self.fixed = root / "steps/fixed.jsonl"
        self.label_pairs = root / "steps/label-pairs.jsonl"
        self.descriptions = root / "steps/descriptions.jsonl"
        self.curated = root / "steps/curated.jsonl"
        self.removed = root / "removed.jsonl"
        self.curation = root / "curation.json"
        self.review_queue = root / "steps/review-queue.jsonl"
        self.decisions = root / "decisions.jsonl"
        self.dataset = root / "qa.jsonl"
        self.label_docs = self.home / DOCS / "labels"
        self.dataset_docs = self.home / DOCS / "dataset"

    @property
    def is_fixed(self) -> bool:
        """Whether the set was taken as it was written, and not generated."""
        return self.fixed.is_file() and self.fixed.stat().st_size > 0


def dataset_file(path: Path) -> Path:
    """Return the data set's file, given that file or the folder that holds it."""
    return QAFolder(path).dataset if path.is_dir() else path


def read_image(image: str, folder: Path) -> Picture:
    """Read the picture that a row's `image` names. Errors quote `image`, not the full path."""
    path = find_image(image, folder)
    try:
        return read_picture(path)
    except ImageError as error:
        # The cause goes into a file, which must not depend on where the images are.
        cause = str(error).replace(str(path.resolve()), image).replace(str(path), image)
        raise ImageError(f"{image}: {cause}") from error


def find_image(image: str, folder: Path) -> Path:
    """Locate `image` under `folder`. They may overlap, as `data/images` and `images/1.png` do."""
    root, parts = Path(os.path.abspath(folder)), PurePosixPath(image.replace("\\", "/")).parts
    starts = [n for n in range(1, len(parts)) if root.parts[-n:] == parts[:n]]
    paths = [Path(os.path.normpath(root.joinpath(*parts[n:]))) for n in [0, *starts]]
    # Someone else's data set must not send a server whichever picture it names.
    if not (inside := [path for path in paths if path.is_relative_to(root)]):
        raise ImageError(
            f"{image}: is outside the folder of images; name one that holds it in --images"
        )
    if found := next(filter(os.path.isfile, inside), None):
        return found
    raise ImageError(
        f"{image}: no such file; name the folder that this path starts from in --images"
    )
