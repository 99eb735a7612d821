"""The commands `data import`, `data check` and `data list`."""

import argparse
import logging
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from skytally.cli.arguments import Commands, add_command, add_overwrite

if TYPE_CHECKING:
    from skytally.datasets.benchmark import Benchmark
    from skytally.pipeline.data_gate import CheckedData

_FORMATS = ("coco", "voc", "dota", "nwpu", "xbd", "yolo", "vector", "none")

logger = logging.getLogger(__name__)


def register(commands: Commands) -> None:
    data = add_command(commands, "data", "bring images and labels into the pipeline")
    actions = data.add_subparsers(metavar="ACTION", required=True)

    summary = "copy a data set, or a folder of your own, into data/, and check it"
    importing = add_command(actions, "import", summary, _import)
    _add_import_options(importing)

    check = add_command(actions, "check", "check the images and labels in data/", _check)
    check.add_argument(
        "data", nargs="?", type=Path, default=Path("data"), metavar="DIR", help="(default: data)"
    )
    for parser in (importing, check):
        add_overwrite(parser)
        parser.add_argument(
            "--docs",
            type=Path,
            default=Path("results/data-docs"),
            metavar="DIR",
            help="folder for the report of the checks (default: %(default)s)",
        )

    add_command(actions, "list", "show the built-in benchmarks and where to get them", _list)


def _add_import_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("source", type=Path, metavar="SOURCE", help="a folder, with the images anywhere under it")
    add_one_of = parser.add_mutually_exclusive_group().add_argument
    add_one_of(
        "--benchmark", metavar="NAME|FILE", help="a name from `data list`, or a definition file"
    )
    add_one_of(
        "--classes", action="append", metavar='"A,B"', help="the classes (default: the labels')"
    )
    add("--format", type=str.lower, choices=_FORMATS, help="of the labels (default: as found)")
    add("--labels", type=Path, metavar="PATH", help="their file or folder (default: as found)")
    add("--split", metavar="NAME|FILE", help="only the images in this list or subfolder")
    add("--keep-unlabelled", action="store_true", help="also the images that have no labels")
    add_label_options(add)
    add("--to", type=Path, default=Path("data"), metavar="DIR", help="(default: data)")
    add("--replace", action="store_true", help="give up the earlier import that is there")


def add_label_options(add: Callable[..., object]) -> None:
    add("--layer", metavar="NAME", help="of a vector file that has several")
    add(
        "--class-field", metavar="NAME", help="the layer's field with the class (default: as found)"
    )
    add(
        "--iscrowd",
        type=str.lower,
        choices=("objects", "crowds"),
        help="what a COCO file marks with iscrowd (default: as the file shows)",
    )


def _import(args: argparse.Namespace) -> None:
    from skytally.datasets.crowds import CrowdRule
    from skytally.datasets.importing import Selection, import_data
    from skytally.datasets.labelled import LabelOptions
    from skytally.integrations.gates import check_docs
    from skytally.pipeline.data_gate import checked_data

    check_docs(args.docs, args.overwrite)
    benchmark = _benchmark(args)
    options = LabelOptions(
        crowds=CrowdRule(args.iscrowd, "--iscrowd "),
        classes=benchmark.classes if args.classes else (),
        layer=args.layer,
        class_field=args.class_field,
        backgrounds=not args.keep_unlabelled,
    )
    checked = import_data(
        Selection(args.source, args.format, args.labels, args.split, args.keep_unlabelled, options),
        benchmark,
        args.to,
        replace=args.replace,
        overwrite=args.overwrite,
        check=lambda folder: checked_data(folder, args.docs, origin=args.source),
    )
    logger.info("Imported into %s: %s.", args.to, _summary(checked))


def _benchmark(args: argparse.Namespace) -> "Benchmark":
    from skytally.datasets.benchmark import Benchmark, load_benchmark
    from skytally.recognition.instruction import Instruction

    if args.benchmark is not None:
        return load_benchmark(args.benchmark)
    classes = Instruction.of(classes=",".join(args.classes)).categories if args.classes else ()
    return Benchmark(name="custom", classes=classes)


def _check(args: argparse.Namespace) -> None:
    from skytally.integrations.gates import check_docs
    from skytally.pipeline.data_gate import checked_data

    check_docs(args.docs, args.overwrite)
    summary = _summary(checked_data(args.data, args.docs))
    logger.info("%s passes: %s. See %s", args.data, summary, args.docs / "index.html")


def _list(args: argparse.Namespace) -> None:
    from skytally.datasets.benchmark import builtin_benchmarks

    for name, benchmark in builtin_benchmarks().items():
        logger.info("%s", name)
        logger.info("  Credit:  %s", benchmark.credit)
        logger.info("  Classes: %s", ", ".join(benchmark.classes))
        logger.info("  Get it:  %s", benchmark.where_to_get)


def _summary(checked: "CheckedData") -> str:
    labelled = checked.labelled.images
    counts = {
        "images": len(checked.images),
        "labelled": len(labelled),
        "objects": sum(len(image.objects) for image in labelled),
        "classes": len(checked.benchmark.classes),
    }
    return ", ".join(f"{what} {count}" for what, count in counts.items())
