"""The command `qa export`."""

import argparse
import logging
from pathlib import Path

from skytally.cli.arguments import Commands, add_command, add_overwrite

logger = logging.getLogger(__name__)


def register(commands: Commands) -> None:
    summary = "write a data set as Parquet for Hugging Face, with a data card"
    parser = add_command(commands, "export", summary, _export)
    add = parser.add_argument
    add("dataset", type=Path, metavar="QA.jsonl", help="a data set, or its folder")
    add("--out", required=True, type=Path, metavar="DIR", help="a new folder, or an earlier export")
    add(
        "--images",
        type=Path,
        metavar="DIR",
        help="where the images' paths start from (default: the data set's folder)",
    )
    add_overwrite(parser)


def _export(args: argparse.Namespace) -> int:
    from skytally.qa.extra import require
    from skytally.qa.folder import dataset_file

    require("qa export", "pyarrow")
    from skytally.qa.export import export_dataset

    contents = export_dataset(dataset_file(args.dataset), args.out, args.images, args.overwrite)
    images, pairs = contents.images.total(), contents.pairs.total()
    logger.info("Wrote %d images and %d pairs to %s", images, pairs, args.out)
    return 0
