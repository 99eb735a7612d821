"""The check that new imagery is like what the finder learned from. It only warns."""

from collections.abc import Sequence
from pathlib import Path

from skytally.integrations.gates import ROW, Check, Table, all_in, frame, gxe, run_gate
from skytally.pipeline.watch.ledger import Image, Look

RESOLUTION_FACTOR = 1.5
BRIGHTNESS_FACTOR, BRIGHTNESS_LEVELS = 1.25, 10
"""The levels are for dark water, where a few ships change the mean by a large factor."""
MORE_MISSING = 0.2

_REMEDY = "its counts can't be compared; if it is the new normal, run the flow once with `relearn`"


def extremes(looks: Sequence[Look]) -> list[Look]:
    """The few that span them all."""
    ends = [
        end(known, key=lambda look: getattr(look, name))
        for name in ("resolution", "brightness", "missing")
        if (known := [look for look in looks if getattr(look, name) is not None])
        for end in (min, max)
    ]
    kinds = {(look.bands, look.resolution is None): look for look in looks}
    return list({id(look): look for look in (*ends, *kinds.values())}.values())


def check_drift(images: Sequence[Image], usual: Sequence[Look], source: str, docs: Path) -> None:
    """Note in each image's `unlike` how it differs, and write Data Docs."""
    images = [image for image in images if image.look]
    looks = [{ROW: i.name, **i.look.model_dump()} for i in images if i.look]
    rows = frame([look | {"is_scaled": look["resolution"] is not None} for look in looks], _COLUMNS)
    checks = _checks(usual)
    for finding in run_gate([Table("imagery", source, rows, list(checks.values()))], docs):
        name = next(name for name, check in checks.items() if check is finding.check)
        for index in finding.indices:
            images[index].unlike = [*images[index].unlike, name]


_COLUMNS = (*Look.model_fields, "is_scaled")


def _checks(usual: Sequence[Look]) -> dict[str, Check]:
    def between(column: str, low: float, high: float, fault: str) -> Check:
        expected = gxe.ExpectColumnValuesToBeBetween(
            column=column,
            min_value=float(f"{low:.3g}"),
            max_value=float(f"{high:.3g}"),
            description=f"Each image's {column} is from {low:.3g} to {high:.3g}.",
        )
        fault += f", where the finder learned from imagery that allows {low:.3g} to {high:.3g}"
        return Check(expected, fault, _REMEDY, warn_only=True)

    bands, light = sorted({look.bands for look in usual}), [look.brightness for look in usual]
    most_missing = max(look.missing for look in usual) + MORE_MISSING
    checks = {
        "bands": Check(
            all_in("bands", bands, "Each image has bands such as the finder learned from."),
            f"has the bands {{bands}}, where the finder learned from {' or '.join(bands)}",
            _REMEDY,
            warn_only=True,
        ),
        "brightness": between(
            "brightness",
            max(0, min(light) / BRIGHTNESS_FACTOR - BRIGHTNESS_LEVELS),
            max(light) * BRIGHTNESS_FACTOR + BRIGHTNESS_LEVELS,
            "has a brightness of {brightness:.0f}",
        ),
        "missing data": between("missing", 0, most_missing, "lacks {missing:.2f} of its pixels"),
    }
    if sizes := [look.resolution for look in usual if look.resolution]:
        low, high = min(sizes) / RESOLUTION_FACTOR, max(sizes) * RESOLUTION_FACTOR
        checks["resolution"] = between("resolution", low, high, "has pixels of {resolution:.3g} m")
    if len(sizes) == len(usual):
        stated = all_in("is_scaled", [True], "Each image states its resolution.")
        checks["unknown resolution"] = Check(stated, "states no resolution", _REMEDY, True)
    return checks
