"""A result's folder, and its layers in the project."""

from __future__ import annotations

import csv
from pathlib import Path
from typing import NamedTuple

from qgis.core import (
    QgsMapLayer,
    QgsMapLayerStyle,
    QgsProcessingException,
    QgsProject,
    QgsProviderRegistry,
    QgsVectorLayer,
)
from qgis.PyQt.QtCore import QObject, pyqtSignal, pyqtSlot

PACKAGE, COUNTS = "objects.gpkg", "counts.csv"
_NOT_SEARCHED = {"failed", "waiting", "outside"}


class Counts(NamedTuple):
    image: str
    status: str
    """`ok`, `partial`, or, if nothing was searched, `failed` or `outside`."""
    by_label: dict[str, int]


def read_counts(folder: Path) -> Counts:
    with (folder / COUNTS).open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    by_label: dict[str, int] = {}
    for row in rows:
        if row["count"]:
            label = _unquoted(row["label"])
            by_label[label] = by_label.get(label, 0) + int(row["count"])
    statuses = {row["status"] for row in rows}
    if by_label:
        status = "partial" if statuses & {"partial", "failed"} else "ok"
    else:
        status = "failed" if "failed" in statuses else "outside"
    return Counts(_unquoted(rows[0]["image"]), status, by_label)


def _unquoted(cell: str) -> str:
    """Drop the apostrophe that keeps a spreadsheet from running the cell as a formula."""
    return cell[1:] if cell.startswith(("'=", "'+", "'-", "'@")) else cell


def lacks_marks(folder: Path) -> bool:
    """Whether a review was ended before it had written its last marks into the result."""
    marks, counts = folder / "review" / "marks.jsonl", folder / COUNTS
    return marks.exists() and counts.exists() and marks.stat().st_mtime > counts.stat().st_mtime


def uri_of(folder: Path, table: str) -> str:
    return f"{folder / PACKAGE}|layername={table}"


def open_layers(folder: Path) -> dict[str, QgsVectorLayer]:
    """The layers worth showing, lowest first, in the styles that the GeoPackage holds."""
    counts, layers = read_counts(folder), {}
    for table in ("coverage", "objects", "zones"):
        if table == "zones" and not (folder / "zones.csv").exists():
            continue
        is_partial = table == "objects" and counts.status != "ok"
        name = f"{Path(counts.image).stem} {table}" + f" ({counts.status})" * is_partial
        layers[table] = QgsVectorLayer(uri_of(folder, table), name, "ogr")
        if not layers[table].isValid():
            raise QgsProcessingException(f"{folder / PACKAGE}: has no layer {table}; count again")
    coverage = layers["coverage"]
    if not coverage.uniqueValues(coverage.fields().indexOf("status")) & _NOT_SEARCHED:
        del layers["coverage"]
    return layers


def show_counts_in_legend(layer: QgsMapLayer, project: QgsProject) -> None:
    if node := project.layerTreeRoot().findLayer(layer.id()):
        node.setCustomProperty("showFeatureCount", True)


def folder_of(layer: QgsMapLayer | None) -> Path | None:
    """The result that a layer is from, if it is from one."""
    if layer is None or layer.providerType() != "ogr":
        return None
    path = Path(_parts(layer).get("path") or "")
    is_result = path.name == PACKAGE and path.with_name(COUNTS).exists()
    return path.parent.resolve() if is_result else None


def _parts(layer: QgsMapLayer) -> dict[str, str]:
    return dict(QgsProviderRegistry.instance().decodeUri("ogr", layer.source()))


class ClosedLayers(QObject):
    """Takes a result's layers out of the project, so that SkyTally can replace their file.

    Windows can't replace an open file, and elsewhere QGIS would go on reading the old one.
    """

    reopen = pyqtSignal()
    """Puts them back, and may be sent from any thread."""

    def __init__(self, folder: Path, project: QgsProject) -> None:
        super().__init__()
        layers = [layer for layer in project.mapLayers().values() if folder_of(layer) == folder]
        for layer in layers:
            if layer.isEditable():
                raise QgsProcessingException(
                    f"{layer.name()}: is being edited; save or discard the edits, and stop editing"
                )
        self._folder, self._project = folder, project
        self._styles: dict[str, QgsMapLayerStyle] = {}
        for layer in layers:
            style = self._styles[_parts(layer).get("layerName") or "objects"] = QgsMapLayerStyle()
            style.readFromLayer(layer)
            layer.triggerRepaint()  # removing a layer does not redraw the map
        project.removeMapLayers([layer.id() for layer in layers])
        self.reopen.connect(self._reopen)

    @pyqtSlot()
    def _reopen(self) -> None:
        if not (self._styles and (self._folder / PACKAGE).exists()):
            return
        for table, layer in open_layers(self._folder).items():
            if table in self._styles:
                self._styles[table].writeToLayer(layer)
            self._project.addMapLayer(layer, False)
            self._project.layerTreeRoot().insertLayer(0, layer)
            if table == "objects":
                show_counts_in_legend(layer, self._project)
