"""Build the zip that QGIS installs: `python qgis_plugin/build.py [ZIP]`."""

import sys
import zipfile
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
PLUGIN = ROOT / "qgis_plugin" / "skytally_qgis"


def build(path: Path) -> None:
    files = [file for file in PLUGIN.iterdir() if file.suffix in (".py", ".svg", ".txt")]
    path.parent.mkdir(parents=True, exist_ok=True)
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, strict_timestamps=False) as archive:
        for file in (*sorted(files), ROOT / "LICENSE"):
            archive.write(file, f"{PLUGIN.name}/{file.name}")


if __name__ == "__main__":
    target = Path(sys.argv[1]) if sys.argv[1:] else ROOT / "dist" / f"{PLUGIN.name}.zip"
    build(target)
    print(f"Wrote {target}. In QGIS: Plugins > Manage and Install Plugins > Install from ZIP")
