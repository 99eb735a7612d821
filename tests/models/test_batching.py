import pytest
import torch

from skytally import ModelError
from skytally.models.hardware import in_batches


def fitting(most, tried):
    def run(batch):
        tried.append(len(batch))
        if len(batch) > most:
            raise torch.OutOfMemoryError
        return batch

    return run


def test_a_batch_is_halved_until_it_fits_and_stays_so():
    tried = []
    assert list(in_batches(fitting(3, tried), iter("abcdefghi"), 8)) == [
        list(part) for part in ("ab", "cd", "ef", "gh", "i")
    ]
    assert tried == [8, 4, 2, 2, 2, 2, 1]


def test_one_item_that_does_not_fit_stops_the_run():
    with pytest.raises(ModelError, match="out of memory on a single item"):
        list(in_batches(fitting(0, []), "abc", 2))
