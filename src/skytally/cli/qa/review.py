"""The command `qa review`."""

import argparse
import logging
from contextlib import suppress
from pathlib import Path

from skytally.cli.arguments import Commands, add_command

logger = logging.getLogger(__name__)


def register(commands: Commands) -> None:
    summary = "accept, edit or reject the flagged pairs and a sample of the rest, in a browser"
    add = add_command(commands, "review", summary, _review).add_argument
    add("folder", type=Path, metavar="DIR", help="as `qa generate` wrote it, or results/qa")
    add(
        "--decisions",
        type=Path,
        metavar="FILE",
        help="where they are kept (default: DIR/decisions.jsonl; `dvc repro` reads "
        "review/decisions.jsonl)",
    )
    add("--port", type=_port, default=8765, metavar="N", help="0 is any (default: %(default)s)")


def _review(args: argparse.Namespace) -> int:
    from skytally.qa.folder import QAFolder, dataset_file
    from skytally.qa.review.queue import ReviewQueue
    from skytally.qa.review.server import ReviewServer, how_to_apply

    folder = QAFolder(dataset_file(args.folder).parent if args.folder.exists() else args.folder)
    queue = ReviewQueue(folder, args.decisions or folder.decisions)
    if not queue.items:
        logger.info("No pair is flagged or sampled. To review more, raise curate.sample.")
        return 0
    with ReviewServer(queue, args.port) as server, suppress(KeyboardInterrupt):
        logger.info("Open %s, and press Ctrl-C here to stop", server.url)
        logger.info("%s", how_to_apply(queue.path))
        server.serve_forever()
    logger.info("Decided: %d of %d pairs", len(queue.items) - queue.undecided(), len(queue.items))
    return 0


def _port(text: str) -> int:
    if not text.isdecimal() or int(text) >= 2**16:
        raise argparse.ArgumentTypeError(f"{text!r} is not a port, from 0 to 65535")
    return int(text)
