"""Links random programs with Offload and with stock LLVM, and compares what the two results mean."""

import sys
from pathlib import Path

sys.path.append(str(Path(__file__).parent.parent / "emulator"))
