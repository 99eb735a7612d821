"""The errors that SkyTally raises on purpose. Each message is one line: place, cause and remedy."""

import sys

from skytally.core.redaction import redact_exception, without_passwords

RUN_STOPPED, TRY_LATER = 2, 75
"""Exit statuses: of a command after an error, and of a stage after a `StorageError`."""


class SkyTallyError(Exception):
    """The root of all our errors. Unless it is an `ImageError`, it stops a run."""

    def __init__(self, message: str) -> None:
        super().__init__(without_passwords(" ".join(message.split())))
        redact_exception(sys.exception())  # our cause, which a traceback shows too


class InputError(SkyTallyError):
    """An argument, a setting or a file that the whole run depends on can't be used."""


class StorageError(InputError):
    """A disk, a bucket or MLflow is full or unreachable, so the same run may succeed later."""


class ModelError(SkyTallyError):
    """A model can't be found, loaded or reached."""


class ImageError(SkyTallyError):
    """One image has no result. A batch records that and goes on."""


def is_out_of_memory(error: BaseException) -> bool:
    """torch has a class for it only on NVIDIA's GPUs. Elsewhere it raises a `RuntimeError`."""
    phrases = ("out of memory", "not enough memory", "allocate memory", "paging file")
    is_said = isinstance(error, RuntimeError | OSError) and any(x in str(error) for x in phrases)
    return is_said or type(error).__name__ == "OutOfMemoryError" or isinstance(error, MemoryError)
