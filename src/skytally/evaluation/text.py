"""An evaluation or a comparison as lines for the terminal."""

from collections.abc import Iterator, Mapping

from skytally.core.tables import NO_FIGURE, aligned
from skytally.evaluation.inputs import first_few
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


def evaluation_lines(evaluation: Evaluation) -> Iterator[str]:
    metrics = [name for name in HEADINGS if name in evaluation.metrics]
    if "box_f1" in metrics:
        metrics = [name for name in metrics if name not in ("count_precision", "count_recall")]

    def cells(values: Mapping[str, float]) -> list[str]:
        return [f"{values[name]:.1f}" if name in values else NO_FIGURE for name in metrics]

    rows = [["Class", "Objects", *(HEADINGS[name] for name in metrics)]]
    rows += [[name, str(row["truth"]), *cells(row)] for name, row in evaluation.per_class.items()]
    rows += [[], ["Mean", "", *cells(evaluation.metrics)]]
    if intervals := evaluation.intervals.get("all"):
        spans = [
            "{:.0f}-{:.0f}".format(*ends) if ends else NO_FIGURE
            for ends in map(intervals.get, metrics)
        ]
        rows.append(["  95% interval", "", *spans])
    rows += [[f"Mean, {group}", "", *cells(row)] for group, row in evaluation.groups.items()]
    on = f" on {evaluation.benchmark}" if evaluation.benchmark else ""
    yield from (f"{evaluation.setting.capitalize()}{on}, in percent", "", *aligned(rows), "")
    yield from _notes(evaluation)


def comparison_lines(comparison: Comparison) -> Iterator[str]:
    rows = [["Metric", "A", "B", "B - A", "95% interval", "p"]]
    for group, differences in comparison.differences.items():
        for name, heading in HEADINGS.items():
            if (change := differences.get(name)) and (group == "all" or name.endswith("_f1")):
                rows.append(
                    [
                        heading if group == "all" else f"{heading}, {group}",
                        *(f"{change.a:.1f}", f"{change.b:.1f}", f"{change.difference:+.1f}"),
                        "{:+.1f} to {:+.1f}".format(*change.interval)
                        if change.interval
                        else NO_FIGURE,
                        NO_FIGURE if change.p_value is None else f"{change.p_value:.3f}",
                    ]
                )
        rows.append([])
    yield from aligned(rows)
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
        yield f"Scored: {first_few(mapped, 12)}"
    if left_out := sorted(evaluation.left_out.items(), key=lambda pair: -pair[1]):
        listed = (f"{label} ({count})" for label, count in left_out)
        yield f"Left out, being no scored class: {first_few(listed, 12)}"
    for name, coverage in evaluation.coverage.items():
        gaps = (state for state in ("failed", "missing", "unlabelled") if coverage[state])
        done = f"{name.capitalize()}: {coverage['done']} of {coverage['images']} images"
        yield ", ".join([done, *(f"{coverage[state]} {state}" for state in gaps)])
    if evaluation.tokens:
        yield "Tokens: {input} in, {output} out".format_map(evaluation.tokens)
