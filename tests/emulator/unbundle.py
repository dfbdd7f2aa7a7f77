"""`unbundle.py LIBRARY BUNDLE ENTRY OUT` has AMD's comgr take an entry out of a bundle, as the HIP runtime does."""

from __future__ import annotations

import ctypes as c
import sys
from pathlib import Path
from typing import Any

_DATA_KIND_OBJ_BUNDLE = 0x14
_DATA_KIND_EXECUTABLE = 0x8
_ACTION_UNBUNDLE = 0x12


def unbundle(library: c.CDLL, bundle: bytes, entry: str) -> bytes:
    def call(name: str, *args: Any) -> None:
        if status := getattr(library, f"amd_comgr_{name}")(*args):
            sys.exit(f"amd_comgr_{name} returned {status}")

    def get(name: str, *args: Any) -> c.c_uint64:
        result = c.c_uint64()
        call(name, *args, c.byref(result))
        return result

    data, inputs, outputs = get("create_data", _DATA_KIND_OBJ_BUNDLE), get("create_data_set"), get("create_data_set")
    call("set_data", data, c.c_size_t(len(bundle)), bundle)
    call("set_data_name", data, b"bundle.hipfb")
    call("data_set_add", inputs, data)
    action = get("create_action_info")
    call("action_info_set_bundle_entry_ids", action, (c.c_char_p * 1)(entry.encode()), c.c_size_t(1))
    call("do_action", _ACTION_UNBUNDLE, action, inputs, outputs)

    image, size = get("action_data_get_data", outputs, _DATA_KIND_EXECUTABLE, c.c_size_t(0)), c.c_size_t()
    call("get_data", image, c.byref(size), None)
    buffer = c.create_string_buffer(size.value)
    call("get_data", image, c.byref(size), buffer)
    return buffer.raw


if __name__ == "__main__":
    library_path, bundle_path, entry_id, out = sys.argv[1:]
    Path(out).write_bytes(unbundle(c.CDLL(library_path), Path(bundle_path).read_bytes(), entry_id))
