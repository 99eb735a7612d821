"""What the steps make of one view. Each value is computed when it is first needed."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from skytally.cache.finite import check_vectors
from skytally.core.errors import InputError
from skytally.core.instances import Instances
from skytally.core.labels import Counts
from skytally.core.picture import Picture
from skytally.core.progress import OnProgress, Progress
from skytally.imagery.views import View
from skytally.models.protocols import Reply, Vectors
from skytally.recognition.candidates import Candidates
from skytally.recognition.planning import Cutout

SHARE_OF_PROPOSING = 0.5


@dataclass
class ViewValues:
    """So a view whose counts are all zero costs no masks, and a detector needs none."""

    cutout: Cutout
    propose: Callable[[Cutout, OnProgress], Instances]
    embed: Callable[[Cutout, Instances, OnProgress], Vectors]
    sweep: Callable[[Cutout, OnProgress], Candidates] | None
    """The default method's source of masks, in place of `propose`."""
    progress: Progress
    counts: Counts | None = None
    replies: list[Reply] = field(default_factory=list)
    """A baseline adds what a language model says, whose tokens count even if the view fails."""
    admit: Callable[[Instances], NDArray[np.intp]] | None = None
    """Picks the proposals that take part in the matching, if not all do."""

    @property
    def view(self) -> View:
        return self.cutout.view

    @property
    def picture(self) -> Picture:
        return self.cutout.picture

    @cached_property
    def candidates(self) -> Candidates:
        assert self.sweep is not None
        return self.sweep(self.cutout, self.progress.part(0, 1))

    @cached_property
    def proposals(self) -> Instances:
        if self.sweep:
            return self.candidates.masks
        return self.propose(self.cutout, self.progress.part(0, SHARE_OF_PROPOSING))

    @cached_property
    def proposal_embeddings(self) -> Vectors:
        """Of the proposals that a sweep asked about, or else of all, whether admitted or not."""
        masks = self.proposals
        if self.sweep:
            masks = masks.select(np.flatnonzero(self.candidates.asked))
        if not masks:
            return np.empty((0, 0), np.float32)
        vectors = self.embed(self.cutout, masks, self.progress.part(SHARE_OF_PROPOSING, 1))
        check_vectors(vectors, "image embedder")
        if len(vectors) != len(masks):
            raise InputError(f"{self.view.id}: its embeddings are of other masks; run `dvc repro`")
        return vectors

    @cached_property
    def masks(self) -> Instances:
        """The admitted proposals."""
        return self.proposals.select(self.admitted)

    @cached_property
    def embeddings(self) -> Vectors:
        """A row for each of `masks`."""
        return self.proposal_embeddings[self.admitted]

    @cached_property
    def admitted(self) -> NDArray[np.intp]:
        return self.admit(self.proposals) if self.admit else np.arange(len(self.proposals))


Baseline = Callable[[ViewValues], Instances]
"""Takes the place of the matching. Raises `ImageError` if the view failed."""
