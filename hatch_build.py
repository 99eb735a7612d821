"""Put BokehJS, which draws the pages' maps, into the wheel. The rest of Bokeh is 50 MB unused."""

from importlib.metadata import distribution
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class BokehJs(BuildHookInterface[Any]):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        script = distribution("bokeh").locate_file("bokeh/server/static/js/bokeh.min.js")
        build_data["force_include"][str(script)] = "skytally/static/bokeh.min.js"
