"""Each model's scores as one MLflow run."""

import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from skytally.core.errors import InputError
from skytally.core.files import read_json
from skytally.integrations.outbox import Outbox, Run
from skytally.integrations.tracking import send_or_warn
from skytally.qa.score.result import FILES, RECORD, ModelScores, Scores, metrics_of

_LONGEST_NAME = 200  # MLflow's column holds 250 characters


def log_scores(
    out: Path,
    runs: Path,
    params: Mapping[str, str],
    tags: Mapping[str, str],
    artifacts: Sequence[Path] = (),
) -> None:
    """`out` is a folder that scoring wrote. Every run gets its files, and the `artifacts` files."""
    for name, model in _read_scores(out / RECORD).models.items():
        run = Run(
            name=f"qa: {name}"[:_LONGEST_NAME],
            params={**params, **_params(name, model)},
            metrics=metrics_of(model),
            tags={"task": "qa", **tags},
        )
        with Outbox(runs).adding(run) as folder:
            for file in (*(out / own for own in FILES), *artifacts):
                shutil.copyfile(file, folder / file.name)
    send_or_warn(runs)


def _read_scores(path: Path) -> Scores:
    try:
        return TypeAdapter(Scores).validate_python(read_json(path))
    except ValidationError as error:
        raise InputError(
            f"{path}: damaged, or from a later SkyTally; upgrade, or score again"
        ) from error


def _params(name: str, model: ModelScores) -> dict[str, str]:
    known = {
        "model": name,
        "judges": ", ".join(model.judges),
        "fingerprint": ", ".join(model.fingerprints),
        "questions.hash": model.questions_hash,
        "averaged": ", ".join(model.averaged),
    }
    return {key: value for key, value in known.items() if value}
