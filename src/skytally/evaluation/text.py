"""An evaluation or a comparison as lines for the terminal."""

from collections.abc import Iterator, Mapping, Sequence

from skytally.evaluation.inputs import some_of
from skytally.evaluation.result import Comparison, Evaluation

HEADINGS = {
    "count_precision": "Count P",
    "count_recall": "Count R",
    "count_f1": "Count F1",
    "box_f1": "Box F1",
    "mask_f1": "Mask F1",
    "box_ap_nc": "Box AP",
    "mask_ap_nc": "Mask AP",
    "miou": "IoU",
    "proposal_recall": "Proposed",
}
_NONE = "-"


def evaluation_lines(evaluation: Evaluation) -> Iterator[str]:
    metrics = [name for name in HEADINGS if name in evaluation.metrics]
    if "box_f1" in metrics:
        metrics = [name for name in metrics if name not in ("count_precision", "count_recall")]

    def cells(figures: Mapping[str, float]) -> list[str]:
        return [f"{figures[name]:.1f}" if name in figures else _NONE for name in metrics]

    rows = [["Class", "Objects", *(HEADINGS[name] for name in metrics)]]
    rows += [[name, str(one["truth"]), *cells(one)] for name, one in evaluation.per_class.items()]
    rows += [[], ["Mean", "", *cells(evaluation.metrics)]]
    if intervals := evaluation.intervals.get("all"):
        ends = (intervals.get(name) for name in metrics)
        spans = ["{:.0f}-{:.0f}".format(*one) if one else _NONE for one in ends]
        rows.append(["  95% interval", "", *spans])
    rows += [[f"Mean, {group}", "", *cells(one)] for group, one in evaluation.groups.items()]
    on = f" on {evaluation.benchmark}" if evaluation.benchmark else ""
    yield from (f"{evaluation.setting.capitalize()}{on}, in percent", "", *_aligned(rows), "")
    yield from _notes(evaluation)


def comparison_lines(comparison: Comparison) -> Iterator[str]:
    rows = [["Metric", "A", "B", "B - A", "95% interval", "p"]]
    for group, differences in comparison.differences.items():
        for name, heading in HEADINGS.items():
            if (one := differences.get(name)) and (group == "all" or name.endswith("_f1")):
                rows.append(
                    [
                        heading if group == "all" else f"{heading}, {group}",
                        *(f"{one.a:.1f}", f"{one.b:.1f}", f"{one.difference:+.1f}"),
                        "{:+.1f} to {:+.1f}".format(*one.interval) if one.interval else _NONE,
                        _NONE if one.p_value is None else f"{one.p_value:.3f}",
                    ]
                )
        rows.append([])
    yield from _aligned(rows)
    yield (
        f"Images: {comparison.images}. "
        "Where the interval includes 0, other images could reverse the difference."
    )


def _notes(evaluation: Evaluation) -> Iterator[str]:
    if evaluation.threshold is not None:
        yield f"Threshold: {evaluation.threshold:.2f}, the best for box F1 on these images"
    if evaluation.errors:
        yield "Box errors: " + ", ".join(f"{n} {kind}" for kind, n in evaluation.errors.items())
    mapped = [
        f"{label} as {name}"
        for label, name in evaluation.mapping.items()
        if name != label and label not in evaluation.left_out
    ]
    if mapped:
        yield f"Scored: {some_of(mapped, 12)}"
    if left_out := sorted(evaluation.left_out.items(), key=lambda pair: -pair[1]):
        listed = (f"{label} ({count})" for label, count in left_out)
        yield f"Left out, being no scored class: {some_of(listed, 12)}"
    for name, coverage in evaluation.coverage.items():
        gaps = (state for state in ("failed", "missing", "unlabelled") if coverage[state])
        done = f"{name.capitalize()}: {coverage['done']} of {coverage['images']} images"
        yield ", ".join([done, *(f"{coverage[state]} {state}" for state in gaps)])
    if evaluation.tokens:
        yield "Tokens: {input} in, {output} out".format_map(evaluation.tokens)


def _aligned(rows: Sequence[Sequence[str]]) -> list[str]:
    """The first column to the left, and the others to the right. An empty row is a blank line."""
    widths = [max(map(len, column)) for column in zip(*filter(None, rows), strict=True)]
    return [
        "  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]) if row else ""
        for row in rows
    ]
