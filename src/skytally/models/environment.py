"""Numbers from the environment, which change how fast a result comes but not what it is."""

import os

from skytally.errors import InputError

STOP_ON_OUTAGE = "SKYTALLY_STOP_ON_OUTAGE"


def whole_number(variable: str, default: int, least: int) -> int:
    text = os.environ.get(variable, "").strip() or str(default)
    if not text.isdecimal() or int(text) < least:
        raise InputError(f"{variable} is {text!r}; set it to a whole number from {least} up")
    return int(text)
