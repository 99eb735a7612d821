"""`skytally init`: a git and DVC project of the user's own, and how a flow finds it."""

import logging
import os
import shutil
import subprocess
from collections.abc import Sequence
from pathlib import Path

from dvc.config import Config

from skytally.core.errors import InputError
from skytally.core.files import prepare_folder, replacing
from skytally.core.storage import storage_errors
from skytally.params import load_params, save_params
from skytally.pipeline.code import MARKER, PACKAGE, REMOTE
from skytally.pipeline.layout import PARAMS

SKYTALLYS_FILES = ("dvc.yaml", "flows/pipelines.py", "prefect.toml")
"""An upgrade may change these. The others are the user's from the start."""
USERS_FILES = ("prefect.yaml", ".dvcignore", "plugins/README.md", "review/README.md")

_IGNORED = ("/data", "/results/", "/runs/", "/dvc_plots/", ".skytally/", ".venv/", "__pycache__/")
_NO_DATA_YET = "outs:\n- hash: md5\n  path: data\n"

logger = logging.getLogger(__name__)


def init(root: Path, overwrite: bool = False) -> bool:
    """Add what the folder lacks of a project, and return whether it was none before.

    With `overwrite`, SkyTally's own files are renewed, and new settings added to `params.yaml`.
    """
    if shutil.which("git") is None:
        raise InputError("git is not installed, and DVC's experiments need it; install it")
    is_new = not (root / "dvc.yaml").exists()
    if not (is_new or overwrite or b"skytally stage" in (root / "dvc.yaml").read_bytes()):
        raise InputError(f"{root / 'dvc.yaml'}: is another pipeline's; name a folder of its own")
    prepare_folder(root)
    with storage_errors(root, "can't be made a project", "choose another place"):
        for name in (*SKYTALLYS_FILES, *USERS_FILES):
            _copy(name, root, overwrite and name in SKYTALLYS_FILES)
        if not (settings := root / PARAMS).exists():
            save_params(load_params(), settings)
        elif overwrite:
            save_params(load_params(file=settings), settings)
        if not (root / "data.dvc").exists():
            (root / "data.dvc").write_text(_NO_DATA_YET, encoding="ascii")
        _add_lines(root / ".gitignore", _IGNORED)
        _set_up_git_and_dvc(root)
    return is_new


def _copy(name: str, root: Path, overwrite: bool) -> None:
    # A wheel has a copy of these files. In a checkout they are those of its root.
    packaged, target = PACKAGE / f"template/{name}.in", root / name
    content = (packaged if packaged.exists() else PACKAGE.parents[1] / name).read_bytes()
    if overwrite or not target.exists():
        with replacing(target) as partial:
            partial.write_bytes(content)
    elif name in SKYTALLYS_FILES and target.read_bytes() != content:
        logger.warning("%s: differs from this SkyTally's; --overwrite renews it", target)


def _add_lines(path: Path, wanted: Sequence[str]) -> None:
    lines = path.read_bytes().splitlines() if path.exists() else []
    if lacking := [line for line in map(str.encode, wanted) if line not in lines]:
        path.write_bytes(b"\n".join([*lines, *lacking, b""]))


def _set_up_git_and_dvc(root: Path) -> None:
    def git(*arguments: str) -> bool:
        return not subprocess.run(["git", *arguments], cwd=root, capture_output=True).returncode

    if not (root / ".git").exists() and not git("init"):
        raise InputError(f"{root}: `git init` failed; run it there to see why")
    if is_new := not (root / ".dvc").is_dir():
        prepare_folder(root / ".dvc")
        Config.init(str(root / ".dvc"))
        _add_lines(root / ".dvc/.gitignore", ("/config.local", "/tmp", "/cache"))
    config = Config(str(root / ".dvc"))
    with config.edit() as shared:
        if is_new:
            shared["core"] |= {"analytics": False, "check_update": False}
        # Without any, a fresh clone could not even pull.
        shared["remote"].setdefault(
            REMOTE, {"url": os.path.relpath(root / "src/skytally" / MARKER)}
        )
    with config.edit("local") as local:
        local["remote"][REMOTE] = {"url": str(PACKAGE / MARKER)}
    # An experiment starts from a commit.
    if not git("rev-parse", "--verify", "HEAD"):
        git("add", ".dvc", ".gitignore", "data.dvc", str(PARAMS), *SKYTALLYS_FILES, *USERS_FILES)
        if not git("commit", "--message", "Start a SkyTally project"):
            logger.warning("%s: nothing is committed; set git's user.name and user.email", root)


def find_project() -> Path:
    """`SKYTALLY_PROJECT`, or else the current folder or the checkout that is installed."""
    named = os.environ.get("SKYTALLY_PROJECT")
    places = [Path(named)] if named else [Path.cwd(), PACKAGE.parents[1]]
    for place in places:
        if (place / "dvc.yaml").is_file():
            return place.resolve()
    raise InputError(
        f"{places[0]}: has no dvc.yaml; make a project with `skytally init`, "
        "or name one in SKYTALLY_PROJECT"
    )
