"""The scores as lines for the terminal."""

from collections.abc import Iterator, Sequence

from skytally.core.tables import NO_FIGURE, aligned
from skytally.qa.score.result import (
    AVERAGED,
    CAPTION_MEASURES,
    DETAILS,
    GAPS,
    ModelScores,
    Score,
    Scores,
)

_HEADINGS = {
    **{f"bleu_{order}": f"BLEU-{order}" for order in (1, 2, 3, 4)},
    "rouge_l": "ROUGE-L",
    "meteor": "METEOR",
}
_FEW_IMAGES = 30
_COMPARED = ("average", "meteor", "caption_score")
_SECTIONS = {
    "Accuracy, in percent": (*AVERAGED, "average", "pooled"),
    "Accuracy by type, and by the source of the right answer": DETAILS,
    "Captions, from 0 to 100": CAPTION_MEASURES,
}


def score_lines(scores: Scores) -> Iterator[str]:
    for title, measures in _SECTIONS.items():
        if rows := _table(scores, measures):
            yield from (title, "", *aligned(rows), "")
    if scores.comparisons:
        yield from ("Differences, on the questions that are scored for both", "")
        yield from aligned(_differences(scores))
        yield from ("Where the interval includes 0, other images could reverse the difference.", "")
    for name, model in scores.models.items():
        yield f"{name}: {'; '.join(_notes(model))}"
    if any(1 < model.images < _FEW_IMAGES for model in scores.models.values()):
        yield f"With fewer than {_FEW_IMAGES} images, the intervals are too narrow."


def _table(scores: Scores, measures: Sequence[str]) -> list[list[str]]:
    models = {name: one for name, one in scores.models.items() if one.scores.keys() & measures}
    shown = [name for name in measures if any(name in one.scores for one in models.values())]
    rows = []
    for name, model in models.items():
        values, intervals, counts = zip(
            *(_cells(model.scores.get(measure)) for measure in shown), strict=True
        )
        rows.append([name, *values])
        if set(intervals) != {NO_FIGURE}:
            rows.append(["  95% interval", *intervals])
        rows.append(["  scored", *counts])
    return [["Model", *map(_heading, shown)], *rows] if rows else []


def _cells(score: Score | None) -> tuple[str, str, str]:
    if score is None:
        return NO_FIGURE, NO_FIGURE, NO_FIGURE
    return (
        NO_FIGURE if score.value is None else f"{score.value:.1f}",
        "{:.1f}-{:.1f}".format(*score.interval) if score.interval else NO_FIGURE,
        f"{score.scored}/{score.asked}",
    )


def _differences(scores: Scores) -> list[list[str]]:
    rows = [["A, B", "Metric", "A", "B", "B - A", "95% interval", "Questions"]]
    for pair in scores.comparisons:
        names = f"{pair.a}, {pair.b}"
        if not pair.differences:
            rows.append([names, *[NO_FIGURE] * 5, "0"])
        for measure in [name for name in _COMPARED if name in pair.differences]:
            one, heading = pair.differences[measure], _heading(measure)
            if measure == "average" and pair.averaged != AVERAGED:
                heading = f"Average of {len(pair.averaged)}"
            span = "{:+.1f} to {:+.1f}".format(*one.interval) if one.interval else NO_FIGURE
            figures = (f"{one.a:.1f}", f"{one.b:.1f}", f"{one.difference:+.1f}")
            rows.append([names, heading, *figures, span, str(one.questions)])
            names = ""
    return rows


def _notes(model: ModelScores) -> Iterator[str]:
    for kind, measure in {"questions": "pooled", "captions": "meteor"}.items():
        if score := model.scores.get(measure):
            gaps = (f"{count} {gap}" for gap in GAPS if (count := getattr(score, gap)))
            yield ", ".join([f"{score.scored} of {score.asked} {kind} scored", *gaps])
    if model.averaged and model.averaged != AVERAGED:
        yield f"the average is of {', '.join(model.averaged)} only"
    if model.truncated:
        yield f"{model.truncated} cut off"
    if model.judges:
        yield f"judged by {', '.join(model.judges)}"
    if model.tokens:
        yield "{input} tokens in, {output} out".format_map(model.tokens)


def _heading(measure: str) -> str:
    spoken = measure.removeprefix("type_").replace("source_", "from_").replace("_", " ")
    return _HEADINGS.get(measure, spoken.capitalize())
