"""Tiny data sets of our own, in the formats and folders of the real ones."""

import json

from PIL import Image

SIZE_WH = (40, 30)


def write(root, files):
    """Text, bytes and JSON are written as they are, and None stands for an image."""
    for name, content in files.items():
        path = root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if content is None:
            Image.new("RGB", SIZE_WH, (sum(name.encode()) % 256, 90, 60)).save(path)
        elif isinstance(content, bytes):
            path.write_bytes(content)
        else:
            text = content if isinstance(content, str) else json.dumps(content)
            path.write_bytes(text.encode())
    return root


def contents(folder):
    files = (path for path in sorted(folder.rglob("*")) if path.is_file())
    files = (path for path in files if path.parent.name != ".skytally")
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}


def coco(names=("a.png",), categories=("ship",)):
    """One box of the first category in each image. All ids start at 0."""
    width, height = SIZE_WH
    return {
        "images": [
            {"id": i, "file_name": name, "width": width, "height": height}
            for i, name in enumerate(names)
        ],
        "categories": [{"id": i, "name": name} for i, name in enumerate(categories)],
        "annotations": [
            {"id": i, "image_id": i, "category_id": 0, "bbox": [2, 3, 10, 5]}
            for i in range(len(names))
        ],
    }


def voc(*objects, size="<size><width>40</width><height>30</height></size>"):
    return f"<annotation>{size}{''.join(objects)}</annotation>"


def plain(name, *corners):
    return _object(name, "bndbox", ["xmin", "ymin", "xmax", "ymax"], corners)


def oriented(name, *corners):
    places = ("left_top", "right_top", "right_bottom", "left_bottom")
    tags = [f"{axis}_{place}" for place in places for axis in "xy"]
    return _object(name, "robndbox", tags, corners)


def xbd(*polygons):
    features = [{"properties": {"feature_type": "building"}, "wkt": wkt} for wkt in polygons]
    return {
        "features": {"lng_lat": [], "xy": features},
        "metadata": {"sensor": "none", "width": 40, "height": 30},
    }


def _object(name, box, tags, values):
    inner = "".join(f"<{tag}>{value}</{tag}>" for tag, value in zip(tags, values, strict=True))
    return f"<object><name>{name}</name><{box}>{inner}</{box}></object>"
