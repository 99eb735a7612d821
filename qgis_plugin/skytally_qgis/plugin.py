"""What QGIS loads: the Processing provider with its setting, and two buttons."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

import processing
from processing.core.ProcessingConfig import ProcessingConfig, Setting
from qgis.core import QgsApplication, QgsProcessingProvider, QgsProject, QgsRasterLayer
from qgis.PyQt.QtGui import QIcon
from qgis.PyQt.QtWidgets import QAction

from .algorithm import CountObjects
from .command import SETTING
from .review import ReviewButton

if TYPE_CHECKING:
    from qgis.gui import QgisInterface

_NAME = "SkyTally"


class Provider(QgsProcessingProvider):
    last_result: Path | None = None
    in_review: Path | None = None

    def id(self) -> str:
        return "skytally"

    def name(self) -> str:
        return _NAME

    def icon(self) -> QIcon:
        return QIcon(str(Path(__file__).with_name("icon.svg")))

    def load(self) -> bool:
        ProcessingConfig.settingIcons[_NAME] = self.icon()
        title = "The skytally command (empty: look on PATH)"
        ProcessingConfig.addSetting(Setting(_NAME, SETTING, title, "", valuetype=Setting.FILE))
        ProcessingConfig.readSettings()
        self.refreshAlgorithms()
        return True

    def unload(self) -> None:
        ProcessingConfig.removeSetting(SETTING)

    def loadAlgorithms(self) -> None:
        self.addAlgorithm(CountObjects())


class Plugin:
    def __init__(self, iface: QgisInterface) -> None:
        """`qgis_process` gives no interface, and calls only `initProcessing` and `unload`."""
        self._iface = iface
        self._provider: Provider | None = None
        self._actions: list[QAction] = []

    def initProcessing(self) -> None:
        if self._provider is None:
            self._provider = Provider()
            QgsApplication.processingRegistry().addProvider(self._provider)

    def initGui(self) -> None:
        self.initProcessing()
        assert self._provider
        count = QAction(self._provider.icon(), "Count objects…", self._iface.mainWindow())
        count.triggered.connect(lambda: self._open_dialog())
        self._review = ReviewButton(self._iface, self._provider)
        self._actions = [count, self._review]
        for action in self._actions:
            self._iface.addToolBarIcon(action)
            self._iface.addPluginToRasterMenu(_NAME, action)
        QgsProject.instance().cleared.connect(self._end_review)

    def unload(self) -> None:
        if self._actions:
            QgsProject.instance().cleared.disconnect(self._end_review)
            self._review.finish()
        for action in self._actions:
            self._iface.removeToolBarIcon(action)
            self._iface.removePluginRasterMenu(_NAME, action)
            action.deleteLater()
        QgsApplication.processingRegistry().removeProvider(self._provider)

    def _open_dialog(self) -> None:
        active, layers = self._iface.activeLayer(), QgsProject.instance().mapLayers().values()
        rasters = [layer for layer in (active, *layers) if isinstance(layer, QgsRasterLayer)]
        files = [layer for layer in rasters if layer.providerType() == "gdal"]
        given = {"INPUT": files[0]} if files else {}
        # Not modal, so that the map can be used during a long run, and to draw an extent.
        self._dialog = processing.createAlgorithmDialog("skytally:detect", given)
        self._dialog.show()

    def _end_review(self) -> None:
        """Its layers belong to the project that has just closed."""
        self._review.finish(reopen=False)
