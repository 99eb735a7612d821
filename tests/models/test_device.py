"""The simulated device counts what would block a GPU, and refuses what a GPU would."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file

from tests.models.device import simulated_device


@pytest.mark.parametrize(
    ("step", "count"),
    [
        (lambda x: (x[1:] * torch.tensor(2)).to(torch.int32).to(x.device).sum(), 0),
        (lambda x: x[torch.arange(2, device=x.device)].repeat_interleave(2), 0),
        (lambda x: torch.where(x > 1, x, 0), 0),
        (lambda x: torch.ones(3).to("cuda", non_blocking=True) + x, 0),
        (lambda x: x.cpu().numpy().sum(), 1),
        (lambda x: x.to("cpu").tolist(), 1),
        (lambda x: x.tolist(), 1),
        (lambda x: [value.item() for value in x], 3),
        (lambda x: (bool(x[0]), int(x[0]), float(x[0])), 3),
        (lambda x: (x.nonzero(), torch.where(x > 1), x.unique(), x.masked_select(x > 1)), 4),
        (lambda x: x.repeat_interleave(x.long()), 1),
        (lambda x: (x[x > 1], x[[0, 2]], x[np.arange(2)], x[torch.arange(2)]), 4),
        (lambda x: (x[x.argmax()], x[: x.argmax()]), 2),
        (lambda x: x + torch.tensor([1, 2, 3], device="cuda") + x.new_tensor([1, 2, 3]), 2),
        (lambda x: x + torch.ones(3).to(x.device) + torch.ones(3).cuda() + torch.ones(3).to(x), 3),
        (lambda x: torch.ones(3).copy_(x).numpy(), 1),
    ],
)
def test_blocking_transfers_are_counted(step, count):
    with simulated_device() as device:
        step(torch.arange(3.0, device="cuda"))
    assert device.transfers.total() == count


@pytest.mark.parametrize(
    "step",
    [
        lambda x: x + torch.ones(3),
        lambda x: torch.cat([x, x.cpu()]),
        lambda x: torch.ones(3)[x.long()],
        lambda x: x.numpy(),
        np.asarray,
    ],
)
def test_host_and_device_do_not_mix(step):
    with simulated_device(), pytest.raises((RuntimeError, TypeError), match="device"):
        step(torch.arange(3.0, device="cuda"))


def test_weights_and_modules_reach_the_device_and_threads_see_it(tmp_path):
    save_file({"x": torch.ones(2)}, tmp_path / "weights")
    with simulated_device("bf16") as device, ThreadPoolExecutor(1) as pool:
        x = load_file(tmp_path / "weights", device=device.hardware.device)["x"]
        layer = torch.nn.Linear(2, 2).to(device.hardware.device)
        device.transfers.clear()
        with device.hardware.autocast():
            y = layer(x)
        assert (y.device.type, y.is_cpu, y.dtype) == ("cuda", False, torch.bfloat16)
        pool.submit(lambda: y.tolist()).result()
    assert [place.split(":")[0] for place in device.transfers] == ["tolist at test_device.py"]
