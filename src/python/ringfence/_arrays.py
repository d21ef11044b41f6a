"""Arrays of any library as Views, and the stream on which their library works."""

import functools
import sys
from collections.abc import Callable, Sequence
from typing import Any

from ._calls import DataType, View, data_type
from ._errors import InvalidBufferError, UnsupportedError
from ._library import native

# DLPack's numbers.
_ON_HOST = (1, 3, 11)
_CUDA = (2, 13)
_TYPE_FAMILIES = {0: "int", 1: "uint", 2: "float", 4: "bfloat", 5: "complex"}
_OTHER_TYPES = {
    6: "bool",
    10: "float8_e4m3fn",
    11: "float8_e4m3fnuz",
    12: "float8_e5m2",
    13: "float8_e5m2fnuz",
}


@functools.cache
def _dlpack_type(code: int, bits: int) -> DataType:
    family = _TYPE_FAMILIES.get(code)
    name = f"{family}{bits}" if family else _OTHER_TYPES.get(code, f"of DLPack's type {code}")
    if bits % 8 != 0:
        raise InvalidBufferError(f"an array is {name}, whose elements aren't whole bytes")
    return data_type(name, bits // 8)


@functools.cache
def _torch_type(dtype: Any) -> DataType:
    return data_type(str(dtype).removeprefix("torch."), dtype.itemsize)


def _library_of(array: object) -> str:
    """That of its base class, for a subclass of a tensor or of a CuPy array."""
    for library, kind in (("torch", "Tensor"), ("cupy", "ndarray"), ("jax", "Array")):
        if isinstance(array, getattr(sys.modules.get(library), kind, ())):
            return library
    return ""


def _require_device(name: str, found: int, wanted: int) -> None:
    if found == wanted:
        return
    here, there = ("the CPU" if device < 0 else f"GPU {device}" for device in (found, wanted))
    raise InvalidBufferError(f"{name} is on {here}, but the communicator is on {there}")


def tensor_view(name: str, tensor: Any, device: int, any_order: bool = False) -> View:
    """`any_order` takes axes that are permuted, as channels-last ones are."""
    if not tensor.is_cuda and not tensor.is_cpu:
        raise InvalidBufferError(f"{name} is on {tensor.device}, which is no CPU or GPU")
    _require_device(name, tensor.get_device(), device)
    if tensor.layout is not sys.modules["torch"].strided:
        raise InvalidBufferError(f"{name} is {tensor.layout}; pass a dense tensor")
    if not tensor.is_contiguous():
        axes = sorted(range(tensor.dim()), key=tensor.stride, reverse=True)
        if not any_order or not tensor.permute(axes).is_contiguous():
            raise InvalidBufferError(f"{name} isn't contiguous; its strides are {tensor.stride()}")
    if tensor.is_conj() or tensor.is_neg():
        raise InvalidBufferError(f"{name} is a lazy conjugate or negative; resolve it first")
    return View(name, tensor.data_ptr(), tensor.numel(), _torch_type(tensor.dtype))


class Stream:
    """The current stream of the first array that has one, or else of a library that is loaded."""

    def __init__(self, arrays: Sequence[object], device: int) -> None:
        loaded = [library for library in ("torch", "cupy") if library in sys.modules]
        if "torch" in loaded and not sys.modules["torch"].cuda.is_initialized():
            loaded.remove("torch")
        choices = [library for library in map(_library_of, arrays) if library in loaded] + loaded
        if not choices:
            raise UnsupportedError("a GPU rank takes its stream from PyTorch or CuPy; import one")
        self.library = choices[0]
        cuda = sys.modules[self.library].cuda
        if self.library == "torch":
            self._stream = cuda.current_stream(device)
            self.address: int = self._stream.cuda_stream
        else:
            self._stream = cuda.get_current_stream(device)
            self.address = self._stream.ptr

    def mark(self) -> Callable[[], bool]:
        """Tells whether what has been enqueued by now is over."""
        if self.library == "torch":
            query: Callable[[], bool] = self._stream.record_event().query
            return query
        event = self._stream.record()
        return lambda: bool(event.done)


class Arrays:
    """The arrays of one call or group, which keep their memory while this lives."""

    def __init__(self, device: int, stream: Stream | None) -> None:
        self.device, self.stream = device, stream
        self.held: list[object] = []
        # Whether some array's library doesn't know of the stream, and might reuse its memory.
        self.foreign = False

    def view(self, name: str, array: Any, written: bool = False) -> View:
        library = _library_of(array)
        if written and library == "jax":
            raise InvalidBufferError(f"{name} is read-only, as all of JAX's arrays are")
        self.foreign |= self.stream is not None and library != self.stream.library
        if library == "torch" and (self.stream is None or self.stream.library == library):
            self.held.append(array)
            return tensor_view(name, array, self.device)

        export = native.export_array(self._source(name, array))
        if export is None:
            raise InvalidBufferError(
                f"{name} is a {type(array).__name__} that offers no elements of a known type, "
                "through DLPack or the buffer protocol"
            )
        if not export.contiguous:
            raise InvalidBufferError(f"{name} isn't contiguous in C's order")
        if written and not export.writable:
            raise InvalidBufferError(f"{name} is read-only")
        self.held.append(export)
        return View(name, export.address, export.count, _dlpack_type(*export.dtype))

    def views(self, name: str, array: Any, out_name: str, out: Any) -> tuple[View, View]:
        """An input and its output, which is the input itself if `out` is None."""
        view = self.view(name, array, written=out is None)
        return view, view if out is None else self.view(out_name, out, written=True)

    def _source(self, name: str, array: Any) -> object:
        """On a GPU, the array's library makes the stream wait for what it has yet to write."""
        kind, index = array.__dlpack_device__() if hasattr(array, "__dlpack_device__") else (1, 0)
        _require_device(name, -1 if kind in _ON_HOST else index, self.device)
        if self.stream is None:
            return array
        # On CUDA, DLPack calls the null stream 1.
        return array.__dlpack__(stream=self.stream.address or int(kind in _CUDA))
