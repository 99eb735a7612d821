"""Where the question-answer stages' files are."""

from pathlib import Path

from skytally.qa.folder import QAFolder
from skytally.stages.layout import RESULTS, produced

FOLDER = QAFolder(RESULTS / "qa")
DECISIONS = Path("review/decisions.jsonl")
ANSWERS = RESULTS / "qa-answer"
CHECKED_ANSWERS = RESULTS / "qa-check-answers"
VERDICTS = RESULTS / "qa-judge"
SCORES = RESULTS / "qa-score"
ANSWER_DOCS = FOLDER.root / "data-docs/answers"


def candidate_files(folder: Path) -> list[Path]:
    return sorted(produced(folder).glob("*.jsonl"))
