"""A GPU simulated on the CPU, which counts the transfers that would make the host wait.

    with simulated_device() as device:
        model = load(device.hardware)
        device.transfers.clear()
        model.run(pixels)
    assert device.transfers.total() <= 100, device.transfers

A tensor is on the device if its storage is marked, so views and parameters follow it. As under
CUDA, mixing it with a host tensor raises, and so does giving it to numpy. What torch waits for
inside its own kernels is counted only for the functions named here.
"""

import sys
import threading
from collections import Counter
from contextlib import contextmanager
from pathlib import Path
from unittest.mock import patch

import numpy as np
import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

from skytally.models.hardware import Hardware

_GPU = torch.device("cuda", 0)
_PROPERTIES = {"device": _GPU, "is_cpu": False, "is_cuda": True}
_READS = {
    *("item", "tolist", "equal", "allclose", "is_nonzero"),
    *("__bool__", "__int__", "__float__", "__index__", "__contains__"),
    # The size of these results depends on the values.
    *("nonzero", "argwhere", "masked_select", "unique", "unique_consecutive", "bincount"),
}
_FROM_DATA = {"tensor", "as_tensor", "asarray", "new_tensor"}
_BOOKKEEPING = {"_parse_to", "_has_compatible_shallow_copy_type", "__set__"}


@contextmanager
def simulated_device(precision="fp32", free_bytes=16 << 30):
    """Make "cuda" usable in this thread, and in threads that start within the block."""
    device, start = _Device(Hardware("cuda", precision)), threading.Thread.start

    def start_with_device(thread):
        run = thread.run

        def run_with_device():
            with device:
                run()

        thread.run = run_with_device
        start(thread)

    def autocast(hardware):
        return torch.autocast("cpu", torch.bfloat16, enabled=hardware.precision == "bf16")

    with (
        patch.object(torch.cuda, "mem_get_info", lambda _=None: (free_bytes, free_bytes)),
        patch.object(Hardware, "autocast", autocast),
        patch.object(threading.Thread, "start", start_with_device),
        device,
    ):
        yield device


class _Device(TorchFunctionMode):
    def __init__(self, hardware):
        self.hardware = hardware
        self.transfers = Counter()  # by function and line, as "cpu at generator.py:97"

    def __torch_function__(self, func, types, args=(), kwargs=None):
        name, kwargs = func.__name__, dict(kwargs or {})
        if name == "__get__" and func.__self__.__name__ in _PROPERTIES and _on_device(args[0]):
            return _PROPERTIES[func.__self__.__name__]
        if name in _BOOKKEEPING:
            return func(*args, **kwargs)
        kwargs.pop("pin_memory", None)  # pinning needs a driver
        if name == "pin_memory":
            return args[0]
        if name in ("to", "cpu", "cuda", "type_as"):
            return self._move(name, *args, **kwargs)

        tensors = [x for x in tree_leaves((args, kwargs)) if isinstance(x, Tensor)]
        there = any(map(_on_device, tensors))
        result_there = there
        if kwargs.get("device") is not None:
            result_there = torch.device(kwargs["device"]).type == "cuda"
            if result_there:
                kwargs["device"] = "cpu"
        if not there and not result_there:
            return func(*args, **kwargs)

        if name in _FROM_DATA:
            if _on_device(args[name == "new_tensor"]) != result_there:
                self._count(name)
                return _placed(func(*args, **kwargs).clone(), result_there)
        elif name == "copy_":
            if _on_device(args[0]) != _on_device(args[1]) and not kwargs.get("non_blocking"):
                self._count(name)
            return func(*args, **kwargs)
        elif name in ("__getitem__", "__setitem__"):
            self._index(name, *args)
            result_there = _on_device(args[0])
        elif name in ("numpy", "__array__"):
            raise TypeError("can't convert a device tensor to numpy; use .cpu() first")
        elif there and any(x.dim() and not _on_device(x) for x in tensors):
            raise RuntimeError(f"{name} expected all tensors to be on the same device")
        elif (
            name in _READS
            or (name == "where" and len(args) + len(kwargs) == 1)
            or (name == "repeat_interleave" and len(tensors) > 1 and "output_size" not in kwargs)
        ):
            self._count(name)
        return _placed(func(*args, **kwargs), result_there)

    def _move(self, name, tensor, *args, copy=False, **kwargs):
        if name in ("cpu", "cuda"):
            args = (name,)
        target, dtype, non_blocking, _ = torch._C._nn._parse_to(*args, **kwargs)
        was_there = _on_device(tensor)
        there = was_there if target is None else target.type == "cuda"
        if args and isinstance(args[0], Tensor):
            there = _on_device(args[0])
        if there != was_there and not non_blocking:
            self._count(name)
        moved = tensor.to("cpu" if there else target, dtype, copy=copy or there != was_there)
        return _placed(moved, there)

    def _index(self, name, tensor, index, value=None):
        for part in index if isinstance(index, tuple) else (index,):
            if isinstance(part, slice):
                waits = any(map(_on_device, (part.start, part.stop, part.step)))
            elif _on_device(part):
                if part.dim() and not _on_device(tensor):
                    raise RuntimeError("a host tensor and its indices must be on the same device")
                waits = part.dtype == torch.bool or not part.dim()
            else:
                waits = _on_device(tensor) and isinstance(part, list | tuple | np.ndarray | Tensor)
            if waits:
                self._count(name)
        if isinstance(value, Tensor) and _on_device(value) != _on_device(tensor):
            self._count(name)

    def _count(self, name):
        frame = sys._getframe()
        while frame.f_code.co_filename.startswith((__file__, f"{Path(torch.__file__).parent}/")):
            frame = frame.f_back
        self.transfers[f"{name} at {Path(frame.f_code.co_filename).name}:{frame.f_lineno}"] += 1


def _on_device(x):
    return isinstance(x, Tensor) and hasattr(x.untyped_storage(), "on_simulated_device")


def _placed(result, there):
    for x in tree_leaves(result) if there else ():
        if isinstance(x, Tensor):
            x.untyped_storage().on_simulated_device = True
    return result
