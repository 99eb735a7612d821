"""What a user does in QGIS, run by QGIS's Python: `in_qgis.py SCENARIO`, in a test's folder.

It loads the plug-in from `plugins/`, and writes what the scenario saw to `seen.json`.
"""

import json
import os
import sys
import threading
import time
from pathlib import Path
from urllib.request import ProxyHandler, Request, build_opener

from qgis.core import (
    QgsApplication,
    QgsCoordinateReferenceSystem,
    QgsFeature,
    QgsGeometry,
    QgsMapLayer,
    QgsProcessingAlgRunnerTask,
    QgsProcessingContext,
    QgsProcessingFeatureSourceDefinition,
    QgsProcessingFeedback,
    QgsProject,
    QgsRasterLayer,
    QgsRenderContext,
    QgsVectorLayer,
)
from qgis.gui import QgsMessageBar
from qgis.PyQt.QtCore import QObject, QUrl, pyqtSlot
from qgis.PyQt.QtGui import QDesktopServices
from qgis.PyQt.QtWidgets import QMainWindow

HERE = Path.cwd()
app = QgsApplication([], True, str(HERE / "profile"))
app.initQgis()
sys.path += [f"{app.pkgDataPath()}/python/plugins", str(HERE / "plugins")]
project = QgsProject.instance()


class Window:
    """The little of QGIS's main window that the plug-in uses."""

    def __init__(self):
        self.window, self.bar, self.buttons, self.active = QMainWindow(), QgsMessageBar(), {}, None
        self.mainWindow, self.messageBar = lambda: self.window, lambda: self.bar
        self.activeLayer = lambda: self.active
        self.addToolBarIcon = lambda action: self.buttons.update({action.text(): action})
        self.removeToolBarIcon = lambda action: self.buttons.pop(action.text())
        self.addPluginToRasterMenu = self.removePluginRasterMenu = lambda *_: None


class Browser(QObject):
    url = None

    @pyqtSlot(QUrl)
    def visit(self, url):
        self.url = url.toString()


class Log(QgsProcessingFeedback):
    def __init__(self):
        super().__init__()
        self.errors, self.warnings, self.percents = [], [], []
        self.progressChanged.connect(self.percents.append)

    def reportError(self, text, fatal=False):  # noqa: N802
        print(text, file=sys.stderr)
        self.errors.append(text)

    def pushWarning(self, text):  # noqa: N802
        self.warnings.append(text)


def wait_until(is_done):
    deadline = time.monotonic() + 200
    while not is_done():
        assert time.monotonic() < deadline
        app.processEvents()
        time.sleep(0.01)
    app.processEvents()


def count(log=None, **parameters):
    """Run the algorithm as its dialog does: in a task, and then load its layers."""
    from processing.gui.Postprocessing import handleAlgorithmResults

    log, context, ended = log or Log(), QgsProcessingContext(), []
    context.setProject(project)
    algorithm = app.processingRegistry().createAlgorithmById("skytally:detect")
    defaults = {"INPUT": "scene.tif", "CLASSES": "red, blue", "OUTPUT": str(HERE / "out")}
    task = QgsProcessingAlgRunnerTask(algorithm, defaults | parameters, context, log)
    task.executed.connect(lambda succeeded, outputs: ended.append(outputs if succeeded else None))
    if not task.isCanceled():  # as it is if its preparation failed
        app.taskManager().addTask(task)
        wait_until(lambda: ended)
    if outputs := ended and ended[0]:
        handleAlgorithmResults(algorithm, context, log)
    seen = {name: getattr(log, name) for name in ("errors", "warnings", "percents")}
    return seen | {"outputs": outputs or None, "layers": loaded()}


def loaded():
    """The result's layers, top first, each as its features' fields and drawn colours."""
    layers = (node.layer() for node in project.layerTreeRoot().findLayers())
    return {layer.name(): drawn(layer) for layer in layers if "objects.gpkg" in layer.source()}


def drawn(layer):
    renderer, context, rows = layer.renderer().clone(), QgsRenderContext(), []
    renderer.startRender(context, layer.fields())
    for feature in layer.getFeatures():
        row = dict(zip(layer.fields().names(), feature.attributes(), strict=True))
        symbol = renderer.symbolForFeature(feature, context)
        row |= {"colour": symbol.color().name(), "symbol": symbol.symbolLayer(0).layerType()}
        if layer.labelsEnabled():
            names = layer.createExpressionContext()
            names.setFeature(feature)
            settings = layer.labeling().settings()
            row["text"] = settings.getLabelExpression().evaluate(names)
        rows.append(row)
    renderer.stopRender(context)
    return rows


def added(layer: QgsMapLayer):
    assert layer.isValid()
    return project.addMapLayer(layer)


def scratch_layer(uri, name, *rows):
    layer = added(QgsVectorLayer(uri, name, "memory"))
    for wkt, *values in rows:
        feature = QgsFeature(layer.fields())
        feature.setGeometry(QgsGeometry.fromWkt(wkt))
        feature.setAttributes(values)
        layer.dataProvider().addFeature(feature)
    return layer


def strip(west, east):
    corners = ((west, 0), (east, 0), (east, -60), (west, -60), (west, 0))
    return "POLYGON(({}))".format(",".join(f"{500_000 + x} {5_000_000 + y}" for x, y in corners))


def zones_and_a_rerun():
    zones = scratch_layer(
        "Polygon?crs=EPSG:32633&field=fid:integer&field=ward:string",
        "wards",
        (strip(0, 30), 7, "-west"),
        (strip(30, 60), 7, "not selected"),
        (strip(60, 150), 7, "east"),
        (strip(200, 300), 7, "far"),
    )
    zones.selectByExpression("ward != 'not selected'")
    selected = QgsProcessingFeatureSourceDefinition(zones.id(), True)
    first = count(ZONES=selected, ZONE_FIELD="ward")
    counts = (HERE / "out" / "counts.csv").read_text()
    (HERE / "first.html").write_bytes((HERE / "out" / "report.html").read_bytes())
    return first, counts, count(CLASSES="-ship,blue", OUTLINE=3)


def own_crs_extent_and_examples():
    raster = added(QgsRasterLayer("no-crs.tif", "flight"))
    raster.setCrs(QgsCoordinateReferenceSystem("EPSG:32633"))
    examples = scratch_layer(
        "Point?crs=EPSG:32633&field=label:string",
        "examples",
        ("POINT(500015 4999982.5)", "red"),
        ("POINT(500077 4999957)", "filtered out"),
    )
    examples.setSubsetString("label = 'red'")
    seen = count(
        INPUT=raster.id(),
        EXTENT="500000,500020,4999975,5000000 [EPSG:32633]",
        EXAMPLES=examples.id(),
        EXTRA="--tile-size 128",
    )
    return seen, project.mapLayersByName("no-crs objects")[0].crs().authid()


def failures():
    seen = {"partial": count(INPUT="cut.tif", EXTRA="--tile-size 128")}
    Path("finder.npz").write_text("not a finder")
    seen["finder"] = count(FINDER="finder.npz")
    Path("bin/crash").write_text("#!/bin/sh\necho MemoryError >&2\nexit 1\n")
    Path("bin/crash").chmod(0o755)
    for name in ("crash", "absent"):
        ProcessingConfig.settings["SKYTALLY_COMMAND"].value = str(HERE / "bin" / name)
        seen[name] = count()
    ProcessingConfig.settings["SKYTALLY_COMMAND"].value = ""
    project.mapLayersByName("cut objects (partial)")[0].startEditing()
    seen["editing"] = count()
    tiles = QgsRasterLayer(f"type=xyz&url={HERE.as_uri()}/{{z}}/{{x}}/{{y}}.png", "tiles", "wms")
    seen["tiles"] = count(INPUT=added(tiles).id())
    moved = added(QgsRasterLayer("scene.tif", "moved"))
    moved.setCrs(QgsCoordinateReferenceSystem("EPSG:32632"))
    seen["crs"] = count(INPUT=moved.id())
    return seen


def cancelling():
    os.environ["LATENCY"], log = "600", Log()

    def cancel_in_a_model_call():
        while not Path("calls").exists() or "encode" not in Path("calls").read_text():
            time.sleep(0.02)
        log.cancel()

    threading.Thread(target=cancel_in_a_model_call, daemon=True).start()
    return count(log)


def reviewing():
    browser, button = Browser(), window.buttons["Review result"]
    QDesktopServices.setUrlHandler("http", browser, "visit")
    button.trigger()
    hint = window.bar.currentItem().text()
    window.active = added(QgsVectorLayer(f"{HERE}/out/objects.gpkg|layername=objects", "mine"))
    before = loaded()
    button.trigger()
    wait_until(lambda: browser.url or not button.isChecked())
    during, refused = loaded(), count()["errors"]
    mark = json.dumps({"action": "1", "where": [154, 85], "label": "red"}).encode()
    request = Request(f"{browser.url}add", mark, {"Origin": browser.url.rstrip("/")})
    build_opener(ProxyHandler({})).open(request).close()
    plugin.unload()
    seen = {"hint": hint, "before": before, "during": during, "refused": refused}
    return seen | {"after": loaded(), "url": browser.url, "buttons": [*window.buttons]}


if __name__ == "__main__":
    import skytally_qgis
    from processing.core.ProcessingConfig import ProcessingConfig

    ProcessingConfig.initialize()
    plugin = skytally_qgis.classFactory(window := Window())
    plugin.initGui()
    # As QGIS's launchers on Windows and macOS do. The first would stop SkyTally's Python.
    os.environ |= {"PYTHONHOME": str(HERE), "PYTHONPATH": str(HERE), "GDAL_CACHEMAX": "64"}
    seen = globals()[sys.argv[1]]()
    Path("seen.json").write_text(json.dumps(seen, default=lambda null: None))
    os._exit(0)  # QGIS can crash as Python frees its objects in no set order
