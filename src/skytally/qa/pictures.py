"""From a row's `image` to its file and its pixels."""

import os
from pathlib import Path, PurePosixPath

from skytally.core.errors import ImageError
from skytally.core.picture import Picture
from skytally.imagery.files import read_picture


def read_image(image: str, folder: Path) -> Picture:
    path = find_image(image, folder)
    try:
        return read_picture(path)
    except ImageError as error:
        # The cause goes into a file, which must not depend on where the images are.
        cause = str(error).replace(str(path.resolve()), image).replace(str(path), image)
        raise ImageError(f"{image}: {cause}") from error


def find_image(image: str, folder: Path) -> Path:
    """`folder` may also be one on the image's path, as `data/images` is for `images/1.png`."""
    root, parts = Path(os.path.abspath(folder)), PurePosixPath(image.replace("\\", "/")).parts
    starts = [n for n in range(1, len(parts)) if root.parts[-n:] == parts[:n]]
    paths = [Path(os.path.normpath(root.joinpath(*parts[n:]))) for n in [0, *starts]]
    # Someone else's data set must not send a server whichever picture it names.
    if not (inside := [path for path in paths if path.is_relative_to(root)]):
        raise ImageError(
            f"{image}: is outside the folder of images; name one that holds it in --images"
        )
    if found := next(filter(os.path.isfile, inside), None):
        return found
    raise ImageError(
        f"{image}: no such file; name the folder that this path starts from in --images"
    )
