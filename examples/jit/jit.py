"""jit.py INPUT TARGET OUT: finalizes the kernel saxpy for a target that is chosen at run time."""

import sys
from pathlib import Path

import offload_jit

if len(sys.argv) != 4:
    sys.exit("usage: jit.py INPUT TARGET OUT")
source, target, out = sys.argv[1:]
try:
    program = offload_jit.link([source])
    image = program.finalize(target, kernels=["saxpy"])
except offload_jit.Error as error:
    sys.exit(f"error: {error}")
Path(out).write_bytes(image.data)
print(*image.kernels, sep="\n")
