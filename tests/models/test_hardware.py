import pytest
import torch

from skytally import InputError
from skytally.models.hardware import Hardware


@pytest.mark.parametrize(
    ("native", "precision"), [(["avx512_bf16", "avx2"], "bf16"), (["avx2"], "int8"), ([], "fp32")]
)
def test_auto_is_the_quickest_that_the_processor_has(monkeypatch, native, precision):
    monkeypatch.setenv("SKYTALLY_DEVICE", " CPU")
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: dict.fromkeys(native, True))
    assert Hardware.choose("auto") == Hardware("cpu", precision)
    assert Hardware.choose("fp32").precision == "fp32"


def test_int8_is_refused_on_a_processor_that_lacks_it(monkeypatch):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"neon": True})
    with pytest.raises(InputError, match="int8 is for x86"):
        Hardware.choose("int8")


def test_a_device_that_is_not_there_is_refused(monkeypatch):
    monkeypatch.setenv("SKYTALLY_DEVICE", "cuda:99")
    with pytest.raises(InputError, match="this machine has cpu"):
        Hardware.choose("auto")
