"""Every command that writes, against a folder of foreign and edited files."""

import json
import os
import shutil
from pathlib import Path

import pytest

from skytally.cli.main import main
from tests.labelled import SIZE, data_set, results, saved, slot
from tests.masked import photo
from tests.pipeline.team import files_in
from tests.rasters import UTM, painted, write_scene

ANSWER = {"question_type": "count", "question": "How many?", "answer": "3", "model_answer": "3"}
COMMANDS = {
    "detect": "detect in/a.tif --classes red --format yolo,classes --out out",
    "export": "export in/result --format coco --out out",
    "propose": "propose in/a.tif --out out/masks.json",
    "params": "params --out out/params.yaml",
    "evaluate": "evaluate --truth in/set/labels.json --predictions in/found.json --out out",
    "data import": "data import in/set --replace --to out --docs docs",
    "data check": "data check in/data --docs out",
    "qa generate": "qa generate in/set --format coco --out out",
    "qa check": "qa check in/qa.jsonl --no-images --docs out",
    "qa stats": "qa stats in/qa.jsonl --out out",
    "qa export": "qa export in/qa.jsonl --out out",
    "qa answer": "qa answer in/qa.jsonl --model skytally --out out/answers.jsonl",
    "qa judge": "qa judge in/answers.jsonl --judge rules --out out/verdicts.jsonl",
    "qa score": "qa score in/verdicts.jsonl --no-mlflow --out out",
}


@pytest.fixture(autouse=True)
def inputs(models, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("skytally.models.backends.Backends", lambda params: models)
    photo(Path("in/set/a.png"), SIZE[::-1])
    shutil.copytree("in/set", "in/data/images")
    saved(Path("in/set/labels.json"), data_set({"a.png": [("red", slot(0)), ("red", slot(1))]}))
    saved(Path("in/found.json"), results([[("red", slot(0))]]))
    write_scene(Path("in/a.tif"), painted((200, 100), [("red", 20, 30, 20, 10)]), **UTM)
    pair = {"question_id": "1", "question_type": "count", "answer": "There are 2 cars."}
    pairs = [pair | {"question": "How many cars are there in the image?"}]
    saved(Path("in/qa.jsonl"), {"id": "a", "image": "set/a.png", "vqa_pairs": pairs})
    saved(Path("in/answers.jsonl"), ANSWER)
    verdict = {"id": "a", "model": "m", "verdict": "correct", "judge": "rules"}
    saved(Path("in/verdicts.jsonl"), ANSWER | verdict)


@pytest.mark.parametrize("name", COMMANDS)
def test_only_a_commands_own_unchanged_output_is_replaced(name, models, capsys):
    command, out = COMMANDS[name].split(), Path("out")
    if name == "export":
        assert main(["detect", "in/a.tif", "--classes", "red", "--out", "in/result"]) == 0
    out.mkdir()
    (out / "notes.txt").write_text("mine")
    assert main(command) == main(command) == 0
    written = [out / file for file in files_in(out) if ".skytally" not in file]
    written.remove(out / "notes.txt")
    assert written
    assert (out / "finder.npz" in written) == (name in ("detect", "export"))

    def model_calls():
        return models.proposer.calls + models.segmenter.calls

    def is_refused_for(path):
        before = files_in(out)
        shutil.rmtree("cache", ignore_errors=True)
        calls, _ = model_calls(), capsys.readouterr()
        assert main(command) == 2
        [line] = capsys.readouterr().err.splitlines()
        assert (files_in(out), model_calls()) == (before, calls)
        return f"{path}: " in line and "--overwrite" in line

    for path in written:
        original, times = path.read_bytes(), path.stat()
        path.write_bytes(bytes([original[0] ^ 1]) + original[1:] if original else b"0")
        os.utime(path, ns=(times.st_atime_ns, times.st_mtime_ns))
        assert is_refused_for(path)
        path.write_bytes(original)

    # The same names, with nothing to say that SkyTally wrote them.
    shutil.rmtree(out)
    for path in written:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("mine")
        assert is_refused_for(path)
        path.unlink()

    for path in (*written, out / "notes.txt"):
        path.write_text("mine")
    assert main([*command, "--overwrite"]) == 0
    assert [file for file, data in files_in(out).items() if data == b"mine"] == ["notes.txt"]


def test_an_image_added_to_imported_data_stops_the_next_import(capsys):
    command = COMMANDS["data import"].split()
    assert main(command) == 0
    photo(added := Path("out/images/mine.png"))
    assert main(command) == 2
    assert f"{added}: " in capsys.readouterr().err
    assert added.exists()


def test_one_commands_file_is_not_anothers_to_replace(capsys):
    assert main(COMMANDS["qa answer"].split()) == 0
    before = files_in(Path("out"))
    assert main(["qa", "judge", "in/answers.jsonl", "--out", "out/answers.jsonl"]) == 2
    assert "was written by `qa answer`, not by `qa judge`" in capsys.readouterr().err
    assert files_in(Path("out")) == before


def test_params_may_write_its_own_input():
    Path("params.yaml").write_text("match: {vote_threshold: 0.55}")
    assert main(["params", "--params", "params.yaml", "--photo", "--out", "./params.yaml"]) == 0
    assert {"vote_threshold: 0.55", "subject: photograph"} <= {
        line.strip() for line in Path("params.yaml").read_text().splitlines()
    }


def test_a_run_in_which_every_question_fails_keeps_the_earlier_answers(capsys):
    command = COMMANDS["qa answer"].split()
    assert main(command) == 0
    assert main([*command, "--images", "in/data"]) == 2
    assert "is left as it was" in capsys.readouterr().err
    assert json.loads(Path("out/answers.jsonl").read_text())["model_answer"]
