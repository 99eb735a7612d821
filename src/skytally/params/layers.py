"""The settings of a result's GIS layers."""

from typing import Literal, get_args

from skytally.params.section import Section

Outline = Literal["simplified", "squared", "box", "point", "pixels"]
OUTLINES: tuple[Outline, ...] = get_args(Outline)


class LayerParams(Section):
    outline: Outline = "simplified"
