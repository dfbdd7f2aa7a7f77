"""specialize.py INPUT TARGET: counts the instructions that the kernel `filter` executes as more of it is bound.

It runs on the emulator, so it needs tests/emulator in PYTHONPATH, and llvm-objdump.
"""

import sys
import tempfile

import numpy as np

import offload_jit
from offload_jit import Argument, Binding, BlockSize, Global
from run_kernel import CodeObject

source, target = sys.argv[1:]
taps, x = np.array([1, 2, 4, 2, 1, 0, 0, 0], np.float32), np.arange(64, dtype=np.float32)
steps: dict[str, list[Binding]] = {
    "nothing": [],
    "the arguments": [Argument("filter", 0, 5), Argument("filter", 1, 64)],
    "and the block size": [BlockSize("filter", 64)],
    "and the table": [Global("taps", taps.tobytes())],
}
bindings: list[Binding] = []
for name, more in steps.items():
    bindings += more
    # Each image is to have its own `taps`, so each comes of its own link.
    image = offload_jit.link([source]).finalize(target, kernels=["filter"], bindings=bindings)
    with tempfile.NamedTemporaryFile() as file:
        file.write(image.data)
        file.flush()
        code = CodeObject(file.name)
    code.variable("taps", np.float32)[:] = taps
    y = np.zeros(64, np.float32)
    result = code.run("filter", 1, 64, [np.int32(5), np.int32(64), x, y])
    assert (y == sum(tap * np.roll(x, -index) for index, tap in enumerate(taps))).all()
    print(f"{result.instructions:4} instructions with {name} bound")
