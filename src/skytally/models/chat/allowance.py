"""How fast a run may call paid endpoints, and how many tokens it may spend."""

import os
import threading
from time import monotonic, sleep

from skytally.core.errors import InputError, ModelError
from skytally.core.usage import TOKENS, note_usage

STOP_ON_OUTAGE = "SKYTALLY_STOP_ON_OUTAGE"
TOKEN_BUDGET = "SKYTALLY_TOKEN_BUDGET"


def whole_number(variable: str, default: int, least: int) -> int:
    """Read an integer from an environment variable."""
    text = os.environ.get(variable, "").strip() or str(default)
    if not text.isdecimal() or int(text) < least:
        raise InputError(f"{variable} is {text!r}; set it to a whole number from {least} up")
    return int(text)


class Allowance:
    """One run's rate limit and token budget, shared by its threads and served models."""

    def __init__(self) -> None:
        per_minute = whole_number("SKYTALLY_REQUESTS_PER_MINUTE", default=0, least=0)
        self._gap = 60 / per_minute if per_minute else 0
        self._tokens_left = token_budget()
        self._next_turn, self._lock = 0.0, threading.Lock()

    def wait_for_turn(self) -> None:
        with self._lock:
            turn = max(self._next_turn, monotonic())
            self._next_turn = turn + self._gap
        sleep(max(0, turn - monotonic()))

    def check_budget(self) -> None:
        if self._tokens_left is not None and self._tokens_left <= 0:
            raise ModelError(
                "the token budget is spent; all replies so far are in the cache, "
                "so run again to go on with a new one"
            )

    def spend(self, tokens: int) -> None:
        with self._lock:
            note_usage(TOKENS, tokens)
            if self._tokens_left is not None:
                self._tokens_left -= tokens


def token_budget() -> int | None:
    """Return the tokens that a run may spend, or `None` if there is no limit."""
    given = os.environ.get(TOKEN_BUDGET, "").strip()
    return whole_number(TOKEN_BUDGET, default=0, least=0) if given else None
