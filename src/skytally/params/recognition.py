"""The settings of recognition and its evaluation, in one section for each stage."""

import re
from typing import Annotated, Literal, Self

from pydantic import (
    AfterValidator,
    Field,
    PositiveFloat,
    PositiveInt,
    field_validator,
    model_validator,
)

from skytally.params.section import Fraction, Section, is_plugin, one_of_or_plugin


class InstructionParams(Section):
    setting: Literal["open-vocabulary", "open-ended", "open-subclass", "free-text"] = (
        "open-vocabulary"
    )
    classes: str | tuple[str, ...] | None = None
    text: str | None = None
    rules: str | tuple[str, ...] = ()
    benchmark_rules: bool = True
    counts: str | None = None
    examples: str | None = None
    finder: str | None = None

    @model_validator(mode="after")
    def _fits_the_setting(self) -> Self:
        if bool(self.text) != (self.setting in ("open-subclass", "free-text")):
            raise ValueError("instruction.text goes with the open-subclass and free-text settings")
        if self.classes and self.setting != "open-vocabulary":
            raise ValueError("instruction.classes is only for the open-vocabulary setting")
        if self.finder and self.examples:
            raise ValueError("a finder is used as it is, so it can't go with instruction.examples")
        return self


LARGEST_TILE = 8000
_Percent = Annotated[float, Field(ge=0, le=100)]


class SceneParams(Section):
    bands: tuple[PositiveInt] | tuple[PositiveInt, PositiveInt, PositiveInt] | None = None
    stretch: tuple[_Percent, _Percent] = (0.1, 99.9)
    crs: str | None = None
    max_pixels: PositiveInt = 100_000**2
    tile_size: int | None = Field(default=None, ge=64, le=LARGEST_TILE)
    overlap: float = Field(default=0.25, ge=0.125, le=0.5)
    sheets: Literal["merge", "separate"] | None = None
    resolution: PositiveFloat | None = Field(default=None, allow_inf_nan=False)
    object_size: PositiveFloat | None = Field(default=None, allow_inf_nan=False)
    min_size: PositiveFloat | None = None
    max_size: PositiveFloat | None = None

    @field_validator("bands", mode="before")
    @classmethod
    def _parse_bands(cls, bands: object) -> object:
        if isinstance(bands, str | int):
            bands = str(bands).replace(",", " ").replace(";", " ").split()
        if isinstance(bands, list | tuple) and len(bands) not in (1, 3):
            raise ValueError("give one band, or three as red, green and blue, counted from 1")
        return bands

    @field_validator("crs", mode="before")
    @classmethod
    def _known_crs(cls, crs: object) -> object:
        if crs is None:
            return None
        from pyproj import CRS
        from pyproj.exceptions import CRSError

        try:
            CRS(str(crs))
        except CRSError:
            raise ValueError("not a CRS; give one such as EPSG:32633") from None
        return str(crs)

    @model_validator(mode="after")
    def _ranges_are_ordered(self) -> Self:
        if self.stretch[0] >= self.stretch[1]:
            raise ValueError("scene.stretch is a lower and then a higher percentile")
        if self.min_size and self.max_size and self.min_size > self.max_size:
            raise ValueError("scene.min_size is over scene.max_size")
        return self


def _has_one_slot(template: str) -> str:
    if re.findall(r"\{\}|[{}]", template) != ["{}"]:
        raise ValueError("a template needs one {} where the label goes")
    return template


class CountParams(Section):
    counter: Annotated[str, one_of_or_plugin("vote", "openai", "local")] = "vote"
    model: str | None = None
    subject: str = "aerial or satellite image"
    prompt: str | None = None
    prompt_format: Literal["json", "markdown"] = "json"
    temperature: float = Field(default=0.01, ge=0, le=2)
    top_p: float = Field(default=1.0, gt=0, le=1)
    max_tokens: int = Field(default=1024, ge=1)
    seed: int = Field(default=0, ge=0, lt=2**31)
    max_count: int = Field(default=5000, ge=1)
    vocabulary: Literal["overhead", "everyday"] = "overhead"

    @property
    def is_language_model(self) -> bool:
        return self.counter in ("openai", "local")


class LearnParams(Section):
    model: str = "facebook/dinov2-small"
    views: int = Field(default=6, ge=1, le=24)
    questions: int = Field(default=32, ge=8, le=256)


class ProposeParams(Section):
    backend: Annotated[str, one_of_or_plugin("transformers", "sam2")] = "transformers"
    model: str = "facebook/sam2.1-hiera-tiny"
    config: str | None = None
    points_per_side: int = Field(default=24, ge=1, le=64)
    point_share: float = Field(default=0.65, gt=0, le=1)
    finer_whole: bool = True
    pred_iou_thresh: Fraction = 0.6
    stability_score_thresh: Fraction = 0.75
    large_mask_slack: Fraction = 0.1
    crop_n_layers: int = Field(default=1, ge=0, le=3)
    box_nms_thresh: Fraction = 0.5
    crop_nms_thresh: Fraction = 0.7
    min_part: Fraction = 0.2
    exact: bool = False
    score: Literal["iou", "iou-and-stability"] = "iou"
    max_masks: int | None = Field(default=None, ge=1)

    @model_validator(mode="after")
    def _config_goes_with_sam2(self) -> Self:
        if (self.backend == "sam2") != (self.config is not None) and not is_plugin(self.backend):
            raise ValueError("propose.config and propose.backend=sam2 go together")
        return self


class EmbedParams(Section):
    backend: Annotated[str, one_of_or_plugin("transformers", "open_clip")] = "transformers"
    model: str = "google/siglip2-base-patch16-224"
    checkpoint: str | None = None
    pooling: Literal["mask", "crop"] = "mask"
    context: int = Field(default=64, ge=0)
    input_size: int = Field(default=176, ge=32, le=1024)
    crop_scale: float = Field(default=1.2, ge=1, le=10)
    min_crop: int = Field(default=56, ge=0)

    @model_validator(mode="after")
    def _checkpoint_goes_with_open_clip(self) -> Self:
        has_one = self.checkpoint is not None
        if (self.backend == "open_clip") != has_one and not is_plugin(self.backend):
            raise ValueError("embed.checkpoint and embed.backend=open_clip go together")
        return self


class MatchParams(Section):
    scoring: Literal["softmax", "cosine"] = "softmax"
    templates: tuple[Annotated[str, AfterValidator(_has_one_slot)], ...] = Field(
        default=("a satellite image of a {}", "a {} seen from above"), min_length=1
    )
    background: tuple[str, ...] = (
        *("roof", "building", "road", "pavement", "parking lot", "grass", "tree", "forest"),
        *("farmland", "bare soil", "sand", "rock", "water", "shadow", "path", "fence"),
        *("road marking", "residential area", "industrial area", "bush"),
    )
    like_sizes: float = Field(default=1.0, ge=0)
    vote_threshold: float = Field(default=0.3, gt=0, lt=1)
    solver: Literal["assignment", "pulp"] = "assignment"


Method = Literal[
    "threshold", "detector", "named-detector", "vlm-boxes", "lae-label", "segmentation", "results"
]


class BaselineParams(Section):
    method: Method | None = None
    model: str = "google/owlv2-base-patch16-ensemble"
    threshold: Fraction | None = None
    nms_thresh: Fraction = 0.5
    coordinates: Literal["pixels", "thousandths"] = "pixels"
    path: str | None = None
    ids: str | None = "data/labels.json"

    @property
    def files(self) -> tuple[str, ...]:
        """The files and folders that the chosen method reads."""
        if not self.path or self.method not in ("segmentation", "results"):
            return ()
        return (self.path, self.ids) if self.method == "results" and self.ids else (self.path,)

    @property
    def uses_counts(self) -> bool:
        return self.method in (None, "named-detector")

    @property
    def uses_masks(self) -> bool:
        return self.method in (None, "threshold", "lae-label")

    @property
    def uses_embeddings(self) -> bool:
        return self.method in (None, "threshold")

    @property
    def needs_sweep(self) -> bool:
        """Whether its objects have scores, and were kept from a floor that was set by hand."""
        has_scores = self.method in ("threshold", "detector", "named-detector")
        return has_scores and self.threshold is not None

    @property
    def follows_rules(self) -> bool:
        """Whether a language model can take part, since nothing else reads a rule."""
        return self.method in (None, "named-detector", "vlm-boxes", "lae-label")


class EvaluateParams(Section):
    iou: Fraction = Field(default=0.5, gt=0)
    max_detections: int | None = Field(default=None, ge=1)
    sweep: bool | None = None
    label_similarity: Fraction | None = None
    mapping: dict[str, str | None] = Field(default_factory=dict)
    resamples: int = Field(default=1000, ge=0, le=100_000)
    seed: int = Field(default=0, ge=0)
    gallery: int = Field(default=12, ge=0, le=200)
