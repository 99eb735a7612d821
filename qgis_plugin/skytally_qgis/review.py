"""The toolbar button that serves a result's review page for as long as it is pressed."""

from __future__ import annotations

import html
import re
from pathlib import Path
from typing import TYPE_CHECKING

from qgis.core import Qgis, QgsMessageLog, QgsProcessingException, QgsProject
from qgis.PyQt import sip
from qgis.PyQt.QtCore import QTimer, QUrl
from qgis.PyQt.QtGui import QDesktopServices, QIcon
from qgis.PyQt.QtWidgets import QAction, QPushButton

from .command import Command, find_program
from .results import ClosedLayers, folder_of, lacks_marks

if TYPE_CHECKING:
    from qgis.gui import QgisInterface, QgsMessageBarItem

    from .plugin import Provider

_ADDRESS = re.compile(r"Open (http://127\.0\.0\.1:\d+/)")
_POLL_MILLISECONDS = 200
_BEHIND = "your last marks are stored, but not yet in the layers; review again, and press Export"


class ReviewButton(QAction):
    def __init__(self, iface: QgisInterface, provider: Provider) -> None:
        icon = QIcon(str(Path(__file__).with_name("review.svg")))
        super().__init__(icon, "Review result", iface.mainWindow())
        self._iface, self._provider = iface, provider
        self._command: Command | None = None
        self._notice: QgsMessageBarItem | None = None
        self._timer = QTimer(self)
        self._timer.timeout.connect(self._follow)
        self.setCheckable(True)
        self.setToolTip("Review result: correct and audit the selected SkyTally layer, or the last")
        self.triggered.connect(lambda pressed: self._start() if pressed else self.finish())

    def finish(self, reopen: bool = True) -> None:
        """Stop the server, which brings the files up to date, and load them again."""
        if (command := self._command) is None:
            return
        self._timer.stop()
        has_failed = command.status is not None
        command.stop()
        errors = [line.text for line in command.lines() if line.level == "error"]
        folder = self._provider.in_review
        is_behind = command.status != 0 and folder and lacks_marks(folder)
        self._command = self._provider.in_review = None
        self.setChecked(False)
        self._remove_notice()
        if has_failed or errors:
            self._say(errors[-1] if errors else command.failure, Qgis.MessageLevel.Critical)
        elif is_behind:
            self._say(_BEHIND, Qgis.MessageLevel.Warning)
        if reopen:
            self._closed.reopen.emit()

    def _start(self) -> None:
        folder = folder_of(self._iface.activeLayer()) or self._provider.last_result
        try:
            if folder is None:
                raise QgsProcessingException(
                    "there is no result to review; select one's layer, or run Count objects"
                )
            program = find_program()
            self._closed = ClosedLayers(folder, QgsProject.instance())
            try:
                self._command = Command(program, ["review", str(folder), "--port=0"])
            finally:
                if self._command is None:
                    self._closed.reopen.emit()
        except QgsProcessingException as error:
            self.setChecked(False)
            self._say(str(error), Qgis.MessageLevel.Warning)
            return
        self._provider.in_review = self._provider.last_result = folder
        self._notify("Starting the review page")
        self._timer.start(_POLL_MILLISECONDS)

    def _follow(self) -> None:
        assert self._command
        for line in self._command.lines():
            if address := _ADDRESS.match(line.text):
                link = f'<a href="{address[1]}">{address[1]}</a>'
                self._notify(f"Reviewing at {link}. The layers come back when you finish")
                QDesktopServices.openUrl(QUrl(address[1]))
            elif line.level == "warning":
                self._say(line.text, Qgis.MessageLevel.Warning)
            elif line.level != "progress":
                QgsMessageLog.logMessage(line.text, "SkyTally", Qgis.MessageLevel.Info)
        if self._command.status is not None:
            self.finish()

    def _notify(self, markup: str) -> None:
        self._remove_notice()
        bar, button = self._iface.messageBar(), QPushButton("Finish review")
        button.clicked.connect(lambda: self.finish())
        self._notice = bar.createMessage("SkyTally", markup)
        self._notice.layout().addWidget(button)
        bar.pushWidget(self._notice, Qgis.MessageLevel.Info, 0)

    def _remove_notice(self) -> None:
        if self._notice is not None and not sip.isdeleted(self._notice):
            self._iface.messageBar().popWidget(self._notice)
        self._notice = None

    def _say(self, text: str, level: Qgis.MessageLevel) -> None:
        self._iface.messageBar().pushMessage("SkyTally", html.escape(text), level, 0)
