"""Time and peak memory of the gate on the labels, for one made-up image of INRIA's size.

python benchmarks/qa_labels.py [TILE_SIZE]
"""

import resource
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from PIL import Image

from skytally.params.qa.source import SourceParams
from skytally.qa.curate.joining import read_counts
from skytally.qa.folder import QAFolder
from skytally.qa.source import Origin
from skytally.validation.label_gate import check_labels

SIDE, PLOT, BUILDING = 5000, 50, 28


def write_scene(root: Path) -> None:
    built = np.arange(SIDE) % PLOT < BUILDING
    pictures = {
        "gt": np.outer(built, built) * np.uint8(255),
        "images": np.random.default_rng(0).integers(0, 255, (SIDE, SIDE, 3), np.uint8),
    }
    for folder, pixels in pictures.items():
        (root / folder).mkdir(parents=True)
        Image.fromarray(pixels).save(root / folder / "town.tif")


def main() -> None:
    params = SourceParams(tile_size=int(sys.argv[1]) if sys.argv[1:] else None)
    with TemporaryDirectory() as place:
        root, folder = Path(place, "inria"), QAFolder(Path(place, "out"))
        write_scene(root)
        start = time.process_time()
        check_labels(Origin(root, "inria"), params, folder)
        seconds = time.process_time() - start
        counts = [one["building"] for one in read_counts(folder.labels).values()]
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10
    print(f"{sum(counts)} buildings in {len(counts)} images: {seconds:.1f} CPU s, peak {peak} MiB")


if __name__ == "__main__":
    main()
