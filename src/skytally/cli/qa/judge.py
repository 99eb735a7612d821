"""The command `qa judge`."""

import argparse
import logging
import tempfile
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
    parser = add_command(commands, "judge", "check a model's answers, and mark each", _judge)
    add = parser.add_argument
    add("answers", type=Path, metavar="ANSWERS.jsonl", help="flat rows, or RSVLM-QA's answer file")
    add("--out", required=True, type=Path, metavar="FILE", help="the verdicts, as JSON Lines")
    add(
        "--judge",
        type=str.lower,
        choices=("rules", "local", "llm"),
        help="rules need no model, local adds an entailment model, and llm asks judge.model "
        "(default: judge.kind, which is local)",
    )
    add_overwrite(parser)
    add_settings(parser)


def _judge(args: argparse.Namespace) -> int:
    params, source, out = settings(args), args.answers, args.out
    output = Output(out, "qa judge", overwrite=args.overwrite, inputs=[source])
    output.check()

    from skytally.cache import ItemCache
    from skytally.models.backends import Backends
    from skytally.qa.judge import judge_answers
    from skytally.validation.answer_gate import check_answers
    from skytally.validation.data_docs import check_docs

    check_docs(docs := out.with_name(f"{out.stem}-data-docs"), args.overwrite)
    chosen = params.judge.model_copy(update={"kind": args.judge or params.judge.kind})
    with tempfile.TemporaryDirectory() as folder, output.staged() as staging:
        check_answers(source, checked := Path(folder, "checked.jsonl"), docs)
        done = judge_answers(checked, staging / out.name, chosen, Backends(params), ItemCache())
        if done.failed and not done.replies_read:
            output.keep_earlier(f"{source}: every request failed; {done.first_error}")

    counts = [f"{done.outcomes[name]} {name}" for name in ("correct", "wrong", "unscored")]
    if captions := done.outcomes["scored caption"]:
        counts.append(f"{captions} of the captions scored")
    logger.info("%s. Wrote %s", ", ".join(counts), out)
    if done.unusable:
        logger.warning(
            "%s: %d of the judge's replies can't be used; the first, on %s",
            *(source, done.unusable, done.first_unusable),
        )
    if done.failed:
        logger.error("%s: %d failed; the first, on %s", source, done.failed, done.first_error)
    return SOME_INPUTS_FAILED if done.failed else 0
