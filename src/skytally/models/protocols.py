"""The interfaces through which the rest of SkyTally calls models.

A `fingerprint` covers the weights, the settings and the code that decide a model's output. It is
known without loading the weights, and is the same on every machine.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol, runtime_checkable

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from skytally.core.errors import ImageError
from skytally.core.instances import Instances
from skytally.core.picture import Picture, Pixels
from skytally.core.progress import OnProgress

Vectors = NDArray[np.float32]

MAX_CHAT_SIDE = 2048
"""A `ChatModel` shrinks a picture with a longer side to this."""


@dataclass(frozen=True)
class Sampling:
    temperature: float
    top_p: float
    max_tokens: int
    seed: int


@dataclass(frozen=True)
class ChatRequest:
    prompt: str
    picture: Picture | None
    schema: Mapping[str, Any] | None
    sampling: Sampling


@dataclass(frozen=True)
class Reply:
    """A chat model's raw text. Tokens are `None` where a server doesn't report them."""

    text: str
    truncated: bool = False
    refused: bool = False
    input_tokens: int | None = None
    output_tokens: int | None = None


class ChatModel(Protocol):
    @property
    def fingerprint(self) -> str: ...

    @property
    def concurrency(self) -> int:
        """How many calls may be under way at once."""

    def generate(self, request: ChatRequest) -> Reply:
        """Raise `ImageError` if this request failed, and `ModelError` if all others would too."""


@runtime_checkable
class BatchChatModel(ChatModel, Protocol):
    @property
    def batch_size(self) -> int: ...

    def generate_batch(self, requests: Sequence[ChatRequest]) -> list[Reply]:
        """Return what `generate` would for each request.

        The requests have no schema and the same greedy sampling, and all or none have a picture.
        """


class MaskProposer(Protocol):
    @property
    def fingerprint(self) -> str: ...

    def propose(self, pixels: Pixels, on_progress: OnProgress) -> Instances:
        """Return unlabelled masks, best first. `on_progress` gets the fraction that is done."""


CELL = 16
"""A `Segmenter` describes a picture in cells of this many of its input's pixels a side."""

Encoding = Mapping[str, NDArray[np.float16]]
"""A picture as a `Segmenter` needs it, in arrays that can be stored."""


class Outlines(NamedTuple):
    """What some point prompts yield."""

    masks: Instances
    """Those that lie within their windows, scored by their predicted IoU."""
    stabilities: NDArray[np.float64]
    overflows: NDArray[np.float64]
    """For each prompt, the best score of a mask that ran off its window, or 0."""

    @classmethod
    def joined(cls, parts: Sequence["Outlines"]) -> "Outlines":
        stabilities = np.concatenate([[], *(part.stabilities for part in parts)])
        return cls(Instances.joined([part.masks for part in parts]), stabilities, np.empty(0))


Outliner = Callable[[NDArray[np.intp], int], Outlines]
"""Prompts the cells with these indices, row by row, each in a window of so many cells a side."""


class Segmenter(Protocol):
    """Encodes a picture once, and then outlines whatever is at any of its cells."""

    @property
    def fingerprint(self) -> str: ...

    @property
    def feature_space(self) -> str:
        """Names the weights. What was learned on features holds while this stays the same."""

    def encode(self, pixels: Pixels, shape: tuple[int, int]) -> Encoding:
        """Resize the picture to these even numbers of rows and columns of cells, and encode it."""

    def features(self, encoding: Encoding) -> Vectors:
        """Return a unit vector for each cell, row by row."""

    def outliner(self, encoding: Encoding, size_wh: tuple[int, int]) -> Outliner:
        """`size_wh` is the picture's, and so the masks'."""

    def outline(
        self, encoding: Encoding, size_wh: tuple[int, int], points_xy: NDArray[np.float64]
    ) -> Outlines:
        """Outline what is at one point, or in the box that has two corners. These are in pixels."""


class Embedder(Protocol):
    @property
    def fingerprint(self) -> str: ...

    def embed_images(self, crops: Iterable[Pixels]) -> Vectors:
        """Return a unit vector for each of one or more crops."""

    def embed_texts(self, texts: Sequence[str]) -> Vectors:
        """Return vectors whose length is the model's logit scale, so that products are logits."""


class Region(NamedTuple):
    """An object in its surroundings. The mask is as large as the pixels."""

    pixels: Pixels
    mask: NDArray[np.bool_]


@runtime_checkable
class RegionEmbedder(Embedder, Protocol):
    def embed_regions(self, regions: Iterable[Region], input_size: int) -> Vectors:
        """Return a unit vector for what each mask covers, seen at `input_size` pixels a side."""


class UnreadableLabelError(ImageError):
    """A `Detector` can't take one of its labels, whatever the image."""


class Detector(Protocol):
    @property
    def fingerprint(self) -> str: ...

    @property
    def threshold(self) -> float:
        """The score from which its makers take a box for an object."""

    def detect(self, pixels: Pixels, labels: Sequence[str]) -> Instances:
        """Return even unlikely boxes, clipped to the image, each with a label and any mask."""


class Entailer(Protocol):
    @property
    def fingerprint(self) -> str: ...

    def entail(self, pairs: Sequence[tuple[str, str]]) -> Vectors:
        """Return each (premise, hypothesis)'s probabilities: entailment, neutral, contradiction."""


def unshrunk_size(size_wh: tuple[int, int]) -> tuple[int, int]:
    """Return the largest size, up to this one, that the common services and Qwen leave as it is.

    OpenAI shrinks the shorter side to 768, Anthropic the longer to 1,568, and Qwen is given at most
    1,280 tokens of 28 pixels a side.
    """
    (width, height), most_pixels = size_wh, 1280 * 28**2
    scale = min(1, 768 / min(size_wh), 1568 / max(size_wh), (most_pixels / width / height) ** 0.5)
    return max(1, int(width * scale + 1e-6)), max(1, int(height * scale + 1e-6))


def chat_image(picture: Picture) -> Image.Image:
    """Return the picture as a chat model sees it."""
    image = Image.fromarray(picture.pixels)
    image.thumbnail((MAX_CHAT_SIDE, MAX_CHAT_SIDE))
    return image
