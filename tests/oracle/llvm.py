"""What `opt`, `llvm-link` and `llc` do, through stock LLVM's C API. Starting each would cost more than its work.

A fatal error in LLVM ends the process.
"""

from __future__ import annotations

import ctypes as c
from functools import cache
from typing import Any

from support import LLVM

_LIBRARY = c.CDLL(str(LLVM.parent / "lib/libLLVM.so"))
_ASSEMBLY, _OBJECT = 0, 1
_POSITION_INDEPENDENT = 2
_RETURN_STATUS = 2
PTX_VERSION = "+ptx80"


class StockError(Exception):
    """Stock LLVM does not take the program."""


def _call(name: str, *arguments: object, result: Any = c.c_void_p) -> Any:
    function = getattr(_LIBRARY, f"LLVM{name}")
    function.restype = result
    value = function(*(it.encode() if isinstance(it, str) else it for it in arguments))
    return c.c_void_p(value) if result is c.c_void_p else value


def _checked(name: str, *arguments: object, after: tuple[object, ...] = ()) -> None:
    """Calls a function that returns whether it failed, and takes a place for its message."""
    message = c.c_char_p()
    if _call(name, *arguments, c.byref(message), *after, result=c.c_int):
        raise StockError((message.value or b"").decode())


def _take_bytes(buffer: c.c_void_p) -> bytes:
    data = c.string_at(_call("GetBufferStart", buffer), _call("GetBufferSize", buffer, result=c.c_size_t))
    _call("DisposeMemoryBuffer", buffer)
    return data


@cache
def _machine(triple: str, arch: str, level: int) -> Any:
    back_end = {"amdgcn": "AMDGPU", "nvptx64": "NVPTX", "spirv64": "SPIRV"}[triple.split("-")[0]]
    for part in "TargetInfo", "Target", "TargetMC", "AsmPrinter", *["AsmParser"] * (back_end == "AMDGPU"):
        _call(f"Initialize{back_end}{part}")
    target = c.c_void_p()
    _checked("GetTargetFromTriple", triple, c.byref(target))
    features = PTX_VERSION if back_end == "NVPTX" else ""
    return _call("CreateTargetMachine", target, triple, arch, features, level, _POSITION_INDEPENDENT, 0)


@cache
def data_layout(triple: str) -> str:
    layout = _call("CreateTargetDataLayout", _machine(triple, "", 0))
    return str(_call("CopyStringRepOfTargetData", layout, result=c.c_char_p).decode())


class Module:
    """Files of text or bitcode, linked into one."""

    def __init__(self, *files: bytes) -> None:
        self._context = _call("ContextCreate")
        self._module, *others = map(self._parse, files)
        for other in others:
            if _call("LinkModules2", self._module, other, result=c.c_int):
                raise StockError("the modules do not link")
        self._triple = _call("GetTarget", self._module, result=c.c_char_p).decode()

    def __del__(self) -> None:
        _call("ContextDispose", self._context)

    def _parse(self, data: bytes) -> c.c_void_p:
        buffer, module = _call("CreateMemoryBufferWithMemoryRangeCopy", data, c.c_size_t(len(data)), ""), c.c_void_p()
        _checked("ParseIRInContext", self._context, buffer, c.byref(module))
        _checked("VerifyModule", module, _RETURN_STATUS)
        return module

    def optimize(self, arch: str, level: int) -> Module:
        options = _call("CreatePassBuilderOptions")
        error = _call("RunPasses", self._module, f"default<O{level}>", _machine(self._triple, arch, level), options)
        _call("DisposePassBuilderOptions", options)
        assert not error
        return self

    def text(self) -> bytes:
        message = _call("PrintModuleToString", self._module)
        text = c.string_at(message)
        _call("DisposeMessage", message)
        return text

    def bitcode(self) -> bytes:
        return _take_bytes(_call("WriteBitcodeToMemoryBuffer", self._module))

    def compile(self, arch: str, level: int) -> bytes:
        """PTX or an object."""
        machine = _machine(self._triple, arch, level)
        kind, buffer = _ASSEMBLY if self._triple.startswith("nvptx") else _OBJECT, c.c_void_p()
        _checked("TargetMachineEmitToMemoryBuffer", machine, self._module, kind, after=(c.byref(buffer),))
        return _take_bytes(buffer)
