"""How well a set can be guessed: by the commonest answer to a kind and class in half its images.

python -m benchmarks.guessing SET/qa.jsonl
"""

import argparse
import random
from collections import Counter, defaultdict
from pathlib import Path

from benchmarks.measuring import conclude
from skytally.qa.balance import choice_of
from skytally.qa.records import ImageRecord
from skytally.qa.rows import read_rows

SPLITS = 50


def guessing(dataset: Path) -> dict[str, tuple[int, float, float]]:
    """For each kind with fixed options: its questions, the guesser's mean score, and chance."""
    each = (map(choice_of, record.vqa_pairs) for record in read_rows(dataset, ImageRecord))
    images = [[choice for choice in choices if choice and choice.options] for choices in each]
    right, asked, dice = Counter(), Counter(), random.Random(0)
    for _ in range(SPLITS):
        dice.shuffle(images)
        seen = defaultdict(Counter)
        for choice in (choice for image in images[::2] for choice in image):
            seen[choice.kind, choice.classes][choice.answer] += 1
        for choice in (choice for image in images[1::2] for choice in image):
            known = seen[choice.kind, choice.classes].most_common(1)
            guess = known[0][0] if known else dice.choice(choice.options)
            right[choice.kind] += guess == choice.answer
            asked[choice.kind] += 1
    kinds = Counter((choice.kind, len(choice.options)) for image in images for choice in image)
    return {
        kind: (size, 100 * right[kind] / max(asked[kind], 1), 100 / options)
        for (kind, options), size in sorted(kinds.items())
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset", type=Path)
    found = guessing(parser.parse_args().dataset)
    print("| Kind | Questions | Guessed | Chance |\n|---|---|---|---|")
    for kind, (size, score, chance) in found.items():
        print(f"| {kind} | {size} | {score:.0f}% | {chance:.0f}% |")
    conclude({kind: score <= chance + 10 for kind, (n, score, chance) in found.items() if n >= 10})


if __name__ == "__main__":
    main()
