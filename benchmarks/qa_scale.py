"""`qa stats`, the gates and the `rules` judge, on generated sets of the release's size and a tenth.

python -m benchmarks.qa_scale
"""

import argparse
import json
import random
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from benchmarks.measuring import SKYTALLY, conclude, machine, run

PAIRS, PAIRS_AN_IMAGE = 162_373, 12
THINGS = ("building", "ship", "plane", "small vehicle", "storage tank", "bridge", "harbor")
WORDS = [f"word{number}" for number in range(5700)]
# The peer: the least that any tool must do with such a file.
PARSE = "import json, sys; [json.loads(line) for line in open(sys.argv[1])]"


def generate(pairs: int, folder: Path) -> None:
    draw = random.Random(0)
    (folder / "images").mkdir()
    with (folder / "qa.jsonl").open("w") as qa, (folder / "answers.jsonl").open("w") as answers:
        for start in range(0, pairs, PAIRS_AN_IMAGE):
            image = {"id": str(start), "image": f"images/{start}.png"}
            (folder / image["image"]).write_text(str(start))
            counts = {thing: draw.choice([0, draw.randint(2, 90)]) for thing in THINGS}
            asked = [*_pairs(counts, draw)][: pairs - start]
            asked = [pair | {"question_id": f"{start}-{n}"} for n, pair in enumerate(asked)]
            relation = dict(zip(("object1", "relation", "object2"), WORDS, strict=False))
            rest = {"tags": draw.sample(WORDS, 11), "relations": [relation] * 6, "counts": counts}
            print(json.dumps(image | rest | {"vqa_pairs": asked}), file=qa)
            for pair in asked:
                reply = draw.choice([pair["answer"], f"I see {draw.randint(0, 9)} of them."])
                row = {"model": "generated", "model_answer": f"{reply} {_sentence(25, draw)}"}
                print(json.dumps(image | pair | row), file=answers)


def _pairs(counts: dict[str, int], draw: random.Random) -> Iterator[dict[str, Any]]:
    for thing in draw.sample(THINGS, 3):
        count, known = counts[thing], {"source": "labels", "about": [thing]}
        truth = f"there are {count or 'no'} {thing}s in the image."
        question = f"How many {thing}s are there in the image?"
        yield _pair("count", question, truth.capitalize()) | known | {"value": count}
        question, truth = f"Are there any {thing}s?", f"{'Yes' if count else 'No'}, {truth}"
        yield _pair("presence", question, truth) | known | {"value": bool(count)}
    for kind in ("spatial", "spatial", "spatial", "object", "overall features"):
        yield _pair(kind, f"What is {_sentence(8, draw)[:-1]}?", _sentence(12, draw))
    yield _pair("caption", "Describe the image.", " ".join(_sentence(25, draw) for _ in range(5)))


def _pair(kind: str, question: str, answer: str) -> dict[str, Any]:
    return {"question_type": kind, "question": question, "answer": answer}


def _sentence(words: int, draw: random.Random) -> str:
    return " ".join(draw.choices(WORDS, k=words)).capitalize() + "."


def _commands(folder: Path) -> dict[str, list[object]]:
    qa, judged = (*SKYTALLY, "qa"), ("--out", folder / "verdicts.jsonl", "--judge", "rules")
    return {
        "`qa stats`": [*qa, "stats", folder / "qa.jsonl"],
        "`qa check`": [*qa, "check", folder / "qa.jsonl", "--docs", folder / "docs"],
        "`qa judge`, by `rules`": [
            *qa,
            "judge",
            folder / "answers.jsonl",
            *judged,
        ],
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pairs", type=int, default=PAIRS)
    pairs = parser.parse_args().pairs

    with tempfile.TemporaryDirectory() as name:
        small, large, cache = (Path(name, part) for part in ("small", "large", "cache"))
        costs = []
        for size, folder in ((pairs // 10, small), (pairs, large)):
            folder.mkdir()
            generate(size, folder)
            costs.append({title: run(argv, cache) for title, argv in _commands(folder).items()})
        peer = run([sys.executable, "-c", PARSE, large / "answers.jsonl"], cache)

    tenth, whole = costs
    print(f"{machine()[0]}; {pairs} pairs; parsing the answers takes {peer.seconds:.1f} s\n")
    print("| Command | Seconds | Times parsing | Times a tenth | Peak GB |\n|---|---|---|---|---|")
    growth = {title: whole[title].seconds / tenth[title].seconds for title in whole}
    for title, (seconds, peak_gb, _) in whole.items():
        ratios = f"{seconds / peer.seconds:.1f} | {growth[title]:.1f}"
        print(f"| {title} | {seconds:.1f} | {ratios} | {peak_gb:.2f} |")
    conclude(
        {
            "each under 2 GB": all(cost.peak_gb < 2 for cost in whole.values()),
            "ten times the input in at most 12x the time": max(growth.values()) <= 12,
        }
    )


if __name__ == "__main__":
    main()
