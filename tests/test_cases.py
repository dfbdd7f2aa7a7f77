"""Runs each file in tests/cases by the directives in its comments, so that a new test is a new file.

A file is LLVM IR (.ll), HIP (.hip), CUDA (.cu) or OpenCL C (.cl). A line `;--- NAME` or `//--- NAME` starts another
input, in the language of NAME. A directive is a whole line, `; WORD: text` or `// WORD: text`.

    LINK: ARGUMENTS       Starts a test: `offload link ARGUMENTS`. `{a,b}` makes one test for each choice. The inputs
                          are the file and all its parts, unless ARGUMENTS names some: `%s` is the file, and NAME a part
                          or another file in tests/cases. `%sdk` is the SDK's folder. A file with no LINK is no test.

The rest apply to the LINK above them, or to every LINK if they come before the first. The link must succeed in silence
unless they say otherwise. Every PTX must pass ptxas.

    COMPILE: FLAGS        More flags for clang. Source is compiled for the first --arch, or for an --offload-arch here.
    ERROR: TEXT           The link fails with status 1, writes nothing, and says TEXT. Inputs go by their bare names.
    SAYS: TEXT            It prints TEXT, to either stream.
    SILENT-ON: TEXT       It does not print TEXT.
    HAS: REGEX            Found in the output if that is text, else in its disassembly, symbols and metadata.
    LACKS: REGEX          Not found there.
    KERNELS: NAME...      These are all the kernels.
    HIDDEN: KERNEL NAME...   These are all of its optional hidden arguments, each without `hidden_`.
    RUN: KERNEL(ARGUMENTS) -> VALUES
                          Launches it on an emulator, from an AMD code object or from PTX; variables keep their values
                          from one RUN to the next. Both sides are Python, with numpy's names. An argument is a scalar,
                          `f32(2)`, or a buffer, `i32([1, 2])` or `zeros(8, i32)`; `grid=`, `block=` and `shared_bytes=`
                          may follow. VALUES is what the first buffer must then hold, or a string that the kernel must
                          print. `~>` allows for rounding. Without an arrow, it only runs.
"""

from __future__ import annotations

import re
import shlex
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pytest

from check_kernels import Code, load
from support import CUDA, LLVM, SDK, TESTS, cuda, hidden_arguments, hip, metadata, needs, offload, opencl, run

CASES = TESTS / "cases"
DIRECTIVE = re.compile(r"^(?:;|//) ([A-Z][A-Z-]+):[ \t]*(.*)$", re.M)
PART = re.compile(r"^(?:;|//)--- (\S+)\n", re.M)
WORDS = {"COMPILE", "ERROR", "SAYS", "SILENT-ON", "HAS", "LACKS", "KERNELS", "HIDDEN", "RUN"}
COMPILERS = {".hip": hip, ".cu": cuda, ".cl": opencl}
LLVM_NOISE = ["LLVM ERROR", "Stack dump", "PLEASE submit", "ld-temp", "<unknown>:0", "panicked", "not a recognized"]
NAMES = vars(np) | {f"{kind}{8 * size}": np.dtype(f"{kind}{size}").type for kind in "iuf" for size in (2, 4, 8)}
NAMES |= {"i8": np.int8, "u8": np.uint8}


@dataclass(frozen=True)
class Case:
    path: Path
    arguments: str
    directives: list[tuple[str, str]]

    def __getitem__(self, word: str) -> list[str]:
        return [text for key, text in self.directives if key == word]


def expand(text: str) -> list[str]:
    if not (choice := re.search(r"\{([^{}]*)\}", text)):
        return [text]
    return [it for word in choice[1].split(",") for it in expand(text[: choice.start()] + word + text[choice.end() :])]


def cases() -> Iterator[Any]:
    for path in sorted(CASES.iterdir()):
        common: list[tuple[str, str]] = []
        links: list[tuple[str, list[tuple[str, str]]]] = []
        for word, text in DIRECTIVE.findall(path.read_text()):
            if word == "LINK":
                links.append((text, [*common]))
            else:
                assert word in WORDS, f"{path.name} has the unknown directive {word}"
                (links[-1][1] if links else common).append((word, text))
        for text, directives in links:
            for arguments in expand(text):
                yield pytest.param(Case(path, arguments, directives), id=" ".join([path.name, *arguments.split()]))


def command_line(case: Case, folder: Path) -> list[str]:
    """Puts the inputs into `folder`, each under its own name, compiled if it is source."""
    first, *rest = PART.split(case.path.read_text())
    parts = {case.path.name: first} | dict(zip(rest[::2], rest[1::2], strict=True))
    words = [case.path.name if word == "%s" else word.replace("%sdk", str(SDK)) for word in shlex.split(case.arguments)]
    named = [word for word in words if word in parts or (CASES / word).is_file() and "/" not in word]
    flags = shlex.split(" ".join(case["COMPILE"]))
    for name in named or parts:
        text = parts[name] if name in parts else (CASES / name).read_text()
        if compiler := COMPILERS.get(Path(name).suffix):
            chosen = [flag.split("=")[1] for flag in flags if flag.startswith("--offload-arch=")]
            arch = chosen[0] if chosen else words[words.index("--arch") + 1]
            others = [flag for flag in flags if not flag.startswith("--offload-arch=")]
            (folder / name).write_bytes(compiler(text, arch, *others).read_bytes())
        else:
            (folder / name).write_text(text)
    return words if named else [*words, *parts]


def as_text(out: Path) -> str:
    if out.read_bytes()[:4] != b"\x7fELF":
        return out.read_text()
    listing = run(LLVM / "llvm-objdump", "-d", out, status=None).stdout
    return listing + run(LLVM / "llvm-readelf", "--symbols", "--notes", "--relocs", out).stdout


def launch(code: Code, directive: str) -> None:
    parsed = re.fullmatch(r"([^(]+)\((.*?)\)(?: ([-~])> (.*))?", directive)
    assert parsed, f"cannot read RUN: {directive}"
    kernel, call, arrow, values = parsed.groups()
    arguments, options = eval(f"(lambda *arguments, **options: (arguments, options))({call})", dict(NAMES))
    printed = code.run(kernel, args=arguments, **{"grid": 1, "block": 1} | options).output
    expected = eval(values, dict(NAMES)) if arrow else None
    if isinstance(expected, str):
        assert printed == expected
    elif arrow:
        stored = next(it for it in arguments if isinstance(it, np.ndarray))
        tolerance = 4 * np.finfo(stored.dtype).eps if arrow == "~" else 0
        np.testing.assert_allclose(stored, np.asarray(expected, stored.dtype), rtol=tolerance, err_msg=directive)
        assert arrow == "~" or np.array_equal(stored, np.asarray(expected, stored.dtype), equal_nan=True), directive


@pytest.mark.parametrize("case", list(cases()))
def test_case(case: Case, tmp_path: Path) -> None:
    out = tmp_path / "out"
    result = offload("link", *command_line(case, tmp_path), "-o", out, cwd=tmp_path, status=int(bool(case["ERROR"])))
    said = result.stdout + result.stderr
    for text in case["ERROR"] + case["SAYS"]:
        assert text in said
    for text in case["SILENT-ON"] + LLVM_NOISE:
        assert text not in said
    if case["ERROR"]:
        assert not out.exists()
        return
    assert case["SAYS"] or case["SILENT-ON"] or not said

    is_elf = out.read_bytes()[:4] == b"\x7fELF"
    text = as_text(out) if case["HAS"] or case["LACKS"] or not is_elf else ""
    for pattern in case["HAS"]:
        assert re.search(pattern, text, re.M), f"{pattern} is not in\n{text}"
    for pattern in case["LACKS"]:
        assert not re.search(pattern, text, re.M), f"{pattern} is in\n{text}"
    if target := re.search(r"^\.target (sm_\w+)", text, re.M):
        run(needs(CUDA / "bin/ptxas"), f"-arch={target[1]}", out, "-o", tmp_path / "out.cubin")
    for names in case["KERNELS"]:
        assert sorted(metadata(out) if is_elf else re.findall(r"\.entry ([\w$]+)", text)) == sorted(names.split())
    for kernel, *hidden in map(str.split, case["HIDDEN"]):
        assert hidden_arguments(out)[kernel] == set(hidden), kernel
    if case["RUN"]:
        code = load(out)
        for directive in case["RUN"]:
            launch(code, directive)
