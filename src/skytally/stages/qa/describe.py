"""The description track."""

from skytally.cache import ItemCache
from skytally.models.backends import Backends
from skytally.params import Params
from skytally.qa.describe import describe_images
from skytally.qa.records import ImageRecord
from skytally.qa.rows import read_rows, write_rows
from skytally.stages.qa.failures import report_failures
from skytally.stages.qa.layout import FOLDER


def run(params: Params) -> None:
    if "descriptions" not in params.qa.tracks:
        write_rows(FOLDER.descriptions, [])
        return
    if failed := describe_images(FOLDER, params.describe, Backends(params), ItemCache()):
        image, cause = next(iter(failed.items()))
        some = any(one.vqa_pairs for one in read_rows(FOLDER.descriptions, ImageRecord))
        report_failures("qa-describe", f"{len(failed)} images", f"{image}: {cause}", some)
