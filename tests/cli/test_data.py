import subprocess
import sys
from pathlib import Path

import pytest

from skytally.cli.main import main
from skytally.datasets.benchmark import load_benchmark
from tests.datasets.layouts import coco, plain, voc, write


@pytest.fixture(autouse=True)
def own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def data(*arguments):
    return main(["data", *map(str, arguments)])


def test_import_then_check_then_break_it(capsys):
    write(Path("mine"), {"a.png": None, "coco.json": coco()})
    assert data("import", "mine", "--classes", "Ships; pier") == 0
    assert load_benchmark(Path("data/benchmark.yaml")).classes == ("Ships", "pier")
    assert data("check") == 0
    summary = "images 1, labelled 1, objects 1, classes 2"
    assert capsys.readouterr() == (
        f"Imported into data: {summary}.\n"
        f"data passes: {summary}. See results/data-docs/index.html\n",
        "",
    )
    Path("data/images/new.jpg").write_text("no image")
    assert data("check", "--docs", "report") == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert line.startswith("skytally: error: data/images: new.jpg ")
    assert line.endswith("see report/index.html")


def test_labels_that_fail_the_gate_are_not_imported(capsys):
    write(Path("mine"), {"a.png": None, "a.xml": voc(plain("ship", 12, 3, 2, 8))})
    assert data("import", "mine") == 2
    assert "mine: annotation 1 in a.png has a box with no area" in capsys.readouterr().err
    assert sorted(path.name for path in Path().iterdir()) == ["mine", "results"]


def test_list_credits_each_benchmark_and_says_where_it_is(capsys):
    assert data("list") == 0
    out = capsys.readouterr().out
    assert out.count("Credit:") == out.count("Get it:  https://") == 4


def test_without_great_expectations_there_is_one_line():
    code = (
        "import sys; sys.modules['great_expectations'] = None; "
        "from skytally.cli.main import main; sys.exit(main(['data', 'check']))"
    )
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    (line,) = done.stderr.splitlines()
    assert done.returncode == 2
    assert "skytally[pipeline]" in line


@pytest.mark.parametrize(
    ("source", "options", "images", "objects", "classes"),
    [
        ("nwpu", ["--benchmark", "nwpu", "--labels", "{}/nwpu30.json"], 30, 276, 10),
        ("nwpu", ["--benchmark", "nwpu", "--labels", "{}/annotations.json"], 325, 1990, 10),
        ("dior-mini", ["--benchmark", "dior"], 4, 34, 20),
        ("labels/dior", ["--benchmark", "dior"], 1, 1, 20),
        ("labels/dota", [], 2, 600, 4),
    ],
)
def test_the_real_samples_pass(test_data, capsys, source, options, images, objects, classes):
    folder = test_data / source
    assert data("import", folder, *(option.format(folder) for option in options)) == 0
    out, err = capsys.readouterr()
    assert f"images {images}, labelled {images}, objects {objects}, classes {classes}." in out
    assert err == ""
