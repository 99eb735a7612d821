import pytest
import torch

from skytally import InputError, ModelError
from skytally.models.hardware import Hardware, in_batches


@pytest.mark.parametrize(
    ("native", "precision"), [(["avx512_bf16", "avx2"], "bf16"), (["avx2"], "int8"), ([], "fp32")]
)
def test_auto_is_the_quickest_that_the_processor_has(monkeypatch, native, precision):
    monkeypatch.setenv("SKYTALLY_DEVICE", " CPU")
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: dict.fromkeys(native, True))
    assert Hardware.choose("auto") == Hardware("cpu", precision)
    assert Hardware.choose("fp32").precision == "fp32"


@pytest.mark.parametrize(
    ("asked", "precision", "device", "lines"),
    [("", "int8", "cpu", 1), ("cuda", "int8", "cuda", 0), ("", "bf16", "cuda", 0)],
)
def test_int8_takes_the_cpu_unless_the_gpu_is_asked_for(
    monkeypatch, caplog, asked, precision, device, lines
):
    monkeypatch.setenv("SKYTALLY_DEVICE", asked)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    assert Hardware.choose(precision) == Hardware(device, precision)
    assert caplog.text.count("int8 runs on the CPU") == lines


def test_a_device_that_is_not_there_is_refused(monkeypatch):
    monkeypatch.setenv("SKYTALLY_DEVICE", "cuda:99")
    with pytest.raises(InputError, match="this machine has cpu"):
        Hardware.choose("auto")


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
