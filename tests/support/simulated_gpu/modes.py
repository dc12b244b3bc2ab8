"""`Placement` answers Python's questions about devices, and `Operations` holds kernels to CUDA's
rules and counts them."""

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode, _disable_current_modes

from tests.support.simulated_gpu.device import (
    CUDA,
    allocates_on_gpu,
    allocating_on,
    is_on_gpu,
    put_on_gpu,
    tensors_in,
)

aten = torch.ops.aten
MIXED = "Expected all tensors to be on the same device, but found cuda:0 and cpu in {}"
NO_KERNELS = {aten._has_compatible_shallow_copy_type, aten.set_, aten.lift_fresh}
ALLOCATIONS = {aten.empty, aten.empty_like, aten.empty_strided, aten.new_empty, aten._unsafe_view}
INDEXING = {aten.index, aten.index_put, aten.index_put_, aten._index_put_impl_}
# The host needs a value: the result itself, or its shape.
READS = {aten._local_scalar_dense, aten.equal, aten.is_nonzero, aten.allclose, aten.nonzero}
READS |= {
    aten.masked_select,
    aten.bincount,
    aten._unique2,
    aten.unique_dim,
    aten.unique_consecutive,
}
FROM_HOST_DATA = ("tensor", "as_tensor", "new_tensor")


class Placement(TorchFunctionMode):
    def __init__(self, gpu):
        super().__init__()
        self.gpu = gpu

    def __torch_function__(self, function, types, args=(), kwargs=None):
        name, kwargs = getattr(function, "__name__", ""), dict(kwargs or {})
        of_gpu_tensor = bool(args) and isinstance(args[0], Tensor) and is_on_gpu(args[0])
        if name == "__get__":
            answers = {"device": CUDA, "is_cuda": True, "is_cpu": False} if of_gpu_tensor else {}
            asked = getattr(function.__self__, "__name__", "")
            return answers[asked] if asked in answers else function(*args)
        if name in ("to", "cpu", "cuda"):
            return self.move(args[0], *(args[1:] if name == "to" else [name]), **kwargs)
        if name == "_parse_to":
            return function(*args, **kwargs)
        if of_gpu_tensor and name in ("numpy", "__array__"):
            raise TypeError("can't convert cuda:0 device type tensor to numpy")
        if of_gpu_tensor and name in ("tolist", "__repr__"):
            self.gpu.wait(name)
        return self.call(function, name, args, kwargs)

    def call(self, function, name, args, kwargs):
        kwargs.pop("pin_memory", None)
        if (device := kwargs.get("device")) is None:
            on_gpu = any(map(is_on_gpu, tensors_in((args, kwargs))))
        elif on_gpu := torch.device(device).type == "cuda":
            kwargs["device"] = "cpu"
        generator = kwargs.get("generator")
        if generator is not None and getattr(generator, "is_cuda", False) != on_gpu:
            raise RuntimeError(f"{name}: the generator is for another device")
        with allocating_on(on_gpu):
            result = function(*args, **kwargs)
        if on_gpu and name in FROM_HOST_DATA and not is_on_gpu(result):
            return self.move(result, CUDA)
        return put_on_gpu(result) if on_gpu and name.endswith("_like") else result

    def move(self, tensor, *args, copy=False, **kwargs):
        device, dtype, non_blocking, layout = torch._C._nn._parse_to(*args, **kwargs)
        on_gpu = is_on_gpu(tensor) if device is None else device.type == "cuda"
        if args and isinstance(args[0], Tensor):
            on_gpu = is_on_gpu(args[0])
        options = {"dtype": dtype or tensor.dtype, "memory_format": layout or torch.preserve_format}
        if on_gpu == is_on_gpu(tensor):
            return tensor.to(None if on_gpu else device, copy=copy, **options)
        self.gpu.copy_across(on_gpu, non_blocking)
        with _disable_current_modes():
            moved = tensor.to(copy=True, **options)
        return put_on_gpu(moved) if on_gpu else moved


class Operations(TorchDispatchMode):
    def __init__(self, gpu):
        super().__init__()
        self.gpu = gpu

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        with torch._C.DisableTorchFunction():
            return self.launch(operation, args, kwargs or {})

    def launch(self, operation, args, kwargs):
        kind, given = operation.overloadpacket, tensors_in((args, kwargs))
        on_gpu = any(map(is_on_gpu, given)) if given else allocates_on_gpu.get()
        if not on_gpu or kind in NO_KERNELS:
            return operation(*args, **kwargs)
        if kind is aten.copy_ and is_on_gpu(args[0]) != is_on_gpu(args[1]):
            self.gpu.copy_across(is_on_gpu(args[0]), any(args[2:]))
            return operation(*args, **kwargs)
        self.check(operation, args, given)
        if self.gpu.graph is not None:
            self.gpu.graph.will_use(given)
        result = put_on_gpu(self.gpu.run(operation, args, kwargs))

        is_view = operation.is_view or torch.Tag.inplace_view in operation.tags
        has_kernel = not is_view and kind not in ALLOCATIONS
        if self.gpu.graph is not None:
            self.gpu.graph.add(operation if has_kernel else None, args, kwargs, result)
        elif has_kernel and any(each.numel() for each in (*given, *tensors_in(result))):
            self.gpu.counts["launches"] += 1
        return result

    def check(self, operation, args, given):
        kind = operation.overloadpacket
        # A single number may come from the host, unless it is what the operation writes to.
        on_host = [x for x in given if not is_on_gpu(x)]
        written = operation._schema.is_mutable and any(each is args[0] for each in on_host)
        if written or any(each.dim() for each in on_host):
            if kind not in INDEXING or not is_on_gpu(args[0]):
                raise RuntimeError(MIXED.format(operation))
            self.gpu.copy_across(is_upload=True, non_blocking=False)
        masks = kind in INDEXING and any(x.dtype == torch.bool for x in tensors_in(args[1]))
        if masks or kind in READS:
            self.gpu.wait(operation)
        if "_fused_" in str(operation):
            for together in zip(*filter(None, args[:3]), strict=True):
                if len({*map(layout_of, together)}) > 1:
                    raise RuntimeError(f"{operation}: the tensors must have the same layout")


def layout_of(tensor):
    return tuple(step for step, size in zip(tensor.stride(), tensor.shape, strict=True) if size > 1)
