"""What made a run, as MLflow's parameters and tags."""

import json
import os
import subprocess
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from skytally.core.files import read_yaml

FLOW_TAGS = "SKYTALLY_FLOW_TAGS"


def as_settings(values: Mapping[str, Any]) -> dict[str, str]:
    return {
        key: value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
        for key, value in flattened(values)
    }


def flattened(values: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in values.items():
        if isinstance(value, Mapping):
            yield from flattened(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


def data_hash() -> str:
    """DVC's hash of `data/`, by which `dvc checkout` finds that version of it."""
    return str(read_yaml(Path("data.dvc"))["outs"][0]["md5"])


def run_tags() -> dict[str, str]:
    """MLflow tags for the git commit, and for the flow that runs this stage."""
    return _git_tags() | dict(json.loads(os.environ.get(FLOW_TAGS, "{}")))


def _git_tags() -> dict[str, str]:
    def git(*arguments: str) -> str:
        command = ["git", "-C", os.environ.get("SKYTALLY_PROJECT", "."), *arguments]
        return subprocess.run(command, capture_output=True, text=True).stdout.strip()

    commit = os.environ.get("DVC_EXP_BASELINE_REV") or git("rev-parse", "--verify", "-q", "HEAD")
    changed = git("status", "--porcelain", "--", "src", "dvc.yaml")
    tags = {"mlflow.source.git.commit": commit, "code_changed": str(bool(changed)).lower()}
    return tags if commit else {}
