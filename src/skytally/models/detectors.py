"""Zero-shot detectors, run through transformers, as `Detector`s."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torchvision import ops  # type: ignore[import-untyped]

from skytally.cache.finite import check_finite
from skytally.core.errors import ImageError, ModelError
from skytally.core.files import read_json
from skytally.core.instances import Instances, Rle, encode_mask
from skytally.core.labels import spoken
from skytally.core.picture import Pixels
from skytally.models.fingerprints import fingerprint
from skytally.models.protocols import Detector, UnreadableLabelError
from skytally.models.weights import Weights, load_config, load_model, load_processor, loading

# More than any detector's input size. OWLv2 pads to a square before it shrinks, which costs memory.
_MAX_SIDE = 2048
# A thinner strip has fewer features than Grounding DINO has queries.
_MAX_ASPECT = 20
_START_AND_END_TOKENS = 2
_SAM3_TOKENS = 32
_SAM3_LEAST_SCORE = 0.01  # a mask costs too much to keep those of all its queries


class _Boxes(NamedTuple):
    xyxy: Tensor
    scores: Tensor
    label_indices: Tensor
    masks: tuple[Rle, ...] = ()


def find_detector(name: str, device: str) -> Detector:
    weights = Weights.find(name)
    config = read_json(weights.file("config.json"))
    kind = config.get("model_type") if isinstance(config, dict) else None
    if kind in ("owlv2", "owlvit"):
        return _Owl(weights, device)
    if kind == "grounding-dino":
        return _GroundingDino(weights, device)
    if kind in ("sam3", "sam3_video"):
        return _Sam3(weights, device)
    raise ModelError(
        f"{name}: not an OWLv2, OWL-ViT, Grounding DINO or SAM 3 model; set baseline.model to one, "
        "such as google/owlv2-base-patch16-ensemble"
    )


class _TransformersDetector(ABC):
    """Always in fp32: bf16 would round a box's place to 1/256 of the image."""

    threshold: float
    _model_class, _processor_class = "AutoModelForZeroShotObjectDetection", "AutoProcessor"

    def __init__(self, weights: Weights, device: str) -> None:
        self._weights, self._device = weights, device
        self.fingerprint = fingerprint(__name__, weights.identity)

    def detect(self, pixels: Pixels, labels: Sequence[str]) -> Instances:
        image = Image.fromarray(pixels)
        size_hw = image.height, image.width
        if max(size_hw) > _MAX_ASPECT * min(size_hw):
            raise ImageError(f"is over {_MAX_ASPECT} times as long as wide; cut it into tiles")
        image.thumbnail((_MAX_SIDE, _MAX_SIDE))
        found = self._find(image, size_hw, labels)
        check_finite(found.xyxy.cpu(), "detector")  # clipping would hide it
        boxes = ops.box_convert(ops.clip_boxes_to_image(found.xyxy, size_hw), "xyxy", "xywh")
        objects = Instances(
            boxes.cpu().double().numpy(),
            found.masks,
            tuple(labels[index] for index in found.label_indices.tolist()),
            found.scores.cpu().double().numpy(),
        )
        # Nothing is left of a box that lay in OWLv2's padding.
        return objects.select(np.flatnonzero((objects.boxes_xywh[:, 2:] > 0).all(axis=1)))

    @abstractmethod
    def _find(self, image: Image.Image, size_hw: tuple[int, int], labels: Sequence[str]) -> _Boxes:
        """Return boxes in the pixels of `size_hw`, the size of the image before it was shrunk."""

    def _tokens(self, label: str, limit: int) -> list[int]:
        tokenizer = self._processor.tokenizer
        # To Grounding DINO, these marks would end the label.
        words = re.sub(r"[.?]", " ", spoken(label))
        tokens: list[int] = tokenizer(words, add_special_tokens=False, verbose=False)["input_ids"]
        if not tokens or tokenizer.unk_token_id in tokens:
            raise UnreadableLabelError(f"the detector can't read {label!r}; use English words")
        if len(tokens) > limit:
            raise UnreadableLabelError(
                f"{label!r} is {len(tokens)} tokens long, and the detector reads {limit}; "
                "use a shorter name"
            )
        return tokens

    def _run(self, image: Image.Image, texts: list[list[int]], **padding: object) -> Any:
        tokenizer = self._processor.tokenizer
        text = tokenizer.pad({"input_ids": texts}, return_tensors="pt", **padding)
        picture = self._processor.image_processor(image, return_tensors="pt")
        model = self._model
        with torch.inference_mode():
            return model(**text.to(self._device), **picture.to(self._device))

    @cached_property
    def _config(self) -> Any:
        with loading(self._weights.location):
            return load_config(self._weights)

    @cached_property
    def _processor(self) -> Any:
        with loading(self._weights.location):
            return load_processor(self._weights, self._processor_class)

    @cached_property
    def _model(self) -> Any:
        with loading(self._weights.location):
            return load_model(self._model_class, self._weights, self._device, torch.float32)


class _Owl(_TransformersDetector):
    """OWLv2 and OWL-ViT, which encode each label separately."""

    threshold = 0.1

    def _find(self, image: Image.Image, size_hw: tuple[int, int], labels: Sequence[str]) -> _Boxes:
        tokenizer = self._processor.tokenizer
        length = self._config.text_config.max_position_embeddings
        limit = length - _START_AND_END_TOKENS
        texts = [
            [tokenizer.bos_token_id, *self._tokens(label, limit), tokenizer.eos_token_id]
            for label in labels
        ]
        outputs = self._run(image, texts, padding="max_length", max_length=length)
        check_finite(outputs.logits.cpu(), "detector")  # the threshold would drop such boxes
        # Each processor knows whether its boxes refer to the image or to the padded square.
        (found,) = self._processor.post_process_grounded_object_detection(
            outputs, threshold=0, target_sizes=[size_hw]
        )
        return _Boxes(found["boxes"], found["scores"], found["labels"])


class _GroundingDino(_TransformersDetector):
    """It reads the labels as one caption, and scores each box against each token.

    The library joins a box's likely tokens to a phrase, which can be half a label or parts of two.
    Here a box takes the label that its best token belongs to.
    """

    threshold = 0.35

    def _find(self, image: Image.Image, size_hw: tuple[int, int], labels: Sequence[str]) -> _Boxes:
        scale = torch.tensor(size_hw[::-1] * 2, device=self._device)
        parts = []
        for tokens, token_labels in self._captions(labels):
            outputs = self._run(image, [tokens])
            token_label = torch.tensor(token_labels, device=self._device)
            logits = outputs.logits[0, :, : len(tokens)].masked_fill(token_label < 0, -torch.inf)
            best, token = logits.max(dim=1)
            boxes = ops.box_convert(outputs.pred_boxes[0], "cxcywh", "xyxy") * scale
            parts.append((boxes, best.sigmoid(), token_label[token]))
        xyxy, scores, label_indices = map(torch.cat, zip(*parts, strict=True))
        return _Boxes(xyxy, scores, label_indices)

    def _captions(self, labels: Sequence[str]) -> Iterator[tuple[list[int], list[int]]]:
        """Split the labels into captions that fit: their tokens, and each token's label or -1."""
        tokenizer = self._processor.tokenizer
        room = self._config.max_text_len - _START_AND_END_TOKENS
        full_stop = (tokenizer.convert_tokens_to_ids("."), -1)
        captions: list[list[tuple[int, int]]] = [[]]
        for index, label in enumerate(labels):
            phrase = [*((token, index) for token in self._tokens(label, room - 1)), full_stop]
            if len(captions[-1]) + len(phrase) > room:
                captions.append([])
            captions[-1] += phrase
        for caption in captions:
            whole = [(tokenizer.cls_token_id, -1), *caption, (tokenizer.sep_token_id, -1)]
            yield [token for token, _ in whole], [token_label for _, token_label in whole]


class _Sam3(_TransformersDetector):
    """It takes one label at a time, on an image that is encoded once, and gives masks too."""

    threshold = 0.5
    # The published checkpoint is of the video model, and these read its part for images.
    _model_class, _processor_class = "Sam3Model", "Sam3Processor"

    @torch.inference_mode()
    def _find(self, image: Image.Image, size_hw: tuple[int, int], labels: Sequence[str]) -> _Boxes:
        processor, model, parts, masks = self._processor, self._model, [], []
        picture = processor(images=image, return_tensors="pt").to(self._device)
        encoded = model.get_vision_features(pixel_values=picture.pixel_values)
        for index, label in enumerate(labels):
            self._tokens(label, _SAM3_TOKENS - _START_AND_END_TOKENS)
            text = processor(text=spoken(label), return_tensors="pt").to(self._device)
            outputs = model(vision_embeds=encoded, **text)
            scores = outputs.pred_logits[0].sigmoid() * outputs.presence_logits[0].sigmoid()
            check_finite(scores.cpu(), "detector")
            for query in (scores >= _SAM3_LEAST_SCORE).nonzero().flatten().tolist():
                chances = outputs.pred_masks[:, [query]].sigmoid()  # one at a time, to bound memory
                mask = (
                    torch.nn.functional.interpolate(chances, size_hw, mode="bilinear")[0, 0] > 0.5
                )
                if mask.any():
                    masks.append(encode_mask(mask.cpu().numpy()))
                    parts.append((scores[query].item(), index))
        found = Instances.from_masks(masks, [score for score, _ in parts])
        boxes = ops.box_convert(torch.from_numpy(found.boxes_xywh), "xywh", "xyxy")
        indices = torch.tensor([index for _, index in parts])
        return _Boxes(boxes, torch.from_numpy(found.scores), indices, tuple(masks))
