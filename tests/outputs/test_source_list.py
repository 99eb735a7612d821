import hashlib

import numpy as np
import pytest
from PIL import Image

from skytally.core.results import ImageResult
from skytally.imagery.sources import Source
from skytally.outputs.source_list import fingerprint_of
from tests.rasters import UTM, write_scene


@pytest.mark.parametrize("dtype", ["uint8", "uint16"])
def test_the_digest_is_of_the_stored_samples_in_any_container(tmp_path, dtype):
    """Stored results hold it, so it must not follow a change of reader or of stretch."""
    grey = np.arange(240, dtype=dtype).reshape(12, 20)
    Image.fromarray(grey).save(tmp_path / "a.png")
    write_scene(tmp_path / "a.tif", grey[:, :, None], nodata=0, **UTM)
    expected = hashlib.sha256(np.repeat(grey, 3).tobytes()).hexdigest()
    for content in (grey, tmp_path / "a.png", tmp_path / "a.tif"):
        assert fingerprint_of(Source("a", content), ImageResult(name="a")).sha256 == expected
