"""prepare.py FOLDER ARCH...: builds the GPU check's images, and copies the check beside them.

`pytest -s FOLDER` then needs only pytest, numpy and NVIDIA's driver.
"""

from __future__ import annotations

import shutil
import sys
from pathlib import Path

HERE = Path(__file__).parent
sys.path.append(str(HERE.parent))

from support import CUDA, ROOT, cuda, link, run  # noqa: E402


def prepare(folder: Path, arch: str) -> None:
    (folder / arch).mkdir(parents=True, exist_ok=True)
    few, many = cuda(HERE / "kernels.cu", arch), cuda(HERE / "kernels.cu", arch, "-DMANY")
    images = {"ours.ptx": few, "ours.cubin": few, "ours.fatbin": few, "many.ptx": many, "grouped.cubin": many}
    for name, source in images.items():
        link(folder / arch / name, "--no-cache", "--cuda-path", CUDA, "--arch", arch, source)
    run(ROOT / "benches/peer-link", arch, folder / arch / "peer.ptx", many)
    run(CUDA / "bin/ptxas", f"-arch={arch}", folder / arch / "peer.ptx", "-o", folder / arch / "peer.cubin")
    for name in ("driver.py", "test_gpu.py"):
        shutil.copy(HERE / name, folder)


if __name__ == "__main__":
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    for each in sys.argv[2:]:
        prepare(Path(sys.argv[1]), each)
