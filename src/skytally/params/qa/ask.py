"""The settings of the label track."""

from pydantic import Field

from skytally.params.qa import ChatParams

_UNCOUNTABLE = (
    *("agricultural", "agriculture", "bare", "bareland", "barren", "built up", "cloud"),
    *("cropland", "debris", "equipment", "farmland", "forest", "grass", "grassland", "ice"),
    *("impervious surface", "land", "pavement", "rangeland", "road", "rubble", "sand", "sea"),
    *("smoke", "snow", "soil", "vegetation", "water", "wetland", "woodland"),
)


class AskParams(ChatParams):
    per_type: int = Field(default=2, ge=1, le=100)
    uncountable: tuple[str, ...] = _UNCOUNTABLE
    geometry: bool = True
    model: str | None = Field(default=None, min_length=1)
