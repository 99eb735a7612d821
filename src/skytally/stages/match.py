"""The objects, by matching or by a baseline, in the files that `detect` writes."""

import logging
from dataclasses import dataclass, replace

from skytally.datasets.proposals import GivenProposals
from skytally.errors import InputError
from skytally.evaluation.baselines import baseline_finder
from skytally.params import Params
from skytally.recognition.examples import check_use, embed_examples
from skytally.recognition.matching import Matcher
from skytally.reports.outputs import result_output, write_outputs
from skytally.results import Result
from skytally.stages import layout
from skytally.stages.bookkeeping import model_stage, models_of, report_failures
from skytally.stages.count import Asked
from skytally.stages.embed import StoredRegions
from skytally.tokens import total_tokens

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Statistics:
    totals: dict[str, int]
    objects_by_image: dict[str, int]


def run(params: Params) -> None:
    sources, asked = layout.checked_images(params), layout.read_record(layout.COUNTS, Asked)
    proposals = GivenProposals(layout.produced(layout.PROPOSALS), [one.name for one in sources])
    earlier = [models_of(stage) for stage in ("count", "propose", "embed")]
    # Labels are embedded in the precision of the crops, also on another kind of processor.
    if resolved := [used.precision for used in earlier if used.precision]:
        params = params.model_copy(update={"precision": resolved[-1]})

    with model_stage("match", params) as (pipeline, times):
        models, cache = pipeline.models, pipeline.cache
        if shown := layout.given_examples(params):
            check_use(shown, asked.instruction, asked.counting)
        examples = embed_examples(shown, params, models, cache) if shown else None
        matcher = Matcher(asked.counting.candidates, params, models, cache, examples)
        finder = baseline_finder(params, asked.instruction, sources, models, cache) or matcher
        regions = StoredRegions(params, models, cache, proposals)
        result = pipeline.detect(sources, asked.instruction, asked.counting, finder, regions)
        times.solver_seconds = matcher.solver_seconds
        counted = [name for name, one in asked.counting.images.items() if one.error is None]
        failed = {image.name: image.error for image in result.images if image.error}
        report_failures("match", {k: failed[k] for k in counted if k in failed}, len(counted))
        if torn := [image.name for image in result.images if image.gaps and not image.error]:
            logger.warning(
                "match failed on some tiles of %d images, such as %s, whose counts are partial; "
                "to retry them, run `dvc repro --force --single-item match` and then `dvc repro`",
                *(len(torn), torn[0]),
            )

        fingerprints = {role: one for used in earlier for role, one in used.fingerprints.items()}
        if any(result.fingerprints.get(role, one) != one for role, one in fingerprints.items()):
            raise InputError(
                "a model's weights are not those that the earlier stages used; "
                "name its revision in params.yaml, or run `dvc repro --force`"
            )
        fingerprints |= result.fingerprints
        result = replace(result, fingerprints=dict(sorted(fingerprints.items())))
        # The folder is DVC's, which deletes it before the stage runs.
        output = result_output(layout.OBJECTS.parent, "stage match", sources, overwrite=True)
        with output.staged() as staging:
            write_outputs(result, asked.instruction, sources, staging, output.folder)
        layout.write_record(layout.STATISTICS, _statistics(result))


def _statistics(result: Result) -> Statistics:
    found = {image.name: len(image.objects) for image in result.images if image.objects is not None}
    totals = {
        "images": len(result.images),
        "images_failed": len(result.failures),
        "objects_assigned": sum(found.values()),
    }
    # A figure that does not apply is left out, where zero would be a claim.
    if any(image.tiles for image in result.images):
        totals["tiles_failed"] = sum(len(image.gaps) for image in result.images)
    if expected := [image.expected for image in result.images if image.expected is not None]:
        totals["objects_asked"] = sum(sum(counts.values()) for counts in expected)
    totals |= {f"{side}_tokens": count for side, count in total_tokens(result.images).items()}
    return Statistics(totals, found)
