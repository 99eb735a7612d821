import re
from pathlib import Path

import nbformat
from nbclient import NotebookClient

from tests.rasters import UTM, painted, write_scene

ROOT = Path(__file__).parents[1]
TREES = [("green", 40, 60, 20, 20), ("green", 120, 300, 30, 30), ("green", 300, 100, 20, 20)]
STAND_INS = f"""
import sys
sys.path.append({str(ROOT)!r})
import skytally.api
from tests.fakes import FakeModels
skytally.api.Backends = lambda params: FakeModels()
"""


def test_the_example_runs_in_a_kernel(tmp_path, monkeypatch):
    notebook = nbformat.read(ROOT / "examples/count.ipynb", 4)
    assert not any(cell.get("outputs") for cell in notebook.cells)
    assert '"OSBS_029.tif"' in (ROOT / "demo/fetch_images.py").read_text()
    for folder in ("examples", "demo/images"):
        (tmp_path / folder).mkdir(parents=True)
    write_scene(tmp_path / "demo/images/OSBS_029.tif", painted((400, 400), TREES), **UTM)
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path / "ipython"))
    monkeypatch.delenv("MPLBACKEND", raising=False)

    notebook.cells.insert(0, nbformat.v4.new_code_cell(STAND_INS))
    resources = {"metadata": {"path": tmp_path / "examples"}}
    NotebookClient(notebook, resources=resources, startup_timeout=300).execute()

    outputs = [output for cell in notebook.cells for output in cell.get("outputs", ())]
    result, counts, zones, trees, plot = (output.data for output in outputs if "data" in output)
    assert result["text/plain"] == "<Result: 3 'tree' in 1 image>"
    assert "data:image/jpeg" in result["text/html"]
    assert re.search(r"OSBS_029.tif +tree +3 +ok", counts["text/plain"])
    assert re.findall(r"(\w+) +tree +(\d)", zones["text/plain"]) == [("west", "2"), ("east", "1")]
    assert trees["text/plain"].count("tree") == 3
    assert "image/png" in plot
