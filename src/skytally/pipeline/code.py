"""How DVC sees the installed code: as a digest for each stage, of the files that it runs."""

from pathlib import Path

import skytally
from skytally.cache import digest
from skytally.core.errors import InputError
from skytally.core.files import read_packaged_yaml, replacing
from skytally.pipeline.layout import RESULTS

PACKAGE = Path(skytally.__file__).parent
REMOTE = "skytally-code"
"""By way of a remote, `dvc.yaml` and `dvc.lock` name the package without a machine's path."""
MARKER = "py.typed"
"""The remote is this file, and the stage depends on its parent. Were it the package's folder,
`dvc gc` could take `qa/` for a folder of hashes, and empty it."""


def code_of_stages() -> dict[str, list[Path]]:
    listed = read_packaged_yaml("pipeline/code.yaml")
    shared = listed.pop("all")
    return {stage: [PACKAGE / path for path in (*shared, *own)] for stage, own in listed.items()}


def write_digests() -> None:
    for stage, paths in code_of_stages().items():
        with replacing(_stored(stage)) as partial:
            partial.write_text(_digest(paths), encoding="ascii")


def check_digest(stage: str) -> None:
    """Refuse to make a result that DVC would note as that of other code."""
    stored = _stored(stage)
    if stored.exists() and stored.read_text(encoding="ascii") != _digest(code_of_stages()[stage]):
        raise InputError(
            f"{stored}: is of other code than {PACKAGE}; run `skytally init .` if SkyTally has "
            "moved, and then `dvc repro --force --single-item code`"
        )


def _stored(stage: str) -> Path:
    return RESULTS / "code" / f"{stage}.sha256"


def _digest(paths: list[Path]) -> str:
    files = (file for path in paths for file in (path.rglob("*.*") if path.is_dir() else [path]))
    texts = {
        file.relative_to(PACKAGE).as_posix(): file.read_text(encoding="utf-8")
        for file in files
        if "__pycache__" not in file.parts and not file.name.startswith(".")
    }
    return f"{digest(texts)}\n"
