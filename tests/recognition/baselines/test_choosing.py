import subprocess
import sys

import pytest

from skytally import InputError
from skytally.params.recognition import BaselineParams
from tests.recognition.baselines.running import WITH_MODEL, detect

RULE = {"classes": "red", "rules": "Only large ones."}


@pytest.mark.parametrize(
    ("method", "asked", "remedy"),
    [
        *[(m, RULE, "leave the rules out") for m in ("threshold", "detector", "results")],
        ("segmentation", RULE, "leave the rules out"),
        ("threshold", {"instruction": "fuel stores"}, "name the classes"),
        ("threshold", {"subclass": "musical instrument"}, "sports field.*list them as classes"),
        ("detector", {"everything": True}, "named-detector"),
        ("detector", {"subclass": "vehicle"}, "named-detector"),
        ("named-detector", {"classes": "red"}, "give counts, or set count.counter"),
        ("vlm-boxes", {"classes": "red"}, "set count.counter"),
        ("lae-label", {"everything": True}, "set count.counter"),
        ("segmentation", {"everything": True}, "set baseline.path"),
        ("results", {"everything": True}, "set baseline.path"),
    ],
)
def test_what_cannot_be_followed_is_refused_before_any_model_runs(
    models, images, method, asked, remedy
):
    with pytest.raises(InputError, match=f"the {method} baseline .*{remedy}"):
        detect(method, images, **asked)
    assert (models.proposer.calls, models.detector.asked, models.counter.requests) == (0, [], [])


@pytest.mark.parametrize("method", ["vlm-boxes", "lae-label"])
def test_a_prompt_for_counts_is_not_sent_for_boxes(models, images, tmp_path, method):
    (tmp_path / "prompt.md").write_text("Count the ships.")
    with pytest.raises(InputError, match="its own prompt"):
        detect(method, images, WITH_MODEL, prompt_file=tmp_path / "prompt.md")


@pytest.mark.parametrize(
    ("settings", "files"),
    [
        ({"path": "p"}, ()),
        ({"method": "detector", "path": "p"}, ()),
        ({"method": "results"}, ()),
        ({"method": "segmentation", "path": "p"}, ("p",)),
        ({"method": "results", "path": "p"}, ("p", "data/labels.json")),
        ({"method": "results", "path": "p", "ids": None}, ("p",)),
    ],
)
def test_the_files_are_those_that_the_method_reads(settings, files):
    assert BaselineParams(**settings).files == files


def test_choosing_a_baseline_imports_nothing_slow():
    code = "import sys, skytally.recognition.baselines; print(*sys.modules)"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert not {"torch", "transformers", "rasterio"} & set(done.stdout.split())
