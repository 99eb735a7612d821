import shutil
import warnings

import pytest
import torch

from skytally import InputError, ModelError
from skytally.cli.main import main
from skytally.models.hardware import Hardware, in_batches
from skytally.models.weights import loading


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


@pytest.fixture
def nvidia(monkeypatch):
    """A machine with NVIDIA's driver, on which torch finds no GPU."""
    monkeypatch.setattr(shutil, "which", lambda name: f"/bin/{name}")
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch.version, "cuda", "13.0")
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    return monkeypatch


def without_cuda(patch):
    patch.setattr(torch.version, "cuda", None)


def hidden(patch):
    patch.setenv("CUDA_VISIBLE_DEVICES", "")


def old_driver(patch):
    said = "CUDA initialization: The NVIDIA driver on your system is too old (found 11040). Please"
    patch.setattr(torch.cuda, "is_available", lambda: warnings.warn(said, stacklevel=1))


def old_card(patch):
    def ones(*_, **__):
        raise RuntimeError("CUDA error: no kernel image is available\nCUDA kernel errors might")

    patch.setattr(torch.cuda, "is_available", lambda: True)
    patch.setattr(torch.cuda, "device_count", lambda: 1)
    patch.setattr(torch, "ones", ones)


@pytest.mark.parametrize(
    ("fault", "remedy"),
    [
        (without_cuda, "built without CUDA; install the build"),
        (hidden, "CUDA_VISIBLE_DEVICES= hides it; unset that"),
        (old_driver, "too old (found 11040); update NVIDIA's driver for CUDA 13.0"),
        (old_card, "no kernel image is available; install the build"),
    ],
)
def test_an_unusable_gpu_is_passed_over_and_doctor_has_its_remedy(nvidia, capsys, fault, remedy):
    fault(nvidia)
    assert Hardware.choose("auto").device == "cpu"
    assert main(["doctor"]) == 0
    assert remedy in capsys.readouterr().out
    nvidia.setenv("SKYTALLY_DEVICE", "cuda")
    assert main(["doctor"]) == 2
    assert remedy in capsys.readouterr().err


def test_apples_gpu_is_used_when_it_is_named(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: True)
    monkeypatch.setattr(torch.mps, "recommended_max_memory", lambda: 900)
    monkeypatch.setattr(torch.mps, "current_allocated_memory", lambda: 100)
    assert Hardware.choose("auto").device == "cpu"
    monkeypatch.setenv("SKYTALLY_DEVICE", "MPS")
    assert (hardware := Hardware.choose("auto")) == Hardware("mps", "fp32")
    assert hardware.batch_size(on_cpu=1, bytes_each=10) == 40


def test_a_real_failure_to_allocate_is_called_so():
    def too_large(*_):
        return torch.empty(1 << 60, dtype=torch.uint8)

    with pytest.raises(ModelError, match="out of memory on a single item"):
        list(in_batches(too_large, "ab", 2))
    with pytest.raises(ModelError, match="big: ran out of memory while it loaded"), loading("big"):
        too_large()
    with pytest.raises(RuntimeError, match="negative"):
        list(in_batches(lambda _: torch.empty(-1), "ab", 2))
