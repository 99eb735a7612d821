"""The commands `detect`, `propose` and `params`."""

import argparse
import logging
import sys
from pathlib import Path

from ruamel.yaml import YAML

import skytally
from skytally.cli.arguments import SOME_INPUTS_FAILED, Commands, add_command, add_settings, settings
from skytally.params import save_params
from skytally.tokens import total_tokens

logger = logging.getLogger(__name__)


def register(commands: Commands) -> None:
    summary = "count, box and mask the objects that you ask for"
    detect = add_command(commands, "detect", summary, _detect)
    _add_inputs(detect, "DIR", "folder for objects.json, counts.csv and report.html")
    _add_instruction(detect)
    add_settings(detect)

    propose = add_command(commands, "propose", "mask whatever stands out, with no labels", _propose)
    _add_inputs(propose, "FILE", "the proposals file to write, as JSON")
    add_settings(propose)

    summary = "print the settings that these options give, as YAML"
    params = add_command(commands, "params", summary, _print_params)
    params.add_argument("--out", type=Path, metavar="FILE", help="write them to this file")
    add_settings(params)


def _add_inputs(parser: argparse.ArgumentParser, out: str, out_help: str) -> None:
    parser.add_argument("inputs", nargs="+", metavar="INPUT", help="an image or a folder of images")
    parser.add_argument("--out", required=True, type=Path, metavar=out, help=out_help)
    parser.add_argument("--quiet", action="store_true", help="print only warnings and errors")


def _add_instruction(parser: argparse.ArgumentParser) -> None:
    one = parser.add_argument_group("what to look for (one of these)")
    add = one.add_mutually_exclusive_group(required=True).add_argument
    add("--classes", action="append", metavar='"A,B"', help="these classes")
    add("--subclass", metavar="PARENT", help='every kind of a parent class, such as "vehicle"')
    add("--everything", action="store_true", help="all objects")
    add("--instruction", metavar="TEXT", help="whatever fits these words (needs a language model)")
    add("--prompt-file", type=Path, metavar="FILE", help="a whole prompt for the language model")

    add = parser.add_argument_group("guidance").add_argument
    add(
        "--rule",
        action="append",
        default=[],
        metavar="TEXT",
        help="a rule for the language model; may be repeated",
    )
    add(
        "--counts",
        type=Path,
        metavar="PATH",
        help="use these counts: a folder of <image stem>.json, or a COCO file",
    )
    add("--proposals", type=Path, metavar="FILE", help="use these masks in place of SAM2's")


def _detect(args: argparse.Namespace) -> int:
    result = skytally.detect(
        args.inputs,
        classes=args.classes and ",".join(args.classes),
        subclass=args.subclass,
        everything=args.everything,
        instruction=args.instruction,
        prompt_file=args.prompt_file,
        rules=args.rule,
        counts=args.counts,
        proposals=args.proposals,
        params=settings(args),
        out=args.out,
        progress=not args.quiet,
    )
    if tokens := total_tokens(result.images):
        logger.info(
            "Tokens, cached replies included: %d in, %d out.", tokens["input"], tokens["output"]
        )
    logger.info("%s Open %s", _coverage(result), args.out / "report.html")
    return SOME_INPUTS_FAILED if result.failures else 0


def _propose(args: argparse.Namespace) -> int:
    result = skytally.propose(
        args.inputs, params=settings(args), out=args.out, progress=not args.quiet
    )
    if len(result.failures) < len(result.images):
        logger.info("%s Wrote %s", _coverage(result), args.out)
    return SOME_INPUTS_FAILED if result.failures else 0


def _print_params(args: argparse.Namespace) -> int:
    if args.out is None:
        YAML().dump(settings(args).model_dump(mode="json"), sys.stdout)
    else:
        save_params(settings(args), args.out)
    return 0


def _coverage(result: "skytally.Result") -> str:
    return f"{len(result.images) - len(result.failures)} of {len(result.images)} images done."
