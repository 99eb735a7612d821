"""The data card. Its front matter tells `datasets` which files make up each split."""

import json
from collections import Counter
from collections.abc import Iterator

from skytally.core.tables import printable
from skytally.qa.export.contents import UNSTATED, Contents, Curation
from skytally.qa.export.parquet import DATA

CARD = "README.md"
_MOST_NAMED = 20
_SOURCES = {
    "labels": "Counted in the source's labels",
    "geometry": "Computed from the shapes of the source's labels",
    "description": "Model-labelled: a model described the image, and asked about its own text",
    "reviewer": "Rewritten in review",
    UNSTATED: "Not stated, and so perhaps model-labelled",
}
_OPENING = """# Questions and answers about aerial imagery

Exported by SkyTally, in the layout of RSVLM-QA (Zi et al., 2025). A row is one image with all its
`vqa_pairs`. A pair's `value`, where it has one, is its answer as JSON.

```python
from datasets import load_dataset

splits = load_dataset("path/to/this/folder")
```

## Licence and credit

The images, and the labels that answers were computed from, come from another source. That source's
licence applies to them here, and so does its credit to the people who took and labelled them.
Whoever publishes this set must check that the licence allows it, and name both in this section."""


def data_card(contents: Contents) -> str:
    parts = ["\n".join(_front_matter(contents)), _OPENING, *_sections(contents)]
    return "\n\n".join(parts) + "\n"


def _front_matter(contents: Contents) -> Iterator[str]:
    yield from ("---", "license: other", "task_categories: [visual-question-answering]")
    yield from ("tags: [remote-sensing]", "configs:", "- config_name: default", "  data_files:")
    for split in sorted(contents.images):
        # Quoted, or YAML would read a split named `no` or `2024` as something else.
        files = {"split": split, "path": f"{DATA}/{split}-*.parquet"}
        yield f"  - {json.dumps(files, ensure_ascii=False)}"
    yield "---"


def _sections(contents: Contents) -> Iterator[str]:
    total = contents.pairs.total()
    yield "## Contents"
    yield "| Split | Images | Pairs |\n|---|---|---|\n" + "\n".join(
        f"| {_as_text(split)} | {images:,} | {contents.pairs[split]:,} |"
        for split, images in sorted(contents.images.items())
    )
    yield _table("Type", contents.categories)
    yield "## Where the answers come from"
    yield _table("Source", Counter({_SOURCES[name]: n for name, n in contents.sources.items()}))
    if contents.worded_by:
        yield f"Answers in a model's words, by model: {_listed(contents.worded_by)}."
    yield (
        "Model-labelled captions, tags, relations and answers can name things that are not in the "
        "image. Answers from labels are as right as the labels."
    )
    yield "## Review"
    if contents.reviews[UNSTATED] < total:
        yield f"Marked as unreviewed: {_share(contents.reviews['unreviewed'], total)}."
    yield _table("Review", contents.reviews)
    yield _removals(contents.curation)


def _removals(curation: Curation | None) -> str:
    if curation is None:
        return "The share removed in curation is not known: no report of it came with these pairs."
    share = _share(curation.removed, curation.removed + curation.kept)
    why = f" By reason: {_listed(Counter(curation.removed_by_kind))}." if curation.removed else ""
    return f"Removed in curation: {share}.{why}"


def _table(heading: str, pairs: Counter[str]) -> str:
    rows = (f"| {name} | {n:,} | {n / pairs.total():.1%} |" for name, n in pairs.most_common())
    return "\n".join([f"| {heading} | Pairs | Share |", "|---|---|---|", *rows])


def _share(part: int, whole: int) -> str:
    return f"{part:,} of {whole:,} pairs ({part / whole:.1%})"


def _listed(pairs: Counter[str]) -> str:
    named = [f"{_as_text(name)} {count:,}" for name, count in pairs.most_common(_MOST_NAMED)]
    return ", ".join(named + ["..."] * (len(pairs) > _MOST_NAMED))


def _as_text(text: str) -> str:
    """A code span on one line, in which Markdown and HTML mean nothing."""
    return "`{}`".format(printable(text[:200]).replace("`", "'") or " ")
