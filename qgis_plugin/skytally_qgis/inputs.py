"""QGIS's layers as files and options that `skytally detect` understands."""

from __future__ import annotations

import json
import os
from collections.abc import Iterable
from pathlib import Path

from qgis.core import (
    QgsCoordinateReferenceSystem,
    QgsCoordinateTransformContext,
    QgsFeature,
    QgsFeatureRequest,
    QgsFields,
    QgsGeometry,
    QgsMultiBandColorRenderer,
    QgsProcessingException,
    QgsProcessingFeatureSource,
    QgsRasterLayer,
    QgsRectangle,
    QgsVectorFileWriter,
    QgsWkbTypes,
)


def raster_arguments(layer: QgsRasterLayer) -> list[str]:
    """The layer's file, with the CRS and the bands that QGIS shows it in."""
    name, path = layer.name(), layer.source()
    if layer.providerType() != "gdal" or not os.path.exists(path):
        raise QgsProcessingException(
            f"{name}: is not a raster file of its own; save the area that you need as a GeoTIFF, "
            "with Export > Save As, and choose that"
        )
    if layer.extent() == QgsRectangle(0, -layer.height(), layer.width(), 0):
        raise QgsProcessingException(f"{name}: has no position; place it with the Georeferencer")
    arguments, crs, stored = [os.path.abspath(path)], layer.crs(), layer.dataProvider().crs()
    if not crs.isValid():
        raise QgsProcessingException(f"{name}: has no CRS; set one in the layer's properties")
    if not stored.isValid():
        # JSON is YAML, which `--set` reads. Only EPSG's codes mean the same outside QGIS.
        text = crs.authid() if crs.authid().startswith("EPSG:") else crs.toWkt()
        arguments.append(f"--set=scene.crs={json.dumps(text)}")
    elif stored != crs:
        raise QgsProcessingException(
            f"{name}: has another CRS in QGIS than in its file ({stored.userFriendlyIdentifier()});"
            " set it back, or store the new one with Raster > Projections > Assign Projection"
        )
    if isinstance(renderer := layer.renderer(), QgsMultiBandColorRenderer):
        bands = renderer.redBand(), renderer.greenBand(), renderer.blueBand()
        if min(bands) > 0:
            arguments.append(f"--bands={','.join(map(str, bands))}")
    return arguments


def write_features(source: QgsProcessingFeatureSource, path: Path) -> None:
    """Write what QGIS shows of a layer: after its filter, selection and unsaved edits."""
    name = source.sourceName()
    if not source.sourceCrs().isValid():
        raise QgsProcessingException(f"{name}: has no CRS; set one in the layer's properties")
    # SkyTally repairs invalid polygons.
    unchecked = QgsProcessingFeatureSource.Flag.FlagSkipGeometryValidityChecks
    # A selection comes in no set order.
    features = sorted(source.getFeatures(QgsFeatureRequest(), unchecked), key=QgsFeature.id)
    if not features:
        raise QgsProcessingException(f"{name}: has no features to use; draw or select some")
    _write(features, source.fields(), source.sourceCrs(), path)


def write_polygon(polygon: QgsGeometry, crs: QgsCoordinateReferenceSystem, path: Path) -> None:
    feature = QgsFeature()
    feature.setGeometry(polygon)
    _write([feature], QgsFields(), crs, path)


def _write(
    features: Iterable[QgsFeature], fields: QgsFields, crs: QgsCoordinateReferenceSystem, path: Path
) -> None:
    options = QgsVectorFileWriter.SaveVectorOptions()
    options.driverName = "GPKG"
    # The usual names may be those of fields, and a merged layer's `fid` repeats.
    options.layerOptions = ["FID=skytally_fid", "GEOMETRY_NAME=skytally_geometry"]
    writer = QgsVectorFileWriter.create(
        str(path), fields, QgsWkbTypes.Type.Unknown, crs, QgsCoordinateTransformContext(), options
    )
    if writer.errorMessage() or not writer.addFeatures(features):
        raise QgsProcessingException(
            f"{path}: can't be written ({writer.errorMessage()}); "
            "make room, or save the layer as a GeoPackage and choose that"
        )
