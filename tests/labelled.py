"""Small COCO files for the evaluator's tests. An object is `(label, box)` or with a score too."""

import json

from tests.fakes import boxes_as_masks

SIZE = (120, 40)


def slot(index):
    """The nth of six boxes that don't touch."""
    return (20 * index, 0, 10, 10)


def shape(box, masks=True):
    [mask] = boxes_as_masks([box], SIZE).masks
    return {"bbox": list(box), "area": box[2] * box[3]} | ({"segmentation": mask} if masks else {})


def data_set(images, classes=None, masks=True, crowds=()):
    """`images` maps names to objects, and `crowds` has `(image, label, box)`. Ids start at 0."""
    listed = [(name, one, 0) for name, objects in images.items() for one in objects]
    listed += [(name, (label, box), 1) for name, label, box in crowds]
    classes = classes or sorted({one[0] for _, one, _ in listed})
    width, height = SIZE
    return {
        # As in our own files, so that `iscrowd` is a crowd whatever its size.
        **({"info": {"format_version": 1}} if crowds else {}),
        "images": [
            {"id": i, "file_name": name, "width": width, "height": height}
            for i, name in enumerate(images)
        ],
        "categories": [{"id": i, "name": name} for i, name in enumerate(classes)],
        "annotations": [
            {"id": i, "image_id": list(images).index(name), "category_id": classes.index(label)}
            | shape(box, masks)
            | {"iscrowd": crowd}
            | ({"score": score[0]} if score else {})
            for i, (name, (label, box, *score), crowd) in enumerate(listed)
        ],
    }


def results(images, masks=True):
    """`images` has a list of objects for each of the truth's images, in order."""
    return [
        {"image_id": i, "label": label, "score": score[0] if score else 0.9} | shape(box, masks)
        for i, objects in enumerate(images)
        for label, box, *score in objects
    ]


def saved(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(content))
    return path
