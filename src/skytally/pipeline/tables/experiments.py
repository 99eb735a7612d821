"""A table's runs as DVC experiments: their names, their queue and their scores.

A name ends in two hashes. The first is of the settings, and the second of the data, the code and
the servers. So a run is found again by its name, and is made anew when any of those changes.
"""

import json
import logging
import os
import subprocess
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import redirect_stdout
from functools import cache, cached_property
from pathlib import Path
from typing import Any

from dvc.repo import Repo
from hydra.core.override_parser.types import Quote, QuotedString

from skytally.cache import code_digest, digest
from skytally.core.errors import InputError
from skytally.core.files import read_yaml
from skytally.core.storage import storage_errors
from skytally.datasets.data_folder import PARTS
from skytally.evaluation.comparison import RECORD_FILE
from skytally.models.availability import why_no_chat
from skytally.models.backends import Backends
from skytally.models.plugins import FOLDER as PLUGINS
from skytally.params import QA_SECTIONS
from skytally.pipeline import layout
from skytally.pipeline.jobs import is_served
from skytally.pipeline.provenance import flattened
from skytally.pipeline.qa_stages import SCORES
from skytally.pipeline.tables.catalog import Run
from skytally.pipeline.tables.needs import lack_of_data
from skytally.qa.answer import chat_model_of
from skytally.qa.folder import dataset_file
from skytally.qa.score.report import RECORD

logger = logging.getLogger(__name__)


class Experiments:
    """Those of the project in the current folder."""

    def __init__(self) -> None:
        if not (Path("dvc.yaml").is_file() and Path(".dvc").is_dir() and Path(".git").exists()):
            raise InputError(f"{Path.cwd()}: is not a git and DVC project; run `skytally init .`")
        self._digest = cache(layout.content_digest)

    def name_of(self, run: Run) -> str:
        """For data that is not here now, that is the latest run with these settings, if any."""
        settings = run.params.model_dump(
            mode="json", exclude={"dataset"} if run.is_qa else {"dataset", *QA_SECTIONS}
        )
        start = f"{run.words}-{digest(settings)[:6]}"
        if lack_of_data(run):
            return next((name for name in self._finished if name.startswith(start)), start)
        if run.is_qa:
            inputs = [dataset_file(Path(run.params.qa.path or "")).parent]
        else:
            inputs = [
                *(layout.data_folder(run.params) / part for part in PARTS),
                *map(Path, run.params.baseline.files),
            ]
        inputs += PLUGINS.rglob("*.py")
        rest = [*map(self._digest, sorted(inputs))], code_digest("skytally"), _servers(run)
        return f"{start}{digest(rest)[:6]}"

    def is_finished(self, run: Run) -> bool:
        return self.name_of(run) in self._finished

    def scores_of(self, run: Run) -> dict[str, Any] | None:
        """Return the run's `evaluation.json` or `scores.json`, if it has finished."""
        if (commit := self._finished.get(name := self.name_of(run))) is None:
            return None
        path = SCORES / RECORD if run.is_qa else layout.METRICS.with_name(RECORD_FILE)
        remedy = f"run `dvc exp pull`, or `dvc exp remove {name}` to make it again"
        with storage_errors(name, "its scores can't be read", remedy), Repo(rev=commit) as repo:
            if not repo.dvcfs.exists(f"/{path}"):  # nothing that it was asked for has labels
                return {}
            return dict(json.loads(repo.dvcfs.cat_file(f"/{path}")))

    def make(self, runs: Sequence[Run]) -> None:
        """Queue those that are not in the queue yet, and wait for all."""
        wanted = {self.name_of(run): run for run in runs}
        remedy = "correct that, and run the same command again"
        # DVC's own lines would mix with the table.
        with (
            storage_errors("DVC", "can't run the experiments", remedy),
            redirect_stdout(sys.stderr),
            Repo() as repo,
        ):
            queue = repo.experiments.celery_queue
            waiting = {entry.name for entry in queue.iter_queued()}
            if others := sorted(map(str, waiting - wanted.keys())):
                raise InputError(
                    f"DVC's queue has other experiments, such as {others[0]}, which would run "
                    "too; start them with `dvc queue start`, or `dvc queue remove --queued`"
                )
            waiting |= {entry.name for entry in queue.iter_active()}
            if failed := wanted.keys() & {done.entry.name for done in queue.iter_failed()}:
                queue.remove(sorted(failed))
            # An experiment runs in a copy, which has neither untracked files nor `.venv`.
            if plugins := sorted(map(str, PLUGINS.rglob("*.py"))):
                repo.scm.add(plugins)
            os.environ["PATH"] += os.pathsep + str(Path(sys.executable).parent)
            for name in (name for name in wanted if name not in waiting):
                target = "qa-track" if wanted[name].is_qa else "track"
                # Forced, as DVC can't see a change of server. The item cache spares the work.
                changes = list(_overrides(wanted[name].params.model_dump(mode="json")))
                repo.experiments.run([target], changes, queue=True, name=name, force=True)
            logger.info("Runs go on if this is interrupted; `dvc queue stop --kill` ends them.")
            repo.experiments.run(run_all=True)
        del self._finished

    @cached_property
    def _finished(self) -> dict[str, str]:
        """Each experiment's commit by its name, the latest first, whichever commit it began at."""
        command = ["git", "for-each-ref", "--sort=-committerdate", "refs/exps"]
        lines = subprocess.run(command, capture_output=True, text=True, check=True).stdout
        found: dict[str, str] = {}
        for commit, _, ref in map(str.split, lines.splitlines()):
            found.setdefault(ref.rpartition("/")[2], commit)
        return found


def _servers(run: Run) -> list[str]:
    """Return the fingerprints of the run's served models, which hold their addresses."""
    params = run.params
    names = [f"openai:{params.count.model}"] * (params.count.counter == "openai")
    if run.is_qa:
        names += filter(None, (chat_model_of(name, params) for name in params.answer.candidates))
        names += [params.judge.model] * (params.judge.kind == "llm")
    served = [name for name in names if is_served(name) and not why_no_chat(name)]
    return [Backends(params).chat(name).fingerprint for name in served]


def _overrides(settings: Mapping[str, Any]) -> Iterator[str]:
    """Yield what differs from `params.yaml`, in the grammar of `dvc exp run -S`."""
    written = dict(flattened(read_yaml(layout.PARAMS) or {}))
    wanted = dict(flattened(settings))
    for key, value in wanted.items():
        if key not in written or written[key] != value:
            yield f"{layout.PARAMS}:++{key}={_as_hydra(value)}"


def _as_hydra(value: object) -> str:
    if isinstance(value, list):
        return f"[{','.join(map(_as_hydra, value))}]"
    if isinstance(value, str):
        return QuotedString(value, Quote.single).with_quotes()
    return json.dumps(value)
