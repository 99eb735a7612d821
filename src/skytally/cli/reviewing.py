"""The commands `review` and `audit`."""

import argparse
import json
import logging
from pathlib import Path

import skytally
from skytally.cli.arguments import Commands, add_command, add_port

logger = logging.getLogger(__name__)


def register(commands: Commands) -> None:
    summary = "correct a result in a browser, teach its finder, and audit its counts"
    add_port(review := add_command(commands, "review", summary, _review), 8766)
    summary = "estimate the true counts, with intervals, from plots drawn at random"
    add = (audit := add_command(commands, "audit", summary, _audit)).add_argument
    add("--plots", type=int, metavar="N", help="how many (default: 60, or as before)")
    add("--seed", type=int, metavar="N", help="of the draw (default: 0, or as before)")
    add("--truth", type=Path, metavar="FILE", help="check the plots against COCO or a vector layer")
    add("--json", action="store_true", help="print each class's estimate, low and high as JSON")
    for add in (review.add_argument, audit.add_argument):
        add("folder", type=Path, metavar="DIR", help="a folder that `detect` wrote")
        add("--images", nargs="+", metavar="INPUT", help="where the images are, if they have moved")


def _review(args: argparse.Namespace) -> None:
    from skytally.reviewing.page import serve

    serve(skytally.review(args.folder, images=args.images), args.port)


def _audit(args: argparse.Namespace) -> None:
    from skytally.api import audit_estimates, by_label
    from skytally.outputs.report import say

    options = {name: getattr(args, name) for name in ("plots", "seed", "truth", "images")}
    estimates = audit_estimates(args.folder, **options)
    print(json.dumps(by_label(estimates)) if args.json else "\n".join(map(say, estimates)))
