"""SkyTally in QGIS. It runs the `skytally` command, and imports nothing of that package."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from qgis.gui import QgisInterface


def classFactory(iface: QgisInterface) -> object:
    from .plugin import Plugin

    return Plugin(iface)
