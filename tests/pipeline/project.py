"""A small project in the world of coloured squares."""

import json
import shutil
from pathlib import Path

from PIL import Image

from skytally.params import load_params, save_params
from tests.fakes import scene

ROOT = Path(__file__).parents[2]
SCENES = {"a.png": ("red", "blue", "red"), "b.png": ("green", "blue")}
BENCHMARK = """\
name: squares
classes: [car, ship, tree]
spellings: {car: [motorcar]}
parents: {means of transport: [car, ship]}
rules: {all: [Half a square is no square.]}
"""


def fill_project(root):
    (root / "data/images").mkdir(parents=True)
    for name in ("params.yaml", "dvc.yaml", "data.dvc", ".gitignore", ".dvcignore"):
        shutil.copy(ROOT / name, root)
    shutil.copytree(ROOT / "review", root / "review", ignore=shutil.ignore_patterns("*.jsonl"))
    shutil.copytree(ROOT / "plugins", root / "plugins", ignore=shutil.ignore_patterns("*.py"))
    labels = {
        "images": [],
        "annotations": [],
        "categories": [{"id": i, "name": n} for i, n in enumerate(["motorcar", "ship", "tree"])],
    }
    for image, (name, colours) in enumerate(SCENES.items()):
        Image.fromarray(scene(*colours)).save(root / "data/images" / name)
        labels["images"].append({"id": image, "file_name": name, "width": 180, "height": 70})
        for place, colour in enumerate(colours):
            labels["annotations"].append(
                {
                    "id": len(labels["annotations"]),
                    "image_id": image,
                    "category_id": ["red", "blue", "green"].index(colour),
                    "bbox": [35 + 20 * place, 30, 10, 10],
                }
            )
    (root / "data/labels.json").write_text(json.dumps(labels))
    (root / "data/benchmark.yaml").write_text(BENCHMARK)


def edit_annotation(root, index, **changes):
    labels = load(root / "data/labels.json")
    labels["annotations"][index] |= changes
    (root / "data/labels.json").write_text(json.dumps(labels))


def set_params(root, overrides):
    file = root / "params.yaml"
    save_params(load_params(file=file, overrides=overrides), file)


def load(path):
    return json.loads(Path(path).read_bytes())
