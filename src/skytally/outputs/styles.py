"""QGIS's default styles, stored in the GeoPackage's `layer_styles` table."""

import sqlite3
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import closing
from pathlib import Path
from xml.etree.ElementTree import Element, SubElement, tostring

from PIL import ImageColor

from skytally.core.storage import storage_errors
from skytally.core.tables import printable
from skytally.outputs.overlay import label_colours

_DATE = "2000-01-01T00:00:00.000Z"
"""Fixed, so that the file's bytes repeat."""
_TABLE = """CREATE TABLE layer_styles (
    id INTEGER PRIMARY KEY AUTOINCREMENT NOT NULL, f_table_catalog TEXT(256),
    f_table_schema TEXT(256), f_table_name TEXT(256), f_geometry_column TEXT(256),
    styleName TEXT(30), styleQML TEXT, styleSLD TEXT, useAsDefault BOOLEAN, description TEXT,
    owner TEXT(30), ui TEXT(30), update_time DATETIME
)"""
_WHITE, _BLACK, _GREY = "#ffffff", "#000000", "#c8c8c8"
_FILL_OPACITY = 50
_GAPS = {
    "failed": ("failed", "#ff2b2b"),
    "waiting": ("not searched yet", "#ff7a00"),
    "outside": ("outside the area of interest", _GREY),
    "empty": ("no imagery", "#808080"),
}
_MOST_CLASSES_IN_A_LABEL = 4


def add_styles(package: Path, labels: Sequence[str]) -> None:
    """Style the layers `objects`, `zones` and `coverage`, as far as the file has them."""
    with (
        storage_errors(package.parent, "can't be written", "make room or choose another place"),
        closing(sqlite3.connect(package)) as database,
        database,
    ):
        layers = database.execute(
            "SELECT table_name, column_name, geometry_type_name FROM gpkg_geometry_columns"
            " ORDER BY table_name"
        ).fetchall()
        database.execute(_TABLE)
        database.execute(
            "INSERT INTO gpkg_contents (table_name, data_type, identifier, last_change, srs_id)"
            " VALUES ('layer_styles', 'attributes', 'layer_styles', ?, 0)",
            (_DATE,),
        )
        for layer, column, geometry_type in layers:
            if layer == "objects":
                style = _objects_style(_colours(database, labels), "POINT" in geometry_type)
            elif layer == "zones":
                style = _zones_style(_zone_label(database))
            elif layer == "coverage":
                style = _coverage_style()
            else:
                continue
            database.execute(
                "INSERT INTO layer_styles VALUES"
                " (NULL, '', '', ?, ?, 'SkyTally', ?, '', 1, '', '', NULL, ?)",
                (layer, column, tostring(style, "unicode"), _DATE),
            )


def _colours(database: sqlite3.Connection, labels: Sequence[str]) -> dict[str, str]:
    """The report's colours, which go to the commonest class first."""
    counts = Counter(dict(database.execute("SELECT label, count(*) FROM objects GROUP BY label")))
    return label_colours(sorted(map(printable, labels), key=lambda label: -counts[label]))


def _objects_style(colours: Mapping[str, str], are_points: bool) -> Element:
    symbol = _dot if are_points else _outline
    categories = {label: (label, symbol(colour)) for label, colour in colours.items()}
    # An empty value stands for all others, such as a class that a person types in later.
    categories[""] = ("other", symbol(_GREY))
    return _style(_categorised("label", categories))


def _zone_label(database: sqlite3.Connection) -> str:
    """An expression for a zone's name over its counts, by class if there are few."""
    fields = [name for (name,) in database.execute("SELECT name FROM pragma_table_info('zones')")]
    # These fields' names have only letters, digits and underscores.
    lines = [
        f"\"{field}\", ' {field.removeprefix('count_').replace('_', ' ')}'"
        for field in fields
        if field.startswith("count_")
    ]
    counts = r", '\n', ".join(lines) if 0 < len(lines) <= _MOST_CLASSES_IN_A_LABEL else '"count"'
    return rf"""concat("zone", '\n', CASE
        WHEN "status" = 'ok' THEN concat({counts})
        WHEN "status" = 'partial' THEN concat({counts}, '\n(partial)')
        WHEN "status" = 'outside' THEN 'not searched'
        ELSE "status" END)"""


def _zones_style(label: str) -> Element:
    renderer = Element("renderer-v2", type="singleSymbol")
    border = _symbol(
        "fill",
        "SimpleFill",
        {"style": "no", "outline_color": _rgba(_BLACK, 160), "outline_width": "1"},
        {"style": "no", "outline_color": _rgba(_WHITE), "outline_width": "0.5"},
    )
    border.set("name", "0")
    SubElement(renderer, "symbols").append(border)

    labeling = Element("labeling", type="simple")
    settings = SubElement(labeling, "settings")
    font = {"fontSize": "11", "fontWeight": "75", "textColor": _rgba(_WHITE)}
    text = SubElement(settings, "text-style", font, fieldName=label, isExpression="1")
    SubElement(text, "text-buffer", bufferDraw="1", bufferSize="1", bufferColor=_rgba(_BLACK))
    SubElement(settings, "text-format", multilineAlign="1")
    SubElement(settings, "placement", placement="1", centroidInside="1")
    SubElement(settings, "rendering", drawLabels="1")
    return _style(renderer, labeling)


def _coverage_style() -> Element:
    """Hatch what was not searched, and leave the rest of the imagery clear."""
    clear = _symbol("fill", "SimpleFill", {"style": "no", "outline_style": "no"})
    categories = {"done": ("searched", clear)}
    for status, (legend, colour) in _GAPS.items():
        hatched = {"style": "b_diagonal", "color": _rgba(colour), "outline_color": _rgba(colour)}
        categories[status] = (legend, _symbol("fill", "SimpleFill", hatched))
    return _style(_categorised("status", categories))


def _style(renderer: Element, labeling: Element | None = None) -> Element:
    style = Element("qgis", version="3.22.0", styleCategories="Symbology|Labeling")
    style.append(renderer)
    if labeling is not None:
        style.set("labelsEnabled", "1")
        style.append(labeling)
    return style


def _categorised(field: str, categories: Mapping[str, tuple[str, Element]]) -> Element:
    """A renderer with a legend entry and a symbol for each of a field's values."""
    renderer = Element("renderer-v2", type="categorizedSymbol", attr=field)
    listed, symbols = SubElement(renderer, "categories"), SubElement(renderer, "symbols")
    for index, (value, (legend, symbol)) in enumerate(categories.items()):
        SubElement(listed, "category", value=value, label=legend, symbol=str(index), render="true")
        symbol.set("name", str(index))
        symbols.append(symbol)
    return renderer


def _outline(colour: str) -> Element:
    fill, line = _rgba(colour, _FILL_OPACITY), _rgba(colour)
    options = {"color": fill, "outline_color": line, "outline_width": "0.4", "joinstyle": "miter"}
    return _symbol("fill", "SimpleFill", options)


def _dot(colour: str) -> Element:
    options = {"name": "circle", "size": "2.4", "color": _rgba(colour)}
    return _symbol("marker", "SimpleMarker", options | {"outline_color": _rgba(_BLACK)})


def _symbol(kind: str, layer_class: str, *layers: Mapping[str, str]) -> Element:
    """A symbol of one or more layers, lowest first. Sizes are in millimetres."""
    symbol = Element("symbol", type=kind, alpha="1")
    for options in layers:
        layer = SubElement(symbol, "layer", {"class": layer_class}, enabled="1")
        listed = SubElement(layer, "Option", type="Map")
        for name, value in options.items():
            SubElement(listed, "Option", type="QString", name=name, value=value)
    return symbol


def _rgba(colour: str, opacity: int = 255) -> str:
    return ",".join(map(str, (*ImageColor.getrgb(colour), opacity)))
