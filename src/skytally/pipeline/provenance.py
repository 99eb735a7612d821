"""What made a run, as MLflow's parameters and tags."""

import json
import os
import re
import subprocess
from collections.abc import Collection, Iterator, Mapping
from importlib.metadata import version
from pathlib import Path
from typing import Any

from skytally.core.files import read_yaml
from skytally.integrations.tracking import EXPERIMENT_TAG
from skytally.params import Params
from skytally.qa.text import first_few

FLOW_TAGS = "SKYTALLY_FLOW_TAGS"
NAME_START = "SKYTALLY_RUN_NAME"
"""A flow's source and date."""

_EXPERIMENT = "DVC_EXP_NAME"
_MADE_UP_BY_DVC = re.compile(r"[a-z]{5}-[a-z]{4}")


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


def run_name(what: str, params: Params, sections: Collection[str], said: Collection[str]) -> str:
    """Name a run by what it is, and by the first settings that are not the defaults.

    `what` has `said` some of those. An experiment that the user has named keeps that name.
    """
    given = os.environ.get(_EXPERIMENT, "")
    if given and not _MADE_UP_BY_DVC.fullmatch(given):
        return given
    ours, usual = (
        as_settings(p.model_dump(mode="json", include={*sections})) for p in (params, Params())
    )
    what = f"{start}: {what}" if (start := os.environ.get(NAME_START)) else what
    changed = [f"{k}={ours[k][:30]}" for k in ours if ours[k] != usual.get(k) and k not in said]
    return what + (f" ({first_few(changed, 2)})" if changed else "") + (f" [{given}]" * bool(given))


def run_tags() -> dict[str, str]:
    """MLflow tags for the git commit, and for the experiment or flow that runs this stage."""
    experiment = {EXPERIMENT_TAG: os.environ[_EXPERIMENT]} if _EXPERIMENT in os.environ else {}
    of_the_flow = dict(json.loads(os.environ.get(FLOW_TAGS, "{}")))
    return {"skytally.version": version("skytally")} | _git_tags() | experiment | of_the_flow


def _git_tags() -> dict[str, str]:
    def git(*arguments: str) -> str:
        command = ["git", "-C", os.environ.get("SKYTALLY_PROJECT", "."), *arguments]
        return subprocess.run(command, capture_output=True, text=True).stdout.strip()

    commit = os.environ.get("DVC_EXP_BASELINE_REV") or git("rev-parse", "--verify", "-q", "HEAD")
    changed = git("status", "--porcelain", "--", "src", "plugins", "dvc.yaml")
    tags = {"mlflow.source.git.commit": commit, "code_changed": str(bool(changed)).lower()}
    return tags if commit else {}
