"""The day on which an image was taken, by its tags or its name."""

import re
from collections.abc import Mapping
from contextlib import suppress
from datetime import date

# Without their signs. The last two may be when the file was written.
_TAGS = (
    *("ACQUISITIONDATETIME", "ACQUISITIONDATE", "DATEACQUIRED", "SENSINGTIME", "NITFIDATIM"),
    *("EXIFDATETIMEORIGINAL", "DATETIME", "DATE", "CREATIONTIME"),
    *("TIFFTAGDATETIME", "EXIFDATETIME"),
)
# The year first, since 03-04-2026 has two readings. A time of day may follow the plain form.
_DATE = re.compile(
    r"(?<!\d)((?:19|20)\d\d)"
    r"(?:([-_.:/ ]|__)(\d\d?)\2(\d\d?)|(\d\d)(\d\d)(?:(?:[01]\d|2[0-3])(?:[0-5]\d){1,2})?)(?!\d)"
)
_YEAR_LAST = re.compile(r"(?<!\d)\d\d?([-_.])\d\d?\1(?:19|20)\d\d(?!\d)")


def date_in_tags(tags: Mapping[str, str]) -> date | None:
    by_key = {re.sub("[^A-Z]", "", key.upper()): value for key, value in tags.items()}
    return next(filter(None, (_first_date(by_key.get(key, "")) for key in _TAGS)), None)


def date_in_name(path: str) -> date | None:
    """The file's own name counts first, and then its folders, as in `2026/05/03/a.tif`."""
    return _first_date(path.rpartition("/")[2]) or _first_date(path)


def has_unclear_date(path: str) -> bool:
    return _YEAR_LAST.search(path) is not None


def _first_date(text: str) -> date | None:
    for found in _DATE.finditer(text):
        year, month, day = (int(part) for part in found.groups() if part and part.isdigit())
        # Sheets' numbers and coordinates can have this form too.
        if year <= date.today().year + 1:
            with suppress(ValueError):
                return date(year, month, day)
    return None
