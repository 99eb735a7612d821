import json

import pytest

from skytally.core.errors import ImageError, InputError
from skytally.datasets.proposals import GivenProposals

# A 2 x 2 square in the middle of a 4 x 4 image, as format version 1 stores it.
MASK = {"size": [4, 4], "counts": "52203"}
ENTRY = {"bboxes": [[1, 1, 2, 2]], "scores": [0.9], "segmentations": [MASK]}


def read(tmp_path, size_wh=(4, 4), **changes):
    (tmp_path / "p.json").write_text(json.dumps({"a.png": ENTRY | changes}))
    return GivenProposals(tmp_path / "p.json", ["a.png"]).of("a.png", size_wh)


@pytest.mark.parametrize("counts", ["52203", [5, 2, 2, 2, 5]])
def test_both_forms_of_run_lengths_are_read(tmp_path, counts):
    proposals = read(tmp_path, segmentations=[MASK | {"counts": counts}])
    assert proposals.masks == (MASK,)
    assert proposals.mask(0)[1:3, 1:3].sum() == proposals.mask(0).sum() == 4


def test_an_image_may_have_no_proposals(tmp_path):
    assert len(read(tmp_path, bboxes=[], scores=[], segmentations=[])) == 0


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"size_wh": (8, 4)}, "a mask is 4x4, and the image 8x4"),
        ({"scores": []}, "differ in length"),
        ({"scores": [float("nan")]}, "finite"),
        ({"bboxes": [[3, 3, 4, 4]]}, "outside the image"),
        ({"segmentations": [MASK | {"counts": "52"}]}, "runs"),
        ({"segmentations": [MASK | {"counts": "99999"}]}, "damaged"),
        ({"segmentations": [MASK | {"counts": [5, 2]}]}, "runs"),
        ({"format_version": 2}, "format_version"),
    ],
)
def test_a_bad_entry_fails_its_image(tmp_path, changes, cause):
    with pytest.raises(ImageError, match=cause):
        read(tmp_path, **changes)


def test_another_kind_of_file_is_refused(tmp_path):
    (tmp_path / "p.json").write_text('{"images": []}')
    with pytest.raises(InputError, match="not a proposals file"):
        GivenProposals(tmp_path / "p.json", ["a.png"])


def test_the_published_proposals_are_read(test_data):
    given = GivenProposals(test_data / "dior-mini/proposals.json", ["09938.jpg"])
    assert len(given.of("09938.jpg", (800, 800))) == 128
