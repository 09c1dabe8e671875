"""A pretend accelerator, which computes on the CPU but enforces a GPU's rules about where tensors live.

Importing this registers the device `pretend` for the whole process, so the tests that use it run in a process of their
own. Mixing its tensors with the CPU's raises an error, as does `.numpy()`. It relies on private parts of torch.
"""

import torch
from torch.utils import _pytree, backend_registration

NAME = "pretend"
aten = torch.ops.aten
operations = []
"""Every operation that has run on the device."""


class _Backend(backend_registration._DummyBackendModule):
    def get_amp_supported_dtype(self):
        return [torch.bfloat16]


backend_registration._setup_privateuseone_for_python_backend(NAME, backend_module=_Backend())
torch.autograd.set_multithreading_enabled(False)
DEVICE, CPU = torch.device(NAME, 0), torch.device("cpu")


class OnDevice(torch.Tensor):
    """A tensor on the device. Its values are those of the CPU tensor `values_on_cpu`."""

    __torch_function__ = torch._C._disabled_torch_function_impl

    def __new__(cls, values):
        layout = {"strides": values.stride(), "storage_offset": values.storage_offset(), "dtype": values.dtype}
        tensor = torch.Tensor._make_wrapper_subclass(cls, values.shape, device=DEVICE, **layout)
        tensor.values_on_cpu = values
        return tensor

    def __deepcopy__(self, memo):
        copy = OnDevice(self.values_on_cpu.clone()).requires_grad_(self.requires_grad)
        vars(copy).update({name: value for name, value in vars(self).items() if name != "values_on_cpu"})
        return copy

    def new_tensor(self, data):
        return torch.tensor(data, dtype=self.dtype, device=DEVICE)

    @classmethod
    def __torch_dispatch__(cls, operation, types, args=(), kwargs=None):
        kwargs, is_transfer = kwargs or {}, operation in (aten._to_copy.default, aten.copy_.default)
        if not is_transfer and operation.has_kernel_for_dispatch_key(torch._C.DispatchKey.CompositeImplicitAutograd):
            return operation.decompose(*args, **kwargs)
        operations.append(operation)
        tensors = [leaf for leaf in _pytree.tree_leaves((args, kwargs)) if isinstance(leaf, torch.Tensor)]
        if not is_transfer and any(tensor.is_cpu and tensor.ndim for tensor in tensors):
            raise RuntimeError(f"{operation} was given tensors on two devices.")
        result = _on_cpu(operation, args, kwargs)
        if operation._schema.is_mutable:
            originals = {id(getattr(tensor, "values_on_cpu", tensor)): tensor for tensor in tensors}
            return _pytree.tree_map(lambda leaf: originals.get(id(leaf), leaf), result)
        if kwargs.get("device") == CPU:
            return result
        # A view must be an inference tensor exactly if its base is one.
        with torch.inference_mode(args[0].is_inference() if operation.is_view else torch.is_inference_mode_enabled()):
            return _pytree.tree_map_only(torch.Tensor, OnDevice, result)


def _on_cpu(operation, args, kwargs):
    args, kwargs = _pytree.tree_map_only(OnDevice, lambda tensor: tensor.values_on_cpu, (args, kwargs))
    return operation(*args, **kwargs | ({"device": CPU} if "device" in kwargs else {}))


def _factory(operation):
    return lambda *args, **kwargs: OnDevice(_on_cpu(operation, args, kwargs | {"device": CPU}))


def _through_the_cpu(constructor):
    """Wrap a constructor that would bypass torch's dispatcher."""

    def construct(data, *args, device=None, **kwargs):
        tensor = constructor(data, *args, **kwargs)
        return tensor if device is None else tensor.to(device)

    return construct


_library = torch.library.Library("aten", "IMPL")
_factories = (aten.empty_strided, aten.arange, aten.linspace, aten.full, aten.zeros, aten.scalar_tensor)
for _operation in (aten.empty.memory_format, *(factory.default for factory in _factories)):
    _library.impl(_operation, _factory(_operation), "PrivateUse1")
torch.tensor, torch.as_tensor = _through_the_cpu(torch.tensor), _through_the_cpu(torch.as_tensor)
