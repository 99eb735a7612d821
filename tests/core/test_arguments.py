import inspect
import io
import pickle
from typing import Any, TypeVar

import numpy as np
import pandas
import pytest
from PIL import Image
from typing_extensions import TypeAliasType

import skytally
from skytally.core.arguments import checked
from tests.fakes import scene

FUNCTIONS = [f for name in skytally.__all__ if inspect.isfunction(f := getattr(skytally, name))]


@pytest.mark.parametrize("function", FUNCTIONS)
def test_every_argument_of_every_public_function_is_checked(function):
    parameters = inspect.signature(function).parameters
    needed = {name: "x" for name, given in parameters.items() if given.default is given.empty}
    for name in parameters:
        for wrong in (object(), 2.5, [2.5], {1: 2.5}, b"x"):
            with pytest.raises(
                skytally.InputError, match=rf"^{name}: can't be of type .*; give \w"
            ):
                function(**needed | {name: wrong})
    assert pickle.loads(pickle.dumps(function)) is function


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"inputs": None}, "inputs: can't be None; give a path, a NumPy array, an open"),
        ({"inputs": Image.new("RGB", (9, 9))}, "of type Image"),
        ({"inputs": io.StringIO("a.png")}, "of type StringIO"),
        ({"inputs": {"a": ["a.png"]}}, "dict with a value of type list"),
        ({"classes": pandas.DataFrame({"red": []})}, "DataFrame; give a string or a list of those"),
        ({"aoi": (0, 0, 9, 9)}, "tuple with an item of type int; give .* a shapely geometry"),
        ({"counts": {"red": 3}}, "a value of type int"),
        ({"params": "fast"}, "give what `load_params` returns"),
        ({"overwrite": "no"}, "give True or False"),
    ],
)
def test_the_message_says_what_was_given_and_what_is_taken(given, message):
    with pytest.raises(skytally.InputError, match=message):
        skytally.detect(**{"inputs": scene("red"), "classes": "red"} | given)


@pytest.mark.parametrize("kind", [set, iter, np.array, pandas.Series])
def test_any_collection_serves_as_a_list(models, kind):
    inputs = (pixels for pixels in [scene("red")])
    assert skytally.detect(inputs, classes=kind(["red"]), progress=np.False_).totals == {"red": 1}


def test_a_review_checks_its_arguments_too(models, images, tmp_path):
    skytally.detect(images, classes="red", out=tmp_path / "out")
    review = skytally.review(tmp_path / "out")
    with pytest.raises(skytally.InputError, match="one: can't be of type list; give one of the"):
        review.reject(review.objects)
    with pytest.raises(skytally.InputError, match="count: can't be of type str"):
        review.doubtful("5")


def test_an_alias_stands_for_its_type_as_numpys_does_on_newer_pythons():
    scalar = TypeVar("scalar")
    array = TypeAliasType("Array", np.ndarray[Any, np.dtype[scalar]], type_params=(scalar,))

    @checked
    def size(pixels: array[np.uint8] | None):
        return pixels.size

    assert size(np.zeros(3)) == 3
    with pytest.raises(skytally.InputError, match="of type str; give a NumPy array"):
        size("a")
