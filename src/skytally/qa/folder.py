"""The folder of a data set, which `qa generate` and the DVC stages fill alike."""

from pathlib import Path

IMAGES, DOCS = "images", "data-docs"
SOURCE_FILES = (f"{IMAGES}/*", "steps/images.jsonl", "steps/labels.jsonl")
GENERATED_FILES = (f"{IMAGES}/*", "steps/*.jsonl", "removed.jsonl", "curation.json")


class QAFolder:
    """While a set is being written to `root`, `home` is where it will be."""

    def __init__(self, root: Path, home: Path | None = None) -> None:
        self.root, self.home = root, home or root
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
        self.label_docs = self.home / DOCS / "labels"
        self.dataset_docs = self.home / DOCS / "dataset"


def dataset_file(path: Path) -> Path:
    """A data set is named by its file, or by the folder that holds it."""
    return QAFolder(path).dataset if path.is_dir() else path
