"""The description track: a language model describes each image, and asks about what it wrote."""

from collections.abc import Iterator

from skytally.cache import ItemCache
from skytally.core.errors import ImageError
from skytally.models.backends import Models
from skytally.models.chat.cached import ask_each
from skytally.params.qa import DescribeParams
from skytally.qa.asking import Asker
from skytally.qa.describe.steps import described
from skytally.qa.folder import QAFolder, read_image
from skytally.qa.records import ImageRecord, ListedImage
from skytally.qa.rows import read_rows, with_progress, write_rows


def describe_images(
    folder: QAFolder, params: DescribeParams, models: Models, cache: ItemCache
) -> dict[str, str]:
    """Write a record for each listed image. Return the error of each that failed, even in part."""
    images, failed = list(read_rows(folder.image_list, ListedImage)), dict[str, str]()
    asker = Asker(models.chat(params.model), params, "describe", cache)

    def describe(image: ListedImage) -> ImageRecord:
        listed = image.model_dump(include={"id", "image", "split"}, exclude_none=True)
        record = ImageRecord(**listed)
        try:
            picture = read_image(image.image, folder.root)
        except ImageError as error:
            return record.model_copy(update={"error": str(error).removeprefix(f"{image.image}: ")})
        return described(record, picture, asker, params)

    def records() -> Iterator[ImageRecord]:
        results = ask_each(asker.model, describe, images)
        for record in with_progress(results, len(images), "Describing"):
            if record.error is not None:
                failed[record.id] = record.error
            yield record

    write_rows(folder.descriptions, records())
    return failed
