"""The settings of the method's steps."""

import re
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from skytally.params.section import Fraction, Section

LATER_PROPOSE_SETTINGS = {"finer_whole": False, "leeway": 0}
"""Saved files and caches may lack these, and were then made with these values."""


def _has_one_slot(template: str) -> str:
    if re.findall(r"\{\}|[{}]", template) != ["{}"]:
        raise ValueError("a template needs one {} where the label goes")
    return template


class CountParams(Section):
    counter: Literal["vote", "openai", "local"] = "vote"
    model: str | None = None
    subject: str = "aerial or satellite image"
    prompt_format: Literal["json", "markdown"] = "json"
    temperature: float = Field(default=0.01, ge=0, le=2)
    top_p: float = Field(default=1.0, gt=0, le=1)
    max_tokens: int = Field(default=1024, ge=1)
    seed: int = Field(default=0, ge=0, lt=2**31)
    max_count: int = Field(default=5000, ge=1)
    vocabulary: Literal["overhead", "everyday"] = "overhead"


class ProposeParams(Section):
    backend: Literal["transformers", "sam2"] = "transformers"
    model: str = "facebook/sam2.1-hiera-tiny"
    config: str | None = None
    points_per_side: int = Field(default=24, ge=1, le=64)
    point_share: float = Field(default=0.65, gt=0, le=1)
    finer_whole: bool = True
    pred_iou_thresh: Fraction = 0.6
    stability_score_thresh: Fraction = 0.75
    leeway: Fraction = 0.1
    crop_n_layers: int = Field(default=1, ge=0, le=3)
    box_nms_thresh: Fraction = 0.5
    crop_nms_thresh: Fraction = 0.7
    min_part: Fraction = 0.2
    exact: bool = False
    max_masks: int | None = Field(default=None, ge=1)

    @model_validator(mode="before")
    @classmethod
    def _add_implied_settings(cls, values: Any) -> Any:
        return cls.with_implied(values)

    @classmethod
    def with_implied(cls, given: Any) -> Any:
        """These settings, and the later ones off wherever they would change what was asked for."""
        if not isinstance(given, dict):
            return given
        was_saved = given.keys() >= cls.model_fields.keys() - LATER_PROPOSE_SETTINGS.keys()
        is_metas = given.get("exact") is True and given.get("point_share") == 1
        if was_saved or is_metas:
            return LATER_PROPOSE_SETTINGS | given
        sets_a_floor = given.keys() & {"pred_iou_thresh", "stability_score_thresh"}
        return {"leeway": 0} | given if sets_a_floor else given

    @property
    def is_metas(self) -> bool:
        """Whether Meta's generator is asked for, which suppresses duplicates by upright boxes."""
        return self.exact and self.point_share == 1

    @model_validator(mode="after")
    def _config_goes_with_sam2(self) -> Self:
        if (self.backend == "sam2") != (self.config is not None):
            raise ValueError("propose.config and propose.backend=sam2 go together")
        return self


class EmbedParams(Section):
    backend: Literal["transformers", "open_clip"] = "transformers"
    model: str = "google/siglip2-base-patch16-224"
    checkpoint: str | None = None
    pooling: Literal["mask", "crop"] = "mask"
    context: int = Field(default=64, ge=0)
    input_size: int = Field(default=176, ge=32, le=1024)
    crop_scale: float = Field(default=1.2, ge=1, le=10)
    min_crop: int = Field(default=56, ge=0)

    @model_validator(mode="after")
    def _checkpoint_goes_with_open_clip(self) -> Self:
        if (self.backend == "open_clip") != (self.checkpoint is not None):
            raise ValueError("embed.checkpoint and embed.backend=open_clip go together")
        return self


class MatchParams(Section):
    scoring: Literal["softmax", "cosine"] = "softmax"
    templates: tuple[Annotated[str, AfterValidator(_has_one_slot)], ...] = Field(
        default=(
            "a satellite image of a {}",
            "an aerial photo of a {}",
            "a {} seen from above",
            "a top-down view of a {}",
        ),
        min_length=1,
    )
    background: tuple[str, ...] = (
        *("roof", "building", "road", "pavement", "parking lot", "grass", "tree", "forest"),
        *("farmland", "bare soil", "sand", "rock", "water", "shadow", "path", "fence"),
        *("road marking", "residential area", "industrial area", "bush"),
    )
    synonym_similarity: Fraction = 0.93
    look_alikes: float = Field(default=3.0, ge=0)
    objectness: float = Field(default=1.0, ge=0)
    solidity: float = Field(default=0.0, ge=0)
    like_sizes: float = Field(default=1.0, ge=0)
    vote_threshold: float = Field(default=0.3, gt=0, lt=1)
    solver: Literal["assignment", "pulp"] = "assignment"
