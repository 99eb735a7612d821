"""A data set as a folder that Hugging Face `datasets` loads."""

import tempfile
from pathlib import Path

from skytally.errors import ImageError, InputError
from skytally.files import prepare_folder, replacing
from skytally.progress import progress_over
from skytally.qa.export.card import CARD, data_card, is_unedited_card
from skytally.qa.export.contents import Contents, survey
from skytally.qa.export.parquet import DATA, as_row, write_shards
from skytally.qa.records import ImageRecord
from skytally.qa.rows import read_rows


def export_dataset(dataset: Path, out: Path, images: Path | None = None) -> Contents:
    """Images are under `images`, or beside `dataset`. A failure leaves an earlier export whole."""
    folder = images or dataset.parent
    try:
        _check_free(out)
        contents = survey(dataset, folder)
        card = data_card(contents)
        prepare_folder(out)
        with tempfile.TemporaryDirectory(prefix=".", dir=out) as name:
            _write_splits(dataset, folder, contents, Path(name))
            with replacing(out / CARD) as partial:
                partial.write_text(card, encoding="utf-8")
            _move_shards(Path(name), out / DATA)
    except ImageError as error:
        raise InputError(f"{dataset}: {error}") from error
    except UnicodeEncodeError as error:
        raise InputError(
            f"{dataset}: {error.object[:60]!a} has half of a character; correct the text"
        ) from error
    except OverflowError as error:
        raise InputError(f"{dataset}: a count is too large for 64 bits; correct it") from error
    except OSError as error:
        raise InputError(
            f"{out}: can't be written ({error.strerror}); make room or choose another place"
        ) from error
    return contents


def _check_free(out: Path) -> None:
    # A clone of a new repository on the Hub has only hidden files.
    if any(out.glob("[!.]*")) and not is_unedited_card(out / CARD):
        raise InputError(f"{out}: has other files, or an edited card; name a new or empty folder")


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


def _move_shards(written: Path, data: Path) -> None:
    prepare_folder(data)
    earlier = set(data.glob("*-[0-9][0-9][0-9][0-9][0-9].parquet"))
    for stale in earlier - {shard.replace(data / shard.name) for shard in list(written.iterdir())}:
        stale.unlink()
