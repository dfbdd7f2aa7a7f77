"""Has Triton compile its kernels with Offload, from LLVM IR on. Call `install()` before the first launch."""

from __future__ import annotations

import hashlib
from pathlib import Path
from typing import Any

import triton

import offload_jit

# Triton's caches must tell our code from its own.
KEY = "offload-" + hashlib.sha256(Path(__file__).read_bytes()).hexdigest()


def install() -> None:
    triton.knobs.runtime.add_stages_inspection_hook = replace_stages


def replace_stages(
    backend: Any = None, stages: Any = None, options: Any = None, language: Any = None, capability: Any = None
) -> tuple[str, str]:
    """Triton calls this with no arguments for the key, and with them for each kernel that it compiles."""
    if stages is None:
        return KEY, KEY
    settings: offload_jit.Options = {"fp_contract": "fast" if options.enable_fp_fusion else "on"}
    if backend.target.backend == "hip":
        del stages["amdgcn"]
        stages["hsaco"] = lambda ir, metadata: finalize(ir, metadata, options.arch, settings)
    else:
        # Triton uses the instructions that only one generation has. Its own stage then runs ptxas.
        target = f"sm_{capability}a" if capability >= 90 else f"sm_{capability}"
        stages["ptx"] = lambda ir, metadata: finalize(ir, metadata, target, settings).decode()
    return KEY, KEY


def finalize(ir: str, metadata: dict[str, Any], target: str, settings: offload_jit.Options) -> bytes:
    image = offload_jit.link([("triton.ll", ir.encode())]).finalize(target, options=settings)
    (metadata["name"],) = image.kernels
    return bytes(image.data)
