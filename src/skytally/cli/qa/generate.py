"""The command `qa generate`."""

import argparse
import logging
from pathlib import Path

from skytally.cli.arguments import (
    SOME_INPUTS_FAILED,
    Commands,
    add_command,
    add_overwrite,
    add_settings,
    settings,
)
from skytally.params.qa import FORMATS, TRACKS

logger = logging.getLogger(__name__)


def register(commands: Commands) -> None:
    summary = "build a checked question-answer set from imagery"
    parser = add_command(commands, "generate", summary, _generate)
    add = parser.add_argument
    add("source", type=Path, metavar="DIR", help="a data set, as it is distributed")
    add("--format", required=True, type=str.lower, choices=FORMATS, help="of the labels")
    add("--out", required=True, type=Path, metavar="DIR", help="for qa.jsonl and its images")
    add(
        "--tracks",
        type=_tracks,
        default=("labels",),
        metavar=",".join(TRACKS),
        help="descriptions need a language model (default: labels)",
    )
    add("--labels", type=Path, metavar="PATH", help="their file or folder (default: as found)")
    add("--split", metavar="NAME|FILE", help="only the images in this list or subfolder")
    add("--max-images", type=_positive, metavar="N", help="only a seeded sample of the images")
    add("--decisions", type=Path, metavar="FILE", help="of `qa review` (default: in --out)")
    add_overwrite(parser)
    add_settings(parser)


def _generate(args: argparse.Namespace) -> int:
    from skytally.qa.folder import QAFolder
    from skytally.qa.source import Origin
    from skytally.stages.qa.generate import generate

    origin = Origin(args.source, args.format, args.labels, args.split, args.max_images)
    folder = QAFolder(args.out)
    failed = generate(origin, args.tracks, folder, args.decisions, settings(args), args.overwrite)
    for image, cause in failed.items():
        logger.error("%s: %s", image, cause)
    logger.info("Wrote %s", folder.dataset)
    return SOME_INPUTS_FAILED if failed else 0


def _tracks(text: str) -> tuple[str, ...]:
    tracks = tuple(text.lower().replace(",", " ").split())
    if not tracks or not set(tracks) <= set(TRACKS):
        raise argparse.ArgumentTypeError(f"{text!r} is not one or both of {','.join(TRACKS)}")
    return tracks


def _positive(text: str) -> int:
    if not text.isdecimal() or not int(text):
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number from 1 up")
    return int(text)
