"""The commands `detect`, `export`, `propose` and `params`."""

import argparse
import logging
import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import get_args

from ruamel.yaml import YAML

import skytally
from skytally.cli.arguments import (
    SOME_INPUTS_FAILED,
    Commands,
    add_command,
    add_overwrite,
    add_settings,
    settings,
)
from skytally.core.usage import total_tokens
from skytally.core.writing import Output
from skytally.outputs.formats import FORMATS, TRAINING_TILE, checked_formats
from skytally.params import Params, save_params
from skytally.params.layers import Outline

_BANDS = "three band numbers for red, green and blue, as in 3,2,1; or one for grey"

logger = logging.getLogger(__name__)


def register(commands: Commands) -> None:
    summary = "count, box and mask the objects that you ask for"
    detect = add_command(commands, "detect", summary, _detect)
    _add_inputs(detect, "DIR", "folder for the objects, counts, report and GIS layers")
    _add_instruction(detect)
    _add_scene(detect)
    _add_exports(detect)
    add_settings(detect)

    summary = "write a result again, with your corrections and in further formats"
    export = add_command(commands, "export", summary, _export)
    add = export.add_argument
    add("folder", type=Path, metavar="RESULT", help="a folder that `detect` wrote")
    add("--out", required=True, type=Path, metavar="DIR", help="another folder")
    add("--corrections", type=Path, metavar="FILE", help="adds to RESULT/corrections.json")
    add("--images", nargs="+", metavar="INPUT", help="where the images are, if they have moved")
    add("--tile-size", type=int, default=TRAINING_TILE, metavar="PIXELS", help="of a training set")
    add("--seed", type=int, default=0, metavar="N", help="of a training set's split (default: 0)")
    add_overwrite(export)
    _add_exports(export)

    propose = add_command(commands, "propose", "mask whatever stands out, with no labels", _propose)
    _add_inputs(propose, "FILE", "the proposals file to write, as JSON")
    propose.add_argument("--bands", help=_BANDS)
    _add_sheets(propose.add_argument)
    add_settings(propose)

    summary = "print the settings that these options give, as YAML"
    params = add_command(commands, "params", summary, _print_params)
    params.add_argument("--out", type=Path, metavar="FILE", help="write them to this file")
    add_overwrite(params)
    add_settings(params)


def _add_inputs(parser: argparse.ArgumentParser, out: str, out_help: str) -> None:
    parser.add_argument("inputs", nargs="+", metavar="INPUT", help="an image, its URL, or a folder")
    parser.add_argument("--out", required=True, type=Path, metavar=out, help=out_help)
    add_overwrite(parser)
    parser.add_argument("--quiet", action="store_true", help="print only warnings and errors")


def _add_instruction(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("what to look for (one of these)")
    add = group.add_mutually_exclusive_group(required=True).add_argument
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
    add(
        "--examples",
        type=Path,
        metavar="FILE",
        help="a few objects: points or polygons from a GIS, COCO, or a corrections.json",
    )
    add(
        "--finder",
        type=Path,
        metavar="FILE",
        help="use what an earlier run learned: its finder.npz",
    )
    add("--object-size", type=float, metavar="METRES", help="the objects' usual length")
    add(
        "--resolution",
        type=float,
        metavar="METRES",
        help="of a pixel, for images that don't state it",
    )
    add("--proposals", type=Path, metavar="FILE", help="use these masks in place of SAM2's")


def _add_scene(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("large and georeferenced images").add_argument
    add("--bands", help=_BANDS)
    add("--aoi", metavar="FILE", help="search only within these polygons")
    add("--aoi-layer", metavar="NAME", help="their layer, if the file has several")
    add("--min-size", type=float, metavar="METRES", help="leave out shorter objects")
    add("--max-size", type=float, metavar="METRES", help="leave out longer objects")
    add("--tile-size", type=int, metavar="PIXELS", help="(default: by the ground resolution)")
    add("--trial", action="store_true", help="search only a few tiles; `review` starts the rest")
    _add_sheets(add)
    add("--dask-scheduler", metavar="ADDRESS", help="share the tiles among this cluster's workers")


def _add_sheets(add: Callable[..., object]) -> None:
    add(
        "--sheets",
        type=str.lower,
        choices=("merge", "separate"),
        help="whether rasters that overlap are one scene (default: if their pixels agree)",
    )


def _add_exports(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("further results").add_argument
    add(
        "--outline",
        type=str.lower,
        choices=get_args(Outline),
        help="the shape of each object in the layers (default: simplified, or the result's own)",
    )
    add("--zones", metavar="FILE", help="also count in each of these polygons")
    add("--zone-layer", metavar="NAME", help="their layer, if the file has several")
    add(
        "--zone-field", metavar="NAME", help="the field that names them (default: name, zone or id)"
    )
    add(
        "--format",
        action="append",
        default=[],
        metavar="|".join(FORMATS),
        help="also write a class raster, or a training set; may be repeated",
    )


def _export(args: argparse.Namespace) -> None:
    result = skytally.export(
        args.folder,
        out=args.out,
        corrections=args.corrections,
        formats=args.format,
        outline=args.outline,
        tile_size=args.tile_size,
        seed=args.seed,
        zones=args.zones,
        zone_field=args.zone_field,
        zone_layer=args.zone_layer,
        images=args.images,
        overwrite=args.overwrite,
    )
    _name_formats(args)
    logger.info("%d objects. Open %s", sum(result.totals.values()), args.out / "report.html")


def _with_scene_options(args: argparse.Namespace) -> Params:
    options = ("bands", "min_size", "max_size", "tile_size", "sheets", "resolution", "object_size")
    return settings(args, {f"scene.{name}": getattr(args, name, None) for name in options})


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
        examples=args.examples,
        finder=args.finder,
        aoi=args.aoi,
        aoi_layer=args.aoi_layer,
        zones=args.zones,
        zone_field=args.zone_field,
        zone_layer=args.zone_layer,
        trial=args.trial,
        outline=args.outline,
        formats=args.format,
        dask_scheduler=args.dask_scheduler,
        params=_with_scene_options(args),
        out=args.out,
        overwrite=args.overwrite,
        progress=not args.quiet,
    )
    _name_formats(args)
    if tokens := total_tokens(result.images):
        logger.info(
            "Tokens, cached replies included: %d in, %d out.", tokens["input"], tokens["output"]
        )
    logger.info("%s Open %s", _coverage(result), args.out / "report.html")
    if waiting := sum(tile.status == "waiting" for image in result.images for tile in image.tiles):
        logger.warning("%d tiles are not searched yet; `skytally review` starts them", waiting)
    has_failed = result.failures or any(image.gaps for image in result.images)
    return SOME_INPUTS_FAILED if has_failed else 0


def _propose(args: argparse.Namespace) -> int:
    result = skytally.propose(
        args.inputs,
        params=_with_scene_options(args),
        out=args.out,
        overwrite=args.overwrite,
        progress=not args.quiet,
    )
    if len(result.failures) < len(result.images):
        logger.info("%s Wrote %s", _coverage(result), args.out)
    return SOME_INPUTS_FAILED if result.failures else 0


def _print_params(args: argparse.Namespace) -> None:
    params = settings(args)
    if args.out is None:
        YAML().dump(params.model_dump(mode="json"), sys.stdout)
        return
    in_place = args.params and os.path.realpath(args.params) == os.path.realpath(args.out)
    out = args.out.resolve() if in_place else args.out  # so that a link to it stays a link
    with Output(out, "params", overwrite=args.overwrite or in_place).staged() as staging:
        save_params(params, staging / out.name)


def _name_formats(args: argparse.Namespace) -> None:
    for form in checked_formats(args.format):
        logger.info("Wrote %s", args.out / form)


def _coverage(result: "skytally.Result") -> str:
    done = f"{len(result.images) - len(result.failures)} of {len(result.images)} images done"
    gaps = sum(len(image.gaps) for image in result.images if image.error is None)
    return f"{done}, with {gaps} failed tiles." if gaps else f"{done}."
