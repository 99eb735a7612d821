"""A model's weights: finding them in a folder or on the Hugging Face Hub, and loading them once."""

import gc
import os
import pickle
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any, Self, TypeVar, cast

import huggingface_hub
import torch
from huggingface_hub.errors import EntryNotFoundError
from safetensors import SafetensorError

from skytally.cache import digest
from skytally.core.errors import ModelError, is_out_of_memory
from skytally.core.extras import remedy_for
from skytally.core.writing import sha256_of

PINNED_REVISIONS = {
    "facebook/bart-large-mnli": "d7645e127eaf1aefc7862fd59a17a5aa8558b8ce",
    "facebook/dinov2-small": "ed25f3a31f01632728cabb09d1542f84ab7b0056",
    "facebook/sam2.1-hiera-large": "665f8e2ad61cf5f53d65644ff27c8ee525124610",
    "facebook/sam2.1-hiera-tiny": "de431c4043854a71d8101e17995dfe596bf101a5",
    "google/siglip2-base-patch16-224": "75de2d55ec2d0b4efc50b3e9ad70dba96a7b2fa2",
    "HuggingFaceTB/SmolVLM-256M-Instruct": "d039ab0d4b9311b617e8ffec1d06c8464364aeb3",
}
"""The commit that a default model's name means when it has no `@revision`."""

HUB_FILE = "hf://"
_OPT_IN = "SKYTALLY_TRUST_REMOTE_CODE"
_LARGE_FILE_BYTES = 1 << 20
_BAD_FILES = (SafetensorError, pickle.UnpicklingError, EOFError)

_LOADED: dict[str, tuple[object, object]] = {}
_LOADED_LOCK = threading.RLock()

T = TypeVar("T")


@dataclass(frozen=True)
class Weights:
    """A model in transformers' format. `commit` is `None` for a local folder."""

    location: str
    commit: str | None
    identity: str

    @classmethod
    def find(cls, name: str) -> Self:
        """`name` is a folder, `owner/model` or `owner/model@revision`.

        With no revision, it means the pinned commit, or else the one downloaded before.
        """
        folder = Path(name).expanduser()
        with loading(name):
            if folder.is_dir():
                (folder / "config.json").stat()
                files = sorted(path for path in folder.iterdir() if path.is_file())
                return cls(str(folder), None, digest([_file_digest(path) for path in files]))
            repository, _, revision = name.partition("@")
            revision = revision or PINNED_REVISIONS.get(repository, "main")
            commit = _hub_file(repository, "config.json", revision).parent.name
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
            if name.startswith(HUB_FILE):
                owner, model, file = name.removeprefix(HUB_FILE).split("/", 2)
                path = _hub_file(f"{owner}/{model}", file, "main")
                return cls(path, f"{name}@{path.parents[file.count('/')].name}")
            path = Path(name).expanduser()
            return cls(path, _file_digest(path))


def load_once(role: str, key: object, load: Callable[[], T]) -> T:
    """Return what `load` returned before in this process, if the role's key is still the same.

    Only the latest model of each role is kept, which bounds the memory.
    """
    key = key, _trusts_remote_code()  # one run's consent is not the next one's
    with _LOADED_LOCK:
        if role in _LOADED and _LOADED[role][0] != key:
            del _LOADED[role]
            gc.collect()  # a cycle of references may hold it, and two large models may not fit
        if role not in _LOADED:
            _LOADED[role] = key, load()
        return cast(T, _LOADED[role][1])


@contextmanager
def loading(name: str) -> Iterator[None]:
    """Turn whatever a library raises while it finds or loads a model into one line."""
    try:
        yield
    except ImportError as error:
        # transformers names what it lacks only in its message.
        lacked = "torchvision" if "torchvision" in str(error).lower() else error.name
        remedy = remedy_for(lacked) or f"a package is not installed ({_first_line(error)}); add it"
        raise ModelError(f"{name}: {remedy}") from error
    except (OSError, ValueError, KeyError, RuntimeError, MemoryError, *_BAD_FILES) as error:
        if is_out_of_memory(error):
            raise ModelError(
                f"{name}: ran out of memory while it loaded; free some, or choose a smaller model"
            ) from error
        raise ModelError(
            f"{name}: the model can't be loaded ({_first_line(error)}); "
            "check its name, its back end and the network, or give the path of a local copy"
        ) from error


def _first_line(error: Exception) -> str:
    return next(iter(str(error).strip().splitlines()), type(error).__name__)[:200]


def _hub_file(repository: str, name: str, revision: str) -> Path:
    cached = huggingface_hub.try_to_load_from_cache(repository, name, revision=revision)
    if isinstance(cached, str):
        return Path(cached)
    return Path(huggingface_hub.hf_hub_download(repository, name, revision=revision))


def downloaded(name: str) -> list[Path]:
    """Return the files of weights that this machine has of a model, without asking the Hub."""
    if (path := Path(name).expanduser()).exists():
        return [path] if path.is_file() else [*path.glob("*.safetensors")]
    repository, _, revision = name.partition("@")
    revision, file = revision or PINNED_REVISIONS.get(repository, "main"), "config.json"
    with suppress(ValueError):  # it is no name on the Hub
        if name.startswith(HUB_FILE):
            owner, model, file = name.removeprefix(HUB_FILE).split("/", 2)
            repository = f"{owner}/{model}"
        cached = huggingface_hub.try_to_load_from_cache(repository, file, revision=revision)
        if isinstance(cached, str):
            return downloaded(cached if name.startswith(HUB_FILE) else str(Path(cached).parent))
    return []


def _file_digest(path: Path) -> str:
    """Hash a file. A large one is read again only if its size or times have changed."""
    status = path.stat()
    if status.st_size < _LARGE_FILE_BYTES:
        return sha256_of(path)
    return _remembered_sha256(path, status.st_size, status.st_mtime_ns, status.st_ctime_ns)


@lru_cache(maxsize=256)
def _remembered_sha256(path: Path, *_version: int) -> str:
    return sha256_of(path)


def load_model(auto_class: str, weights: Weights, device: str, dtype: torch.dtype) -> Any:
    model, report = _from_pretrained(auto_class, weights, dtype=dtype, output_loading_info=True)
    if report["missing_keys"]:
        # transformers would fill them with random numbers.
        raise ValueError(f"it lacks weights, such as {min(report['missing_keys'])}")
    return model.to(device).eval()


def load_config(weights: Weights) -> Any:
    return _from_pretrained("AutoConfig", weights)


def load_processor(weights: Weights, auto_class: str = "AutoProcessor") -> Any:
    return _from_pretrained(auto_class, weights)


def load_tokenizer(weights: Weights) -> Any:
    return _from_pretrained("AutoTokenizer", weights)


def _from_pretrained(auto_class: str, weights: Weights, **options: object) -> Any:
    """Prefer transformers' code to the checkpoint's, so that opting in changes no other result."""
    import transformers  # takes seconds

    load = getattr(transformers, auto_class).from_pretrained
    with _quiet():
        try:
            return load(
                weights.location, revision=weights.commit, trust_remote_code=False, **options
            )
        except ValueError as error:
            if "trust_remote_code" not in str(error):
                raise
        if not _trusts_remote_code():
            raise ModelError(
                f"{weights.location}: loads only by running code that comes with it; "
                f"read that code, and if you trust it, set {_OPT_IN}=1"
            )
        return load(weights.location, revision=weights.commit, trust_remote_code=True, **options)


def _trusts_remote_code() -> bool:
    return os.environ.get(_OPT_IN, "").strip() == "1"


@contextmanager
def _quiet() -> Iterator[None]:
    """Hide transformers' warnings about checkpoints' configuration files."""
    from transformers.utils import logging

    verbosity = logging.get_verbosity()
    logging.set_verbosity_error()
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)
