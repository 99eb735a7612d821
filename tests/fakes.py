"""Stand-ins at the model protocols, for a world of coloured squares on black."""

import re
from dataclasses import dataclass, field

import numpy as np
from scipy import ndimage

from skytally.core.instances import Instances, encode_mask
from skytally.imagery.silhouettes import Silhouette
from skytally.models.protocols import Outlines, Reply, UnreadableLabelError

COLOURS = {"red": (255, 0, 0), "green": (0, 255, 0), "blue": (0, 0, 255)}
# What each word looks like. Any other word looks like nothing in this world.
LOOKS = COLOURS | {"car": COLOURS["red"], "ship": COLOURS["blue"], "tree": COLOURS["green"]}


def scene(*colours):
    """A row of 10-pixel squares, 20 pixels apart, the first at (35, 30)."""
    pixels = np.zeros((70, 180, 3), np.uint8)
    for index, colour in enumerate(colours):
        pixels[30:40, 35 + 20 * index : 45 + 20 * index] = COLOURS[colour]
    return pixels


def boxes_as_masks(boxes_xywh, size_wh=(120, 40)):
    masks = []
    for x, y, width, height in boxes_xywh:
        mask = np.zeros(size_wh[::-1], bool)
        mask[y : y + height, x : x + width] = True
        masks.append(encode_mask(mask))
    return Instances.from_masks(masks, [0.9] * len(masks))


@dataclass
class BlobProposer:
    fingerprint: str = "blobs"
    calls: int = 0
    interrupt_at: int | None = None

    def propose(self, pixels, on_progress):
        self.calls += 1
        if self.calls == self.interrupt_at:
            raise KeyboardInterrupt
        parts, count = ndimage.label(pixels.any(axis=2))
        on_progress(1.0)
        masks = [encode_mask(parts == part) for part in range(1, count + 1)]
        return Instances.from_masks(masks, [1 - index / 100 for index in range(count)])


@dataclass
class BlobSegmenter:
    """A cell's features are its colour, and a prompt yields each blob that reaches its cell."""

    fingerprint: str = "blob cells"
    feature_space: str = "cell colours"
    calls: int = 0
    prompts: int = 0
    interrupt_at: int | None = None

    def encode(self, pixels, shape):
        self.calls += 1
        if self.calls == self.interrupt_at:
            raise KeyboardInterrupt
        parts, _ = ndimage.label(pixels.any(axis=2))
        rows, columns = (
            np.arange(cells) * side // cells for cells, side in zip(shape, parts.shape, strict=True)
        )
        colours = np.maximum.reduceat(np.maximum.reduceat(pixels, rows), columns, axis=1)
        return {"colours": colours.astype(np.float16), "filled": np.packbits(parts > 0)}

    def features(self, encoding):
        colours = _unit(encoding["colours"].reshape(-1, 3))
        return np.column_stack([colours, ~colours.any(axis=1)]).astype(np.float32)

    def outliner(self, encoding, size_wh):
        (width, height), (down, across) = size_wh, encoding["colours"].shape[:2]
        filled = np.unpackbits(encoding["filled"], count=width * height).reshape(height, width)
        parts, _ = ndimage.label(filled)
        boxes = ndimage.find_objects(parts)

        def span(index, cells, side):
            return slice(index * side // cells, -(-(index + 1) * side // cells))

        def outline(cells, side):
            self.prompts += len(cells)
            masks, reached = [], set()
            for row, column in zip(*np.divmod(cells, across), strict=True):
                under = parts[span(row, down, height), span(column, across, width)]
                reached.update(under[under > 0].tolist())
            for part in sorted(reached):
                rows, columns = box = boxes[part - 1]
                shape = Silhouette.of_array(parts[box] == part)
                masks.append(shape.shifted(columns.start, rows.start).as_mask(size_wh))
            sure = [0.98] * len(masks)
            return Outlines(Instances.from_masks(masks, sure), np.array(sure), np.zeros(len(cells)))

        return outline

    def outline(self, encoding, size_wh, points_xy):
        down, across = encoding["colours"].shape[:2]
        column, row = (points_xy.mean(axis=0) / size_wh * (across, down)).astype(int)
        return self.outliner(encoding, size_wh)(np.array([row * across + column]), 0)


@dataclass
class ColourEmbedder:
    fingerprint: str = "colours"
    image_calls: int = 0
    texts: list = field(default_factory=list)

    def embed_images(self, crops):
        self.image_calls += 1
        # The last number is a faint likeness to everything else.
        return _unit(
            [[*_unit([crop[len(crop) // 2, crop.shape[1] // 2]])[0], 0.5] for crop in crops]
        )

    def embed_regions(self, regions, input_size):
        """By the mean colour under each mask, which is the default's way: pooling."""
        self.image_calls += 1
        return _unit([[*_unit([pixels[mask].mean(axis=0)])[0], 0.5] for pixels, mask in regions])

    def embed_texts(self, texts):
        self.texts += texts
        looks = [next((LOOKS[w] for w in text.split() if w in LOOKS), None) for text in texts]
        return 50 * _unit([[*look, 0] if look else [0, 0, 0, 1] for look in looks])


@dataclass
class ScriptedChat:
    replies: list = field(default_factory=list)
    requests: list = field(default_factory=list)
    fingerprint: str = "script"
    concurrency: int = 1

    def generate(self, request):
        self.requests.append(request)
        reply = self.replies.pop(0)
        if isinstance(reply, Exception):
            raise reply
        return Reply(reply, input_tokens=100, output_tokens=7)


@dataclass
class WordEntailer:
    """A text entails those whose words are all in it, and contradicts the rest."""

    fingerprint: str = "words"
    pairs: list = field(default_factory=list)

    def entail(self, pairs):
        self.pairs += pairs
        words = [[set(re.findall(r"\w+", text.lower())) for text in pair] for pair in pairs]
        chances = [[1, 0, 0] if claim <= premise else [0, 0, 1] for premise, claim in words]
        return np.array(chances, np.float32)


@dataclass
class SquareDetector:
    """Scores a square by its brightness if a label looks like it, and else at 0.01."""

    fingerprint: str = "squares"
    threshold: float = 0.1
    asked: list = field(default_factory=list)

    def detect(self, pixels, labels):
        self.asked.append(list(labels))
        if long := [label for label in labels if len(label) > 20]:
            raise UnreadableLabelError(f"{long[0]!r} is too long")
        squares = BlobProposer().propose(pixels, lambda share: None)
        colours = np.array([pixels[int(y), int(x)] for x, y, _, _ in squares.boxes_xywh], float)
        looks = np.array([LOOKS.get(label.lower(), (0, 0, 0)) for label in labels], float)
        scores = (colours.reshape(-1, 3) @ looks.T / 255**2).clip(0.01)
        best = tuple(labels[column] for column in scores.argmax(axis=1))
        return Instances(squares.boxes_xywh, (), best, scores.max(axis=1))


@dataclass
class FakeModels:
    counter: ScriptedChat = field(default_factory=ScriptedChat)
    proposer: BlobProposer = field(default_factory=BlobProposer)
    embedder: ColourEmbedder = field(default_factory=ColourEmbedder)
    precision: str = "fp32"
    device: str = "cpu"
    segmenter: BlobSegmenter = field(default_factory=BlobSegmenter)
    detector: SquareDetector = field(default_factory=SquareDetector)
    entailer: WordEntailer = field(default_factory=WordEntailer)
    chats: dict = field(default_factory=dict)

    def chat(self, name):
        return self.chats[name]


def _unit(rows):
    vectors = np.array(rows, np.float32)
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(min=1e-9)
