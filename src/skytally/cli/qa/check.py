"""The command `qa check`."""

import argparse
from pathlib import Path

from skytally.cli.arguments import Commands, add_command, add_overwrite


def register(commands: Commands) -> None:
    summary = "run the data set's gate on any question-answer set in RSVLM-QA's layout"
    parser = add_command(commands, "check", summary, _check)
    add, add_one_of = parser.add_argument, parser.add_mutually_exclusive_group().add_argument
    add("dataset", type=Path, metavar="PATH", help="a JSON Lines file, or the folder of qa.jsonl")
    add(
        "--docs", type=Path, metavar="DIR", help="for the report (default: data-docs/dataset there)"
    )
    add_one_of("--images", type=Path, metavar="DIR", help="where the image paths start from")
    add_one_of("--no-images", action="store_true", help="leave out the checks on image files")
    add_overwrite(parser)


def _check(args: argparse.Namespace) -> int:
    from skytally.qa.folder import QAFolder, dataset_file
    from skytally.validation.data_docs import check_docs
    from skytally.validation.dataset_gate import check_file

    path = dataset_file(args.dataset)
    images = None if args.no_images else args.images or path.parent
    docs = args.docs or QAFolder(path.parent).dataset_docs
    check_docs(docs, args.overwrite)
    tables = check_file(path, images, docs)
    size = f"{len(tables.pairs)} pairs on {len(tables.images)} images"
    print(f"{path}: {size} pass; see {docs / 'index.html'}")
    return 0
