"""The Processing algorithm that runs `skytally detect`."""

from __future__ import annotations

import tempfile
from pathlib import Path
from typing import Any

from qgis.core import (
    QgsApplication,
    QgsMapLayer,
    QgsProcessing,
    QgsProcessingAlgorithm,
    QgsProcessingContext,
    QgsProcessingException,
    QgsProcessingFeedback,
    QgsProcessingLayerPostProcessorInterface,
    QgsProcessingOutputFile,
    QgsProcessingOutputNumber,
    QgsProcessingOutputString,
    QgsProcessingOutputVectorLayer,
    QgsProcessingParameterDefinition,
    QgsProcessingParameterEnum,
    QgsProcessingParameterExtent,
    QgsProcessingParameterFeatureSource,
    QgsProcessingParameterField,
    QgsProcessingParameterFile,
    QgsProcessingParameterFolderDestination,
    QgsProcessingParameterRasterLayer,
    QgsProcessingParameterString,
    QgsProcessingUtils,
    QgsRunProcess,
)
from qgis.PyQt.QtCore import QThread
from qgis.PyQt.QtGui import QIcon

from . import inputs, results
from .command import Command, Line, find_program

Parameters = dict[str, Any]

_OUTLINES = {
    "simplified": "Simplified",
    "squared": "Squared, as for buildings",
    "box": "Oriented boxes",
    "point": "Points",
    "pixels": "Along the pixels' edges",
}
_HELP = """Counts and outlines the objects that you name, with no training.
<b>Classes</b> are plain words, with commas between them: <i>car, boat</i>.
<b>Extent</b> limits the search. Try a small one first: a large raster can take hours.
<b>Zones</b> are polygons that each get a count.
<b>Examples</b> are a few points or polygons on such objects. With several classes, they need a \
field called <i>label</i>.
<b>Finder</b> is the <i>finder.npz</i> of an earlier result of the same place, in place of examples.
The counts are a model's. To correct and audit them, press <b>Review result</b> in the toolbar.
A cancelled run goes on where it stopped."""


class CountObjects(QgsProcessingAlgorithm):
    def name(self) -> str:
        return "detect"

    def displayName(self) -> str:
        return "Count objects"

    def shortHelpString(self) -> str:
        return _HELP

    def tags(self) -> list[str]:
        return ["skytally", "detect", "segment", "footprints", "buildings", "cars", "trees"]

    def icon(self) -> QIcon:
        return QIcon(str(Path(__file__).with_name("icon.svg")))

    def createInstance(self) -> CountObjects:
        return CountObjects()

    def initAlgorithm(self, configuration: Parameters | None = None) -> None:
        add, kinds = self.addParameter, QgsProcessing.SourceType
        polygons, points = kinds.TypeVectorPolygon, kinds.TypeVectorPoint
        add(QgsProcessingParameterRasterLayer("INPUT", "Raster layer"))
        add(QgsProcessingParameterString("CLASSES", "Classes, such as: car, boat"))
        add(QgsProcessingParameterExtent("EXTENT", "Extent", optional=True))
        add(QgsProcessingParameterFeatureSource("ZONES", "Zones", [polygons], optional=True))
        add(QgsProcessingParameterField("ZONE_FIELD", "Zones' names", None, "ZONES", optional=True))
        add(
            QgsProcessingParameterFeatureSource(
                "EXAMPLES", "Examples", [points, polygons], optional=True
            )
        )
        add(QgsProcessingParameterFile("FINDER", "Finder", extension="npz", optional=True))
        add(QgsProcessingParameterEnum("OUTLINE", "Outlines", [*_OUTLINES.values()], False, 0))
        extra = QgsProcessingParameterString(
            "EXTRA", "Further options, such as --object-size 5 or --overwrite", optional=True
        )
        extra.setFlags(extra.flags() | QgsProcessingParameterDefinition.Flag.FlagAdvanced)
        add(extra)
        add(QgsProcessingParameterFolderDestination("OUTPUT", "Result folder"))
        self.addOutput(QgsProcessingOutputVectorLayer("OBJECTS", "Objects"))
        self.addOutput(QgsProcessingOutputVectorLayer("ZONE_COUNTS", "Zones with counts"))
        self.addOutput(QgsProcessingOutputNumber("COUNT", "Count, unless partial"))
        self.addOutput(QgsProcessingOutputString("STATUS", "Status: ok or partial"))
        self.addOutput(QgsProcessingOutputFile("REPORT", "Report"))

    def prepareAlgorithm(
        self, parameters: Parameters, context: QgsProcessingContext, _: QgsProcessingFeedback
    ) -> bool:
        """Do all that touches the project's layers, which belong to the main thread."""
        self._program = find_program()
        self._folder = Path(self.parameterAsString(parameters, "OUTPUT", context)).resolve()
        if self._folder == self.provider().in_review:
            raise QgsProcessingException(
                f"{self._folder}: is being reviewed; finish that, or choose another folder"
            )
        self._layer_names: dict[str, str] = {}
        self._arguments = self._detect_arguments(parameters, context)
        self._closed = None
        if context.project() and QThread.currentThread() == QgsApplication.instance().thread():
            self._closed = results.ClosedLayers(self._folder, context.project())
        return True

    def processAlgorithm(
        self, _: Parameters, context: QgsProcessingContext, feedback: QgsProcessingFeedback
    ) -> Parameters:
        self._has_result = False
        try:
            self._run(feedback)
            outputs = self._outputs(feedback)
            self._has_result = True
            return outputs
        finally:
            if self._closed and not self._has_result:
                self._closed.reopen.emit()

    def postProcessAlgorithm(
        self, context: QgsProcessingContext, _: QgsProcessingFeedback
    ) -> Parameters:
        self.provider().last_result = self._folder
        for table, layer in results.open_layers(self._folder).items():
            context.temporaryLayerStore().addMapLayer(layer)
            details = QgsProcessingContext.LayerDetails(layer.name(), context.project(), table)
            details.forceName = True
            if table == "objects":
                details.setPostProcessor(_CountsInLegend.create())
            context.addLayerToLoadOnCompletion(layer.id(), details)
        return {}  # which keeps the outputs as they are

    def _detect_arguments(self, parameters: Parameters, context: QgsProcessingContext) -> list[str]:
        """Each value is joined to its option, so that one that starts with `-` stays a value."""
        if (raster := self.parameterAsRasterLayer(parameters, "INPUT", context)) is None:
            raise QgsProcessingException(self.invalidRasterError(parameters, "INPUT"))
        arguments = ["detect", *inputs.raster_arguments(raster)]
        outline = [*_OUTLINES][self.parameterAsEnum(parameters, "OUTLINE", context)]
        options = {
            "classes": self.parameterAsString(parameters, "CLASSES", context),
            "set": f"layers.outline={outline}",
            "out": self._folder,
        }
        scratch = Path(tempfile.mkdtemp(dir=QgsProcessingUtils.tempFolder()))
        if parameters.get("EXTENT"):
            area = self.parameterAsExtentGeometry(parameters, "EXTENT", context, raster.crs())
            options["aoi"] = path = scratch / "extent.gpkg"
            inputs.write_polygon(area, raster.crs(), path)
            self._layer_names[str(path)] = "the extent"
        for option in ("zones", "examples"):
            if (source := self.parameterAsSource(parameters, option.upper(), context)) is not None:
                options[option] = path = scratch / f"{option}.gpkg"
                inputs.write_features(source, path)
                self._layer_names[str(path)] = source.sourceName()
        field = self.parameterAsString(parameters, "ZONE_FIELD", context)
        if field and "zones" in options:
            options["zone-field"] = field
        if finder := self.parameterAsFile(parameters, "FINDER", context):
            options["finder"] = Path(finder).resolve()
        extra = QgsRunProcess.splitCommand(self.parameterAsString(parameters, "EXTRA", context))
        return [*arguments, *extra, *(f"--{name}={value}" for name, value in options.items())]

    def _run(self, feedback: QgsProcessingFeedback) -> None:
        feedback.pushCommandInfo(" ".join([self._program, *self._arguments]))
        feedback.setProgressText("Starting SkyTally")
        counts = self._folder / results.COUNTS
        before, self._step = _stamp(counts), ""
        command, error = Command(self._program, self._arguments), None
        try:
            while command.status is None and not feedback.isCanceled():
                for line in command.lines(wait_seconds=0.1):
                    # The last error waits, since QGIS also shows it as the exception.
                    if error:
                        self._show(error, feedback)
                    if not (error := line if line.level == "error" else None):
                        self._show(line, feedback)
        finally:
            command.stop()
        if feedback.isCanceled():
            raise QgsProcessingException("Cancelled; run it again to go on from here")
        # Status 1 is that of failed tiles, but also of a crash, which leaves an earlier result.
        if command.status not in (0, 1) or (command.status and _stamp(counts) == before):
            raise QgsProcessingException(self._with_layer_names(command.failure))

    def _show(self, line: Line, feedback: QgsProcessingFeedback) -> None:
        text = self._with_layer_names(line.text)
        if line.level == "progress":
            percent, _, step = text.partition("% ")
            feedback.setProgress(int(percent))
            if step != self._step:
                feedback.setProgressText(step)
                self._step = step
        elif line.level == "error":
            feedback.reportError(text)
        elif line.level == "warning":
            feedback.pushWarning(text)
        else:
            feedback.pushInfo(text)

    def _with_layer_names(self, text: str) -> str:
        for path, name in self._layer_names.items():
            text = text.replace(path, name)
        return text

    def _outputs(self, feedback: QgsProcessingFeedback) -> Parameters:
        folder, counts = self._folder, results.read_counts(self._folder)
        if not counts.by_label:
            raise QgsProcessingException(
                f"{counts.image}: none of it was searched, so there is no count; the log says why"
            )
        found = ", ".join(f"{count} {label}" for label, count in counts.by_label.items())
        if counts.status == "ok":
            feedback.pushInfo(f"Found {found}")
        else:
            feedback.pushWarning(f"Partial: {found} so far. The coverage layer shows the gaps")
        if folder.is_relative_to(Path(QgsProcessingUtils.tempFolder()).resolve()):
            feedback.pushWarning("The result is temporary; to keep one, choose a result folder")
        has_zones = (folder / "zones.csv").exists()
        return {
            "OUTPUT": str(folder),
            "OBJECTS": results.uri_of(folder, "objects"),
            "ZONE_COUNTS": results.uri_of(folder, "zones") if has_zones else None,
            "COUNT": sum(counts.by_label.values()) if counts.status == "ok" else None,
            "STATUS": counts.status,
            "REPORT": str(folder / "report.html"),
        }


def _stamp(path: Path) -> int | None:
    return path.stat().st_mtime_ns if path.exists() else None


class _CountsInLegend(QgsProcessingLayerPostProcessorInterface):
    _alive: list[_CountsInLegend] = []  # noqa: RUF012
    """QGIS keeps only the C++ half of one, which does nothing."""

    @classmethod
    def create(cls) -> _CountsInLegend:
        cls._alive.append(cls())
        return cls._alive[-1]

    def postProcessLayer(
        self, layer: QgsMapLayer, context: QgsProcessingContext, _: QgsProcessingFeedback
    ) -> None:
        results.show_counts_in_legend(layer, context.project())
