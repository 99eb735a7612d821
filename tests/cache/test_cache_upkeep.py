import os
import time

import pytest

from skytally.cache import ItemCache, digest, json_kind
from skytally.cli.main import main

MASKS, REPLIES = json_kind("masks", str), json_kind("replies", str)


@pytest.fixture
def left(tmp_path):
    """Four entries of 1 kB, named for their kind and age in days, and a file of the user's."""
    cache = ItemCache()
    entries = {"m1": (MASKS, 1), "m5": (MASKS, 5), "m9": (MASKS, 9), "r9": (REPLIES, 9)}
    paths = {}
    for name, (kind, days) in entries.items():
        cache.store(kind, digest(name), "x" * 998)
        paths[name] = f"{cache.root}/{kind.entry(digest(name))}"
        os.utime(paths[name], (time.time() - days * 86400,) * 2)
    paths["mine"] = tmp_path / "cache/v1/masks/notes.txt"
    paths["mine"].write_text("mine")
    return lambda: " ".join(name for name, path in paths.items() if os.path.exists(path))


def test_the_size_is_shown_by_kind(left, capsys):
    assert main(["cache"]) == 0
    assert [line.split() for line in capsys.readouterr().out.splitlines()[2:]] == [
        ["masks", "3", "3.0", "KB"],
        ["replies", "1", "1.0", "KB"],
        ["total", "4", "4.0", "KB"],
    ]


@pytest.mark.parametrize(
    ("options", "kept"),
    [
        ("--older-than 3", "m1 r9 mine"),
        ("--max-size 3kb", "m1 m5 r9 mine"),
        ("--max-size 0", "r9 mine"),
        ("--older-than 0 --kind Replies", "m1 m5 m9 mine"),
        ("--max-size 0 --dry-run", "m1 m5 m9 r9 mine"),
    ],
)
def test_the_oldest_go_first_and_paid_replies_only_by_name(left, options, kept):
    assert main(["cache", "prune", *options.split()]) == 0
    assert left() == kept


def test_pruning_needs_a_bound(left, capsys):
    assert main(["cache", "prune"]) == 2
    assert "--older-than" in capsys.readouterr().err
    assert left() == "m1 m5 m9 r9 mine"
