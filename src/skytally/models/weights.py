"""Finding a model's files, in a folder or on the Hugging Face Hub, and naming their version."""

import hashlib
import pickle
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import huggingface_hub
from huggingface_hub.errors import EntryNotFoundError
from safetensors import SafetensorError

from skytally.cache import digest
from skytally.core.errors import ModelError

_HUB_FILE = "hf://"
_BAD_FILES = (SafetensorError, pickle.UnpicklingError, EOFError)


@dataclass(frozen=True)
class Weights:
    """A model in transformers' format. `commit` is `None` for a local folder."""

    location: str
    commit: str | None
    identity: str

    @classmethod
    def find(cls, name: str) -> Self:
        """`name` is a folder, `owner/model` or `owner/model@revision`.

        With no revision, a model that has been downloaded stays at that commit.
        """
        folder = Path(name).expanduser()
        with loading(name):
            if folder.is_dir():
                (folder / "config.json").stat()
                files = sorted(path for path in folder.iterdir() if path.is_file())
                return cls(str(folder), None, digest([_file_digest(path) for path in files]))
            repository, _, revision = name.partition("@")
            commit = _hub_file(repository, "config.json", revision or None).parent.name
        return cls(repository, commit, f"{repository}@{commit}")

    def has(self, name: str) -> bool:
        try:
            return self.file(name).is_file()
        except EntryNotFoundError:
            return False

    def file(self, name: str) -> Path:
        if self.commit is None:
            return Path(self.location) / name
        return _hub_file(self.location, name, self.commit)


@dataclass(frozen=True)
class Checkpoint:
    """Weights in a single file."""

    path: Path
    identity: str

    @classmethod
    def find(cls, name: str) -> Self:
        """`name` is a file, or `hf://owner/model/path/to/file`."""
        with loading(name):
            if name.startswith(_HUB_FILE):
                owner, model, file = name.removeprefix(_HUB_FILE).split("/", 2)
                path = _hub_file(f"{owner}/{model}", file, None)
                return cls(path, f"{name}@{path.parents[file.count('/')].name}")
            path = Path(name).expanduser()
            return cls(path, _file_digest(path))


@contextmanager
def loading(name: str) -> Iterator[None]:
    """Turn whatever a library raises while it finds or loads a model into one line."""
    try:
        yield
    except ImportError as error:
        raise ModelError(
            f"{name}: needs a package that is not installed ({_first_line(error)}); "
            "install the extra that docs/models.md names for this back end"
        ) from error
    except (OSError, ValueError, KeyError, RuntimeError, *_BAD_FILES) as error:
        raise ModelError(
            f"{name}: the model can't be loaded ({_first_line(error)}); "
            "check its name, its back end and the network, or give the path of a local copy"
        ) from error


def _first_line(error: Exception) -> str:
    return next(iter(str(error).strip().splitlines()), type(error).__name__)[:200]


def _hub_file(repository: str, name: str, revision: str | None) -> Path:
    cached = huggingface_hub.try_to_load_from_cache(repository, name, revision=revision)
    if isinstance(cached, str):
        return Path(cached)
    return Path(huggingface_hub.hf_hub_download(repository, name, revision=revision))


def _file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
