"""The functions behind the commands."""

import logging
import os
import shutil
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol, runtime_checkable

import shapely

from skytally.cache import ItemCache
from skytally.core.errors import ImageError, InputError
from skytally.core.extras import require
from skytally.core.files import MAX_DATA_FILE_BYTES, read_bytes
from skytally.core.results import FINDER_FILE, Estimate, Result
from skytally.core.storage import refuse_urls
from skytally.core.writing import Output
from skytally.datasets.counts import GivenCounts
from skytally.datasets.proposals import GivenProposals, write_proposals
from skytally.imagery.scenes import find_scenes
from skytally.imagery.sources import Inputs, Source, find_sources
from skytally.models.backends import Backends
from skytally.outputs.corrections import corrected, refuse_to_mislead, rounds_of
from skytally.outputs.examples import read_examples
from skytally.outputs.folder import OBJECTS, ZONES, result_output, run_of, write_outputs
from skytally.outputs.formats import TRAINING_TILE, checked_formats, write_exports
from skytally.outputs.journal import JOURNAL, marks_in
from skytally.outputs.objects import read_objects
from skytally.outputs.presenters import Detached, with_outline
from skytally.outputs.source_list import read_source_list
from skytally.params import Params
from skytally.params.recognition import LARGEST_TILE
from skytally.recognition.engine import Engine
from skytally.recognition.finder import read_finder
from skytally.recognition.instruction import Instruction
from skytally.recognition.learning import views_for_a_trial
from skytally.recognition.marks import Marking, without_marks
from skytally.recognition.planning import announce, check_placing, plan_scenes, scene_params
from skytally.recognition.proposals import GivenMasks
from skytally.reviewing.audit import audit_against, audited
from skytally.reviewing.review import Review
from skytally.reviewing.stored import Stored

if TYPE_CHECKING:
    from skytally.imagery.areas import Areas


@runtime_checkable
class GeoFrame(Protocol):
    """A GeoDataFrame or a GeoSeries, known by its method, since GeoPandas is slow to import."""

    def to_crs(self, crs: Any) -> Any: ...


StrPath = str | os.PathLike[str]
Vectors = StrPath | GeoFrame | shapely.Geometry | Sequence[shapely.Geometry]

logger = logging.getLogger(__name__)


def detect(
    inputs: Inputs,
    *,
    classes: str | Sequence[str] | None = None,
    subclass: str | None = None,
    everything: bool = False,
    instruction: str | None = None,
    prompt_file: StrPath | None = None,
    rules: str | Sequence[str] = (),
    counts: StrPath | Mapping[str, Mapping[str, int]] | None = None,
    proposals: StrPath | None = None,
    examples: Vectors | None = None,
    finder: StrPath | None = None,
    aoi: Vectors | None = None,
    aoi_layer: str | None = None,
    zones: Vectors | None = None,
    zone_field: str | None = None,
    zone_layer: str | None = None,
    trial: bool = False,
    outline: str | None = None,
    formats: str | Sequence[str] = (),
    dask_scheduler: str | None = None,
    params: Params | None = None,
    out: StrPath | None = None,
    overwrite: bool = False,
    progress: bool = True,
) -> Result:
    """Count, box and mask the objects that are asked for.

    Give exactly one of `classes`, `subclass`, `everything`, `instruction` and `prompt_file`.

    Args:
        inputs: An image file, a URL, a folder, or an RGB array or an open rasterio data set;
            several of those; or a mapping from names to single images.
        classes: The classes to find, as a list or separated by commas.
        subclass: Find every kind of this parent class.
        everything: Find all objects.
        instruction: What to find, in free words. Needs a language model or `counts`.
        prompt_file: A whole prompt for the language model.
        rules: Further rules for the language model.
        counts: Counts to use in place of a counter's: a folder of `<image stem>.json`, a COCO
            file, or a mapping from image names to counts.
        proposals: A proposals file to use in place of SAM2.
        examples: A few objects of each class: points or polygons, given as for `aoi`, a COCO
            file, or a `corrections.json`. Those in the inputs are always in the result.
        finder: The `finder.npz` of an earlier result, to use in place of scouting.
        aoi: Polygons: a file, a GeoDataFrame, a GeoSeries, or shapely geometries in the rasters'
            CRS. Only objects whose centres are in them are kept.
        aoi_layer: Which of its layers, if it has several.
        zones: Polygons, given as for `aoi`, each of which gets its own counts.
        zone_field: The field that names each zone.
        zone_layer: Which layer holds the zones, if there are several.
        trial: Search only a few unlike tiles of a large scene. `review` then starts the rest.
        outline: The layers' shapes: `simplified`, `squared`, `box`, `point` or `pixels`. It
            replaces the setting `layers.outline`.
        formats: What else to write, as for `export`.
        dask_scheduler: The address of a Dask cluster that shares the images and tiles.
        params: From `load_params`. By default, the `laptop` profile.
        out: A folder for `objects.json`, `counts.csv`, `report.html` and any GIS layers.
        overwrite: Also replace files there that are not the unchanged output of an earlier run.
        progress: Show progress bars, if on a terminal.

    An image that fails is in `Result.failures`. Only what stops the whole run is raised, as a
    `SkyTallyError`.
    """
    refuse_urls(prompt_file, counts, proposals, examples, finder, out)
    asked = Instruction.of(
        classes=classes,
        subclass=subclass,
        everything=everything,
        text=instruction,
        prompt_file=None if prompt_file is None else Path(prompt_file),
        rules=rules,
    )
    params, formats = with_outline(params or Params(), outline), checked_formats(formats)
    sources = find_sources(inputs, scene_params(params))
    names = [source.name for source in sources]
    area = _areas(aoi, "aoi", None, aoi_layer, sources)
    zoned = _areas(zones, "zones", zone_field, zone_layer, sources)
    given_counts = None if counts is None else GivenCounts(counts, names)
    given_proposals = None if proposals is None else GivenProposals(Path(proposals), names)
    shown = None
    if examples is not None:
        with _as_file(examples, "examples", sources) as path:
            shown = read_examples(path, sources, params, asked.categories)
        if not isinstance(examples, str | os.PathLike):
            shown = replace(shown, path=Path("examples"))
    learned = None if finder is None else read_finder(Path(finder))
    if learned and not params.learns:
        raise InputError("only the default method uses a finder; leave --finder out")
    if trial and (not params.learns or params.count.counter != "vote" or counts or proposals):
        raise InputError("only the default method, with no counts or proposals, makes a trial")
    if learned and (shown or params.scene.object_size):
        raise InputError(
            "a finder is used as it is; leave out --finder, or else --examples and --object-size"
        )

    def search() -> Result:
        check_placing(sources, zoned)
        announce(plans := plan_scenes(sources, area))
        for name in ("instruction", "zones"):
            if getattr(params, name) != getattr(Params(), name):
                logger.warning("the `%s` settings are for `dvc repro`; detect ignores them", name)
        with _engine(params, progress, dask_scheduler) as engine:
            engine.finder = learned
            engine.only = views_for_a_trial(plans, params.learn.views) if trial else None
            if given_proposals is not None:
                engine.masks_from = GivenMasks(given_proposals, plans)
            return engine.detect(plans, asked, given_counts, shown)

    if out is None:
        if formats:
            raise InputError("formats are written to files; give `out` too")
        result = search()
        return replace(result, presenter=Detached.of(result, sources, zoned))
    given = (prompt_file, counts, proposals, examples, aoi, zones)
    output = result_output(Path(out), "detect", sources, bool(zoned), formats, overwrite, given)
    with output.staged() as staging:
        refuse_to_mislead(output.folder, sources)
        result = _unless_failed(search, sources, output)
        write_outputs(result, asked, sources, staging, output.folder, zoned)
        write_exports(result, sources, formats, staging)
        result = replace(result, presenter=Detached.of(result, sources, zoned, staging))
    if (output.folder / JOURNAL).exists():
        logger.warning(
            "%s: is not applied yet; `review` and `export` do that", output.folder / JOURNAL
        )
    return result


def export(
    folder: StrPath,
    *,
    out: StrPath,
    corrections: StrPath | None = None,
    outline: str | None = None,
    formats: str | Sequence[str] = (),
    tile_size: int = TRAINING_TILE,
    seed: int = 0,
    zones: Vectors | None = None,
    zone_field: str | None = None,
    zone_layer: str | None = None,
    images: Inputs | None = None,
    overwrite: bool = False,
) -> Result:
    """Write a result again, with a person's corrections and in further formats. No model runs.

    What was marked in `review`, or edited in the folder's `objects.gpkg`, is always applied.

    Args:
        folder: What `detect` or `export` wrote.
        out: Another folder, for all that `detect` writes and a subfolder for each format.
        corrections: A `corrections.json`. They add to the earlier rounds: those that are
            already in `out`, and `corrections.json` in `folder`.
        outline: As for `detect`. By default, the result's own.
        formats: Any of `classes`, `coco`, `yolo`, `yolo-obb` and `yolo-seg`.
        tile_size: The side of the images of a training set.
        seed: Of a training set's split, and of its choice of empty tiles.
        zones: As for `detect`, with `zone_field` and `zone_layer`. By default, the result's own.
        images: Where the images are, if they have moved.
        overwrite: As for `detect`.
    """
    refuse_urls(folder, out, corrections)
    folder, out, formats = Path(folder), Path(out), checked_formats(formats)
    if out.resolve() == folder.resolve():
        raise InputError(f"{out}: holds the result itself, which would be lost; name another")
    if not 32 <= tile_size <= LARGEST_TILE:
        raise InputError(f"a tile size of {tile_size} can't be used; give 32 to {LARGEST_TILE}")
    original, record = read_objects(folder / OBJECTS)
    params = with_outline(original.params, outline)
    if outline is not None:
        # By way of the record, which keeps the settings of the release that searched.
        layers = {"layers": params.layers.model_dump()}
        params = Params.of_record(original.params.as_record() | layers)
    listed = read_source_list(folder)
    sources = listed.sources_of(original, folder, images)
    zoned = _areas(zones, "zones", zone_field, zone_layer, sources) or listed.areas(folder)
    check_placing(sources, zoned)
    # Release 0.1 kept the zones' counts, but not their shapes.
    counts_only = not zoned and (folder / ZONES).exists()
    has_zones, given = bool(zoned) or counts_only, (corrections, zones)
    output = result_output(out, "export", sources, has_zones, formats, overwrite, given)
    with replace(output, notes={"tile_size": tile_size, "seed": seed}).staged() as staging:
        rounds = rounds_of(folder, corrections, output.path)
        result = corrected(without_marks(replace(original, params=params)), sources, rounds)
        marks = marks_in(folder, original, sources)
        result = Marking(result, find_scenes(sources)).applied(marks) if marks else result
        estimates = audited(result, sources, zoned, folder)
        result = replace(result, estimates=estimates, run=run_of(folder, result))
        if (folder / FINDER_FILE).exists():
            result = replace(result, finder=read_bytes(folder / FINDER_FILE, MAX_DATA_FILE_BYTES))
        if counts_only and (result.corrections or result.marks):
            raise InputError(f"{folder / ZONES}: must be counted again; add --zones FILE")
        if counts_only:
            shutil.copyfile(folder / ZONES, staging / ZONES)
        write_outputs(result, Instruction.of_record(record), sources, staging, out, zoned)
        write_exports(result, sources, formats, staging, tile_size, seed)
        return replace(result, presenter=Detached.of(result, sources, zoned, staging))


def review(folder: StrPath, *, images: Inputs | None = None) -> Review:
    """Open a result, to correct it and to teach its finder. Models load when first needed.

    Args:
        folder: What `detect` or `export` wrote.
        images: Where the images are, if they have moved.
    """
    refuse_urls(folder)
    stored = Stored.read(Path(folder), images)
    return Review(stored, Backends(stored.result.params))


def audit(
    folder: StrPath,
    *,
    plots: int | None = None,
    seed: int | None = None,
    truth: Vectors | None = None,
    images: Inputs | None = None,
) -> dict[str, dict[str, float | None]]:
    """Estimate each class's true count from plots that are drawn at random.

    Returns each label's `estimate`, with the `low` and `high` ends of its 95% interval, which are
    `None` while too few plots are checked. The other arguments are as for `audit_estimates`.
    """
    return by_label(audit_estimates(folder, plots=plots, seed=seed, truth=truth, images=images))


def by_label(found: Sequence[Estimate]) -> dict[str, dict[str, float | None]]:
    return {
        row.label: {"estimate": row.estimate, "low": row.low, "high": row.high}
        for row in found
        if row.zone is None
    }


def audit_estimates(
    folder: StrPath,
    *,
    plots: int | None = None,
    seed: int | None = None,
    truth: Vectors | None = None,
    images: Inputs | None = None,
) -> tuple[Estimate, ...]:
    """Return the estimates of `audit`, and those for each zone.

    Args:
        folder: What `detect` or `export` wrote.
        plots: How many to draw: by default 60, or as many as before.
        seed: Of the draw: by default 0, or as before.
        truth: A COCO file or a vector layer, to check the plots against in place of a person.
            Then each call draws afresh, and nothing is written.
        images: Where the images are, if they have moved.
    """
    refuse_urls(folder, truth)
    stored = Stored.read(Path(folder), images)
    if not stored.result.is_complete:
        logger.warning("%s: some images or tiles were not searched, and are not audited", folder)
    if truth is not None:
        with _as_file(truth, "truth", stored.sources) as path:
            return audit_against(stored, path, plots, seed)
    opened = Review(stored, Backends(stored.result.params))
    draw = opened.draw(plots, seed)
    opened.save()
    assert opened.audit is not None
    if (left := draw.wanted - opened.audit.checked) > 0:
        logger.info("%d plots are to be checked, in the Audit tab of `skytally review`", left)
    return opened.audit.estimates


def propose(
    inputs: Inputs,
    *,
    params: Params | None = None,
    out: StrPath | None = None,
    overwrite: bool = False,
    progress: bool = True,
) -> Result:
    """Mask whatever stands out in each image, with no labels.

    `out` is the proposals file to write, unless every image fails. The rest is as for `detect`.
    """
    refuse_urls(out)
    params = params or Params()
    sources = find_sources(inputs, params.scene)

    def search() -> Result:
        with _engine(params, progress) as engine:
            result = engine.propose(plan_scenes(sources))
        return replace(result, presenter=Detached.of(result, sources))

    if out is None:
        return search()
    files = [source.content for source in sources]
    output = Output(Path(out), "propose", overwrite=overwrite, inputs=files)
    with output.staged() as staging:
        result = _unless_failed(search, sources, output)
        found = {image.name: image.objects for image in result.images if image.objects is not None}
        if found:
            write_proposals(found, staging / output.path.name)
    return result


def _unless_failed(
    search: Callable[[], Result], sources: Sequence[Source], output: Output
) -> Result:
    """A mistyped name, or a run that fails throughout, must not cost an earlier result."""
    for source in sources:
        is_there = isinstance(source.content, Path) and os.path.exists(source.content)
        try:
            _ = is_there or source.raster
        except ImageError as error:
            output.keep_earlier(f"{source.place}: {error}")
    result = search()
    if len(result.failures) == len(result.images):
        output.keep_earlier(f"every image failed; {sources[0].place}: {result.images[0].error}")
    return result


def _areas(
    given: Vectors | None,
    name: str,
    name_field: str | None,
    layer: str | None,
    sources: Sequence[Source],
) -> "Areas | None":
    option = f"--{name.removesuffix('s')}-layer"
    if layer is not None and not isinstance(given, str | os.PathLike):
        raise InputError(f"{option} names a layer of no file; give the file of polygons too")
    if given is None:
        return None
    # GDAL and PROJ are slow to import.
    from skytally.imagery.areas import MAX_POLYGONS, areas_of, read_areas

    if isinstance(given, str | os.PathLike):
        return read_areas(os.fspath(given), name_field, layer, option=option)
    from skytally.imagery.geometries import layer_of

    return areas_of(layer_of(given, name, sources, MAX_POLYGONS), name_field, name)


def _as_file(given: Vectors, name: str, sources: Sequence[Source]) -> AbstractContextManager[Path]:
    if isinstance(given, str | os.PathLike):
        return nullcontext(Path(given))
    from skytally.imagery.geometries import as_file  # GDAL and PROJ are slow to import

    return as_file(given, name, sources)


@contextmanager
def _engine(params: Params, progress: bool, dask_scheduler: str | None = None) -> Iterator[Engine]:
    if not dask_scheduler:
        yield Engine(params, Backends(params), ItemCache(), show_progress=progress)
        return
    require("distributed")
    from skytally.pipeline.cluster import connected, spread, with_workers_precision

    with connected(dask_scheduler) as client:
        params = with_workers_precision(client, params)
        on_cluster = partial(spread, client, params=params)
        yield Engine(
            params, Backends(params), ItemCache(), show_progress=progress, spread=on_cluster
        )
