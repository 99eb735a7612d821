"""Each image's masks, as a proposals file."""

from skytally.datasets.proposals import write_proposals
from skytally.params import Params
from skytally.stages import layout
from skytally.stages.bookkeeping import model_stage, report_failures


def run(params: Params) -> None:
    sources = layout.whole_images(params) if params.baseline.uses_masks else []
    with model_stage("propose", params) as (pipeline, _):
        result = pipeline.propose(sources)
        if failed := {image.name: image.error for image in result.images if image.error}:
            report_failures("propose", failed, len(sources))
        masks = {image.name: image.objects for image in result.images if image.objects is not None}
        write_proposals(masks, layout.PROPOSALS)
