"""The functions behind the commands."""

import logging
import os
from collections.abc import Mapping, Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

from skytally.cache import ItemCache
from skytally.datasets.corrections import corrected
from skytally.datasets.counts import GivenCounts
from skytally.datasets.examples import read_examples
from skytally.datasets.objects import read_objects
from skytally.datasets.proposals import GivenProposals, is_proposals_file, write_proposals
from skytally.datasets.source_list import sources_of
from skytally.errors import InputError
from skytally.evaluation.baselines import baseline_finder
from skytally.exports import TRAINING_TILE, checked_formats, write_exports
from skytally.exports.folders import refuse_if_theirs
from skytally.files import prepare_folder
from skytally.imagery.sources import Inputs, Source, find_sources
from skytally.models.backends import Backends
from skytally.params import Params, scene_params
from skytally.params.scene import LARGEST_TILE
from skytally.recognition.examples import check_use, embed_examples
from skytally.recognition.instruction import Instruction
from skytally.recognition.matching import Matcher
from skytally.recognition.pipeline import Pipeline
from skytally.recognition.planning import announce, check_placing
from skytally.recognition.regions import Regions
from skytally.reports.outputs import OBJECTS, write_outputs
from skytally.results import Result

if TYPE_CHECKING:
    from skytally.imagery.areas import Areas

StrPath = str | os.PathLike[str]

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
    examples: StrPath | None = None,
    aoi: StrPath | None = None,
    zones: StrPath | None = None,
    zone_field: str | None = None,
    formats: str | Sequence[str] = (),
    dask_scheduler: str | None = None,
    params: Params | None = None,
    out: StrPath | None = None,
    progress: bool = True,
) -> Result:
    """Count, box and mask the objects that are asked for.

    Give exactly one of `classes`, `subclass`, `everything`, `instruction` and `prompt_file`.

    Args:
        inputs: An image file, a URL, a folder, or an RGB array; several of those; or a mapping
            from names to files or arrays.
        classes: The classes to find, as a list or separated by commas.
        subclass: Find every kind of this parent class.
        everything: Find all objects.
        instruction: What to find, in free words. Needs a language model or `counts`.
        prompt_file: A whole prompt for the language model.
        rules: Further rules for the language model.
        counts: Counts to use in place of a counter's: a folder of `<image stem>.json`, a COCO
            file, or a mapping from image names to counts.
        proposals: A proposals file to use in place of SAM2.
        examples: A COCO file with a few boxes of each class, or a report's corrections.
        aoi: A file of polygons. Only objects whose centres are in them are kept.
        zones: A file of polygons, each of which gets its counts in `zones.csv`.
        zone_field: The field that names each zone.
        formats: What else to write, as for `export`.
        dask_scheduler: The address of a Dask cluster that shares the images and tiles.
        params: From `load_params`. By default, the `laptop` profile.
        out: A folder for `objects.json`, `counts.csv`, `report.html` and any GIS layers.
        progress: Show progress bars, if on a terminal.

    An image that fails is in `Result.failures`. Only what stops the whole run is raised, as a
    `SkyTallyError`.
    """
    asked = Instruction.of(
        classes=classes,
        subclass=subclass,
        everything=everything,
        text=instruction,
        prompt_file=None if prompt_file is None else Path(prompt_file),
        rules=rules,
    )
    run, formats = _pipeline(params, progress), checked_formats(formats)
    scene = scene_params(run.params)
    sources = find_sources(inputs, scene if proposals is None else scene.untiled)
    names = [source.name for source in sources]
    area, zoned = _areas(aoi), _areas(zones, zone_field)
    given_counts = None if counts is None else GivenCounts(counts, names)
    given_proposals = None if proposals is None else GivenProposals(Path(proposals), names)
    shown = None if examples is None else read_examples(Path(examples), sources, run.params)
    if out is not None:
        _prepare_out(Path(out), formats)
    elif formats or zoned:
        raise InputError("zones and formats are written to files; give `out` too")
    announce(sources, area, zoned)

    if run.params.instruction != Params().instruction:
        logger.warning("the `instruction` settings are for `dvc repro`, and detect ignores them")
    baseline = baseline_finder(run.params, asked, sources, run.models, run.cache)
    counting = run.count(sources, asked, given_counts, area)
    if shown:
        check_use(shown, asked, counting)
    known = embed_examples(shown, run.params, run.models, run.cache) if shown else None
    finder = baseline or Matcher(counting.candidates, run.params, run.models, run.cache, known)
    regions = Regions(run.params, run.models, run.cache, given_proposals)
    if dask_scheduler and given_proposals is None and run.params.baseline.uses_crops:
        _spread(dask_scheduler, sources, area, run)
    result = run.detect(sources, asked, counting, finder, regions, area)
    if out is not None:
        write_outputs(result, asked, sources, Path(out), zoned)
        write_exports(result, sources, formats, TRAINING_TILE, Path(out))
    return result


def export(
    folder: StrPath,
    *,
    out: StrPath,
    corrections: StrPath | None = None,
    formats: str | Sequence[str] = (),
    tile_size: int = TRAINING_TILE,
    zones: StrPath | None = None,
    zone_field: str | None = None,
    images: Inputs | None = None,
) -> Result:
    """Write a result again, with a person's corrections and in further formats. No model runs.

    Args:
        folder: What `detect` wrote.
        out: Another folder, for all that `detect` writes and a subfolder for each format.
        corrections: As `report.html` saves them. By default, `corrections.json` in `folder`.
        formats: Any of `classes`, `coco`, `yolo`, `yolo-obb` and `yolo-seg`.
        tile_size: The side of the images of a training set.
        zones: As for `detect`, and so is `zone_field`.
        images: Where the images are, if they have moved.
    """
    folder, out, formats = Path(folder), Path(out), checked_formats(formats)
    if out.resolve() == folder.resolve():
        raise InputError(f"{out}: holds the result itself, which would be lost; name another")
    if not 32 <= tile_size <= LARGEST_TILE:
        raise InputError(f"a tile size of {tile_size} can't be used; give 32 to {LARGEST_TILE}")
    result, record = read_objects(folder / OBJECTS)
    if corrections is not None or (folder / "corrections.json").exists():
        result = corrected(result, Path(corrections or folder / "corrections.json"))
    sources, zoned = sources_of(result, folder, images), _areas(zones, zone_field)
    check_placing(sources, zoned)
    _prepare_out(out, formats)
    write_outputs(result, Instruction.of_record(record), sources, out, zoned)
    write_exports(result, sources, formats, tile_size, out)
    return result


def propose(
    inputs: Inputs,
    *,
    params: Params | None = None,
    out: StrPath | None = None,
    progress: bool = True,
) -> Result:
    """Mask whatever stands out in each image, with no labels.

    `out` is the proposals file to write, unless every image fails. The rest is as for `detect`.
    """
    sources = find_sources(inputs, (params or Params()).scene.untiled)
    if out is not None:
        if os.path.exists(out) and not is_proposals_file(Path(out)):
            raise InputError(f"{out}: exists, and is not a proposals file; name a new .json file")
        prepare_folder(Path(out).parent)

    result = _pipeline(params, progress).propose(sources)
    found = {image.name: image.objects for image in result.images if image.objects is not None}
    if out is not None and found:
        write_proposals(found, Path(out))
    return result


def _areas(path: StrPath | None, name_field: str | None = None) -> "Areas | None":
    if path is None:
        return None
    from skytally.imagery.areas import read_areas  # GDAL and PROJ are slow to import

    return read_areas(Path(path), name_field)


def _prepare_out(out: Path, formats: Sequence[str]) -> None:
    prepare_folder(out)
    for name in formats:
        refuse_if_theirs(out / name)


def _spread(address: str, sources: Sequence[Source], aoi: "Areas | None", run: Pipeline) -> None:
    if find_spec("distributed") is None:
        raise InputError('Dask is not installed; add it with `pip install ".[flows]"`')
    from skytally.scheduling.spreading import spread_to
    from skytally.scheduling.work import region_jobs

    resolved = run.params.model_copy(update={"precision": run.models.precision})
    spread_to(address, region_jobs(sources, aoi), resolved)


def _pipeline(params: Params | None, progress: bool) -> Pipeline:
    params = params or Params()
    return Pipeline(params, Backends(params), ItemCache(), progress)
