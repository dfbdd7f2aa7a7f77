"""As much of CUDA's driver API as it takes to launch and time a kernel."""

from __future__ import annotations

import ctypes
from collections.abc import Sequence
from ctypes import byref, c_char_p, c_float, c_int, c_size_t, c_uint64, c_void_p
from typing import Any

import numpy as np

BLOCK = 256
COMPUTE_CAPABILITY_MAJOR, COMPUTE_CAPABILITY_MINOR = 75, 76


class DriverError(Exception):
    """A call to the driver failed."""


class Gpu:
    """The first device. Raises OSError without a driver, and DriverError without a device."""

    def __init__(self) -> None:
        self._driver = ctypes.CDLL("libcuda.so.1")
        device, context, major, minor = c_int(), c_void_p(), c_int(), c_int()
        self.call("cuInit", 0)
        self.call("cuDeviceGet", byref(device), 0)
        self.call("cuDeviceGetAttribute", byref(major), COMPUTE_CAPABILITY_MAJOR, device)
        self.call("cuDeviceGetAttribute", byref(minor), COMPUTE_CAPABILITY_MINOR, device)
        self.call("cuDevicePrimaryCtxRetain", byref(context), device)
        self.call("cuCtxSetCurrent", context)
        self.arch = f"sm_{major.value}{minor.value}"

    def call(self, function: str, *arguments: object) -> None:
        if status := getattr(self._driver, function)(*arguments):
            name = c_char_p()
            self._driver.cuGetErrorName(status, byref(name))
            raise DriverError(f"{function}: {name.value.decode() if name.value else status}")

    def create(self, function: str, *arguments: object) -> c_void_p:
        handle = c_void_p()
        self.call(function, byref(handle), *arguments)
        return handle

    def load(self, image: bytes) -> c_void_p:
        return self.create("cuModuleLoadData", image + b"\0")

    def launch(self, module: c_void_p, name: str, threads: int, arguments: Sequence[Any], repeats: int = 1) -> float:
        """Updates the arrays among the arguments in place, and returns the milliseconds of one launch."""
        kernel = self.create("cuModuleGetFunction", module, name.encode())
        buffers = [(it, c_uint64()) for it in arguments if isinstance(it, np.ndarray)]
        for array, address in buffers:
            self.call("cuMemAlloc_v2", byref(address), c_size_t(array.nbytes))
            self.call("cuMemcpyHtoD_v2", address, c_void_p(array.ctypes.data), c_size_t(array.nbytes))
        addresses = (np.uint64(address.value) for _, address in buffers)
        values = [np.array(next(addresses) if isinstance(it, np.ndarray) else it) for it in arguments]
        parameters = (c_void_p * len(values))(*(value.ctypes.data for value in values))

        start, end, took = self.create("cuEventCreate", 0), self.create("cuEventCreate", 0), c_float()
        self.call("cuEventRecord", start, None)
        for _ in range(repeats):
            self.call("cuLaunchKernel", kernel, threads // BLOCK, 1, 1, BLOCK, 1, 1, 0, None, parameters, None)
        self.call("cuEventRecord", end, None)
        self.call("cuEventSynchronize", end)
        self.call("cuEventElapsedTime", byref(took), start, end)

        for event in (start, end):
            self.call("cuEventDestroy_v2", event)
        for array, address in buffers:
            self.call("cuMemcpyDtoH_v2", c_void_p(array.ctypes.data), address, c_size_t(array.nbytes))
            self.call("cuMemFree_v2", address)
        return took.value / repeats
