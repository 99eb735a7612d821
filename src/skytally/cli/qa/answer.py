"""The command `qa answer`."""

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
from skytally.writing import Output

logger = logging.getLogger(__name__)


def register(commands: Commands) -> None:
    parser = add_command(commands, "answer", "put a data set's questions to a model", _answer)
    add = parser.add_argument
    add("dataset", type=Path, metavar="QA.jsonl", help="a data set, or its folder")
    add(
        "--model",
        required=True,
        metavar="NAME",
        help="a preset such as smolvlm, local:MODEL, openai:MODEL, NAME:MODEL for the server at "
        "NAME_BASE_URL, blind, blind:NAME, or skytally",
    )
    add("--out", required=True, type=Path, metavar="FILE", help="the answers, as JSON Lines")
    add(
        "--images",
        type=Path,
        metavar="DIR",
        help="where the images' paths start from (default: the data set's folder)",
    )
    add_overwrite(parser)
    add_settings(parser)


def _answer(args: argparse.Namespace) -> int:
    from skytally.cache import ItemCache
    from skytally.models.backends import Backends
    from skytally.qa.answer import answer_questions
    from skytally.qa.folder import dataset_file

    params, dataset = settings(args), dataset_file(args.dataset)
    output = Output(args.out, "qa answer", overwrite=args.overwrite, inputs=[dataset])
    with output.staged() as staging:
        out = staging / args.out.name
        done = answer_questions(
            dataset, args.model, out, params, Backends(params), ItemCache(), args.images
        )
        if done.failed and not done.answered:
            output.keep_earlier(f"{dataset}: every question failed; {done.first_error}")
    logger.info(
        "%d answered, %d failed, %d abstained. Wrote %s",
        done.answered,
        done.failed,
        done.abstained,
        args.out,
    )
    if done.failed:
        logger.error("%s: %d failed; the first, on %s", dataset, done.failed, done.first_error)
    return SOME_INPUTS_FAILED if done.failed else 0
