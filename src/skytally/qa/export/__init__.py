"""A data set as a folder that Hugging Face `datasets` loads."""

from pathlib import Path

from skytally.core.errors import ImageError, InputError
from skytally.core.progress import progress_over
from skytally.core.writing import Output
from skytally.qa.export.card import CARD, data_card
from skytally.qa.export.contents import Contents, survey
from skytally.qa.export.parquet import DATA, as_row, write_shards
from skytally.qa.records import ImageRecord
from skytally.qa.rows import read_rows


def export_dataset(
    dataset: Path, out: Path, images: Path | None = None, overwrite: bool = False
) -> Contents:
    """Images are under `images`, or beside `dataset`."""
    folder = images or dataset.parent
    try:
        # The card tells `datasets` to load every Parquet file of a split's name.
        shards = [f"{DATA}/*-*.parquet"]
        with Output(out / CARD, "qa export", shards, overwrite, [dataset]).staged() as staging:
            contents = survey(dataset, folder)
            (staging / CARD).write_text(data_card(contents), encoding="utf-8")
            (staging / DATA).mkdir()
            _write_splits(dataset, folder, contents, staging / DATA)
    except ImageError as error:
        raise InputError(f"{dataset}: {error}") from error
    except UnicodeEncodeError as error:
        raise InputError(
            f"{dataset}: {error.object[:60]!a} has half of a character; correct the text"
        ) from error
    except OverflowError as error:
        raise InputError(f"{dataset}: a count is too large for 64 bits; correct it") from error
    return contents


def _write_splits(dataset: Path, images: Path, contents: Contents, folder: Path) -> None:
    """A pass for each split, so that only one row group is ever in memory."""
    with progress_over(contents.images.total(), "Exporting", show=True) as progress:

        def row(record: ImageRecord) -> dict[str, object]:
            done = as_row(record, images)
            progress.finish_image()
            return done

        for split in contents.images:
            records = read_rows(dataset, ImageRecord)
            members = (record for record in records if contents.splits[record.split] == split)
            write_shards(map(row, members), folder, split)
