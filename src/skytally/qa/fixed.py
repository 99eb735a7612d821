"""A set that is already written, such as the published RSVLM-QA, taken in place of a new one."""

from collections.abc import Iterator, Mapping
from pathlib import Path

from skytally.core.errors import ImageError, InputError
from skytally.qa.folder import dataset_file, find_image
from skytally.qa.records import ImageRecord
from skytally.qa.rows import read_rows


def image_files(path: Path) -> dict[str, Path | None]:
    """Map each image that the set names to its file, which is looked for from the set's folder."""
    dataset, files = dataset_file(path), dict[str, Path | None]()
    for record in read_rows(dataset, ImageRecord):
        try:
            files[record.image] = find_image(record.image, dataset.parent)
        except ImageError:
            files[record.image] = None
    if not files:
        raise InputError(f"{dataset}: is empty; name a data set that has a line for each image")
    return files


def taken_records(path: Path, copies: Mapping[str, str]) -> Iterator[ImageRecord]:
    """Yield the records whose images were copied, unchanged but for where those now are."""
    for record in read_rows(dataset_file(path), ImageRecord):
        if record.image in copies:
            yield record.model_copy(update={"image": copies[record.image]})
