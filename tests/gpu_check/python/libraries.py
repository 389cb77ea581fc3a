"""The array libraries that gpu-check tries, behind one interface. A `gpu` of None means the CPU.

`libraries.py NAME GPUS` fails, and says why, if the library does not work here even without xrun.
"""

import array
import contextlib
import ctypes
import os
import sys
from ctypes import byref, c_size_t, c_void_p

from verdicts import expect


class Library:
    mutable = True
    has_dlpack = True
    dtypes = ()  # to try besides float32

    def __init__(self, gpu):
        # That is 25 GiB of memory traffic, which keeps any GPU busy for milliseconds.
        self.busy_elements, self.busy_steps = (1 << 14, 2) if gpu is None else (1 << 25, 100)

    def streams(self):
        """Context managers, by name, that each make one stream the current one."""
        return {"its own stream": contextlib.nullcontext()}

    def late(self, values):
        """A float32 array that is still being computed, so that a call must wait its turn."""
        short = self.make([value - self.busy_steps for value in values], "float32")
        steps = self.zeros(self.busy_elements)
        for _ in range(self.busy_steps):
            steps = steps + 1
        return short + steps[: len(values)]

    def output(self, count):
        """What to give as out=."""
        return None


class PyTorch(Library):
    dtypes = ("float16", "bfloat16", "float64", "int32", "int64", "uint8", "int8")

    def __init__(self, gpu):
        import torch

        super().__init__(gpu)
        self.torch = torch
        self.device = torch.device("cpu" if gpu is None else f"cuda:{gpu}")
        self.name = f"PyTorch {torch.__version__} on {self.device}"
        self.runtime = getattr(torch, self.device.type)
        if gpu is not None:
            torch.cuda.init()
            torch.cuda.set_device(gpu)

    def streams(self):
        return {
            "the default stream": contextlib.nullcontext(),
            "a new stream": self.runtime.stream(self.runtime.Stream()),
        }

    def make(self, values, dtype):
        return self.torch.tensor(values, dtype=getattr(self.torch, dtype), device=self.device)

    def zeros(self, count):
        return self.torch.zeros(count, device=self.device)


class CuPy(Library):
    dtypes = ("float16", "float64", "int32", "int64", "uint8", "int8")

    def __init__(self, gpu):
        import cupy

        if gpu is None:
            raise RuntimeError("CuPy needs a real GPU")
        super().__init__(gpu)
        self.cupy = cupy
        self.name = f"CuPy {cupy.__version__} on GPU {gpu}"
        cupy.cuda.Device(gpu).use()

    def streams(self):
        stream = self.cupy.cuda.Stream
        return {
            "the default stream": stream.null,
            "a new stream": stream(non_blocking=True),
            "the per-thread stream": stream.ptds,
        }

    def make(self, values, dtype):
        return self.cupy.array(values, dtype)

    def zeros(self, count):
        return self.cupy.zeros(count, "float32")


class Jax(Library):
    """Its arrays are immutable, so results go into plain memory."""

    mutable = False

    def __init__(self, gpu):
        # Otherwise each rank takes three quarters of every GPU's memory.
        os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
        if gpu is None:
            os.environ["JAX_PLATFORMS"] = "cpu"
        import jax

        super().__init__(gpu)
        self.numpy = jax.numpy
        devices = jax.local_devices(backend="cpu" if gpu is None else "gpu")
        device = next(each for each in devices if gpu in (None, each.local_hardware_id))
        jax.config.update("jax_default_device", device)
        self.name = f"JAX {jax.__version__} on {device}"
        self.driver = None if gpu is None else Driver(gpu)

    def streams(self):
        return self.driver.streams() if self.driver else super().streams()

    def make(self, values, dtype):
        return self.numpy.array(values, dtype)

    def zeros(self, count):
        return self.numpy.zeros(count, "float32")

    def output(self, count):
        return self.driver.output(count) if self.driver else array.array("f", [0] * count)


class Driver(Library):
    """Memory straight from the CUDA driver, which needs no package, and runs on the stand-ins."""

    has_dlpack = False

    def __init__(self, gpu):
        self.name = f"CUDA memory on GPU {gpu}"
        self.cuda = ctypes.CDLL("libcuda.so.1")
        self.call("cuInit", 0)
        self.call("cuCtxSetCurrent", self.create("cuDevicePrimaryCtxRetain", gpu))
        self.stream = c_void_p(1)

    def call(self, function, *arguments):
        if result := getattr(self.cuda, function)(*arguments):
            raise RuntimeError(f"{function} gave CUDA error {result}")

    def create(self, function, *arguments):
        handle = c_void_p()
        self.call(function, byref(handle), *arguments)
        return handle

    @contextlib.contextmanager
    def using(self, stream):
        self.stream = stream
        yield

    def streams(self):
        non_blocking = 1
        return {
            "the default stream": self.using(c_void_p(1)),
            "a new stream": self.using(self.create("cuStreamCreate", non_blocking)),
            "the per-thread stream": self.using(c_void_p(2)),
        }

    def late(self, values):
        memory = self.output(len(values))
        memory.host[:] = values
        self.call("cuLaunchHostFunc", self.stream, ctypes.CDLL(None).usleep, c_void_p(10_000))
        self.call("cuMemcpyHtoDAsync_v2", memory.address, memory.host, memory.size, self.stream)
        return memory

    def output(self, count):
        return DriverArray(self, count)


class DriverArray:
    def __init__(self, driver, count):
        self.driver, self.stream, self.size = driver, driver.stream, c_size_t(4 * count)
        self.address = driver.create("cuMemAlloc_v2", self.size) if count else c_void_p()
        pinned = driver.create("cuMemHostAlloc", c_size_t(4 * count + 1), 0)
        self.host = (ctypes.c_float * count).from_address(pinned.value)
        self.__cuda_array_interface__ = {
            "version": 3,
            "shape": (count,),
            "typestr": "<f4",
            "data": (self.address.value or 0, False),
            "stream": self.stream.value,
        }

    def tolist(self):
        self.driver.call("cuMemcpyDtoHAsync_v2", self.host, self.address, self.size, self.stream)
        self.driver.call("cuStreamSynchronize", self.stream)
        return self.host[:]


LIBRARIES = {"CUDA": Driver, "PyTorch": PyTorch, "CuPy": CuPy, "JAX": Jax}


def gpu_of_rank(gpus):
    if gpus == 0:
        return None
    return int(os.environ.get("XRUN_GPU", int(os.environ["LOCAL_RANK"]) % gpus))


def try_alone(name, gpus):
    if sys.version_info < (3, 9):  # noqa: UP036
        sys.exit(f"gpu-check: {sys.executable} is older than Python 3.9")
    try:
        library = LIBRARIES[name](0 if gpus else None)
        expect(library.late([1, 2]).tolist(), [1, 2])
    except ModuleNotFoundError as error:
        sys.exit(f"gpu-check: {sys.executable} has no module {error.name}")
    except Exception as error:
        sys.exit(f"gpu-check: it fails here without xrun: {type(error).__name__}: {error}")


if __name__ == "__main__":
    try_alone(sys.argv[1], int(sys.argv[2]))
