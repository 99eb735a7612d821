"""The folder of a data set, which `qa generate` and the DVC stages fill alike."""

from pathlib import Path

IMAGES = "images"


class QAFolder:
    def __init__(self, root: Path) -> None:
        self.root = root
        self.images = root / IMAGES
        self.image_list = root / "steps/images.jsonl"
        self.labels = root / "steps/labels.jsonl"
        self.label_pairs = root / "steps/label-pairs.jsonl"
        self.descriptions = root / "steps/descriptions.jsonl"
        self.curated = root / "steps/curated.jsonl"
        self.removed = root / "removed.jsonl"
        self.curation = root / "curation.json"
        self.review_queue = root / "steps/review-queue.jsonl"
        self.decisions = root / "decisions.jsonl"
        self.dataset = root / "qa.jsonl"
        self.label_docs = root / "data-docs/labels"
        self.dataset_docs = root / "data-docs/dataset"


def dataset_file(path: Path) -> Path:
    """A data set is named by its file, or by the folder that holds it."""
    return QAFolder(path).dataset if path.is_dir() else path
