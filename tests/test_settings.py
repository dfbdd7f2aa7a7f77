"""offload.toml: what each key does, what beats it, and how a mistake in it is reported."""

import json
import os
import re
import shutil
from pathlib import Path

import pytest

from support import LLVM, ROCM, ROOT, TESTS, link, link_error, offload, run

GENERIC = TESTS / "probes/saxpy.clang22.bc"
AMD = """target triple = "amdgcn-amd-amdhsa"
declare float @__ocml_exp_f32(float)
define amdgpu_kernel void @k(ptr %p, float %x) {
  %y = call float @__ocml_exp_f32(float %x)
  %z = fdiv float %y, %x
  store float %z, ptr %p
  ret void
}"""
NVIDIA = """target triple = "nvptx64-nvidia-cuda"
@key = private constant [5 x i8] c"TILE\\00"
declare i32 @__nvvm_reflect(ptr)
define ptx_kernel void @k(ptr %p) {
  %v = call i32 @__nvvm_reflect(ptr @key)
  store i32 %v, ptr %p
  ret void
}"""
OUT, SETTINGS = Path("out"), Path("offload.toml")


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("amd.ll").write_text(AMD)
    Path("nvidia.ll").write_text(NVIDIA)


def images(*arguments):
    found = json.loads(offload("inspect", "--json", link(OUT, *arguments)).stdout)["images"]
    return {image["target"]: image for image in found}


def cache(*arguments, **options):
    return json.loads(offload("cache", "stats", "--json", *arguments, **options).stdout)


@pytest.mark.parametrize(
    ("settings", "flags", "source"),
    [
        ("level = 0", "-O0", "amd.ll"),
        ("wave-size = 64", "--wave-size 64", "amd.ll"),
        ("code-object-version = 5", "--code-object-version 5", "amd.ll"),
        ("[numerics]\nfast-math = true", "--fast-math", "amd.ll"),
        ("[numerics]\nflush-denormals = true", "--flush-denormals", "amd.ll"),
        ('ptx-version = "8.8"', "--ptx-version 8.8", "nvidia.ll"),
        ("[reflect]\nTILE = 7", "--reflect TILE=7", "nvidia.ll"),
        ('[target."gfx11*"]\nlevel = 0\n[target.gfx942]\nlevel = 1', "-O0", "amd.ll"),
        ("reflect.TILE = 1\n[target.sm_80.reflect]\nTILE = 2\n[target.'s*'.reflect]\nTILE = 3", "--reflect TILE=3", "nvidia.ll"),  # noqa: E501
    ],
)  # fmt: skip
def test_a_key_does_what_its_flag_does(settings, flags, source):
    words = [source, "--arch", "gfx1100" if source == "amd.ll" else "sm_80"]
    plain, flagged = link(OUT, *words).read_bytes(), link(OUT, *words, *flags.split()).read_bytes()
    SETTINGS.write_text(settings)
    assert link(OUT, *words).read_bytes() == flagged != plain


def test_specialization_constants_take_their_values():
    """The module is `kernel void k(global int *p) { *p = constant number 7, which is 1 by default; }`."""

    def op(code, *operands):
        return [(len(operands) + 1) << 16 | code, *operands]

    void, integer, pointer, signature, constant, kernel, argument, label = range(1, 9)
    words = [0x07230203, 0x10000, 0xFFFF, 9, 0, *op(17, 4), *op(17, 6), *op(14, 2, 2), *op(15, 6, kernel, ord("k"))]
    words += [*op(71, constant, 1, 7), *op(19, void), *op(21, integer, 32, 0), *op(32, pointer, 5, integer)]
    words += [*op(33, signature, void, pointer), *op(50, integer, constant, 1), *op(54, void, kernel, 0, signature)]
    words += [*op(55, pointer, argument), *op(248, label), *op(62, argument, constant), *op(253), *op(56)]
    Path("k.spv").write_bytes(b"".join(word.to_bytes(4, "little") for word in words))

    def stored(*flags):
        return re.search(r"store i32 (\d+)", link(Path("out.ll"), "k.spv", "--arch", "gfx942", *flags).read_text())[1]

    assert stored() == "1"
    SETTINGS.write_text("[spec-constants]\n7 = 123")
    assert (stored(), stored("--spec-constant", "7=456")) == ("123", "456")


def test_flags_beat_the_file():
    plain = link(OUT, "amd.ll", "--arch", "gfx1100").read_bytes()
    SETTINGS.write_text('targets = ["gfx942"]\nnumerics.fast-math = true\n[target.gfx1100]\nlevel = 0\nwave-size = 64')
    assert link(OUT, "amd.ll", "--arch", "gfx1100", "-O3", "--wave-size=32", "--no-fast-math").read_bytes() == plain


def test_each_target_gets_its_own_overrides_and_each_link_its_vendors_targets():
    SETTINGS.write_text('targets = ["sm_80", "gfx1030", "gfx1100"]\n[target."gfx11*"]\nwave-size = 64')
    assert {name: it["kernels"][0]["wave_size"] for name, it in images(GENERIC).items()} == {
        "gfx1030": 32,
        "gfx1100": 64,
    }
    assert list(images("nvidia.ll")) == ["sm_80"]


def test_the_nearest_file_counts_and_its_paths_are_relative_to_it(tmp_path, monkeypatch):
    monkeypatch.delenv("ROCM_PATH"), monkeypatch.delenv("OFFLOAD_CACHE_DIR")
    Path("project/build").mkdir(parents=True), Path("project/lib").mkdir()
    shutil.copytree(ROCM / "amdgcn/bitcode", "project/my rocm")
    run(LLVM / "llvm-ar", "rcS", "project/lib/libk.a", "amd.ll")
    SETTINGS.write_text("this one is too far = ")
    text = 'rocm-path = "my rocm"\nlibrary-paths = ["lib"]\ncache = { folder = "store", max-size = "1.5 MiB" }'
    Path("project/offload.toml").write_text(text)
    words = ["--arch", "gfx942", "-u", "k", "-lk"]
    link(OUT, *words, cwd="project/build"), link(OUT, *words, "--config", "project/offload.toml")
    stats = cache(cwd="project/build")
    assert (stats["folder"], stats["capacity"]) == (str(tmp_path / "project/store"), 3 << 19) and stats["entries"]
    shutil.rmtree("project/my rocm")
    assert "project/my rocm" in link_error(Path("none"), *words, cwd="project/build")


def test_flags_beat_the_environment_which_beats_the_file(monkeypatch):
    SETTINGS.write_text('targets = ["gfx942"]\nrocm-path = "from-file"\ncache.folder = "from-file"')
    link(OUT, "amd.ll")
    assert "from-flag" in link_error(Path("none"), "amd.ll", "--rocm-path", "from-flag")
    assert cache()["folder"] == os.environ["OFFLOAD_CACHE_DIR"]
    assert cache("--cache-dir", "from-flag")["folder"].endswith("from-flag")
    monkeypatch.delenv("ROCM_PATH"), monkeypatch.delenv("OFFLOAD_CACHE_DIR")
    assert "from-file" in link_error(Path("none"), "amd.ll")
    assert cache()["folder"].endswith("from-file")


def test_the_cache_can_be_switched_off(monkeypatch):
    monkeypatch.delenv("OFFLOAD_CACHE_DIR")
    SETTINGS.write_text('[cache]\nenabled = false\nfolder = "store"')
    link(OUT, "amd.ll", "--arch", "gfx942")
    assert not Path("store").exists()


@pytest.mark.parametrize(
    ("text", "line", "says"),
    [
        ("\nlevle = 2", 2, "did you mean `level`?"),
        ("[numerics]\nfast_math = true", 2, "did you mean `fast-math`?"),
        ("fast-math = true", 1, "belongs under [numerics]"),
        ("[cache]\n\nlevel = 2", 3, "belongs at the top"),
        ("[cache]\nzebra = 1", 2, "enabled, folder, max-size"),
        ("[chekc]", 1, "did you mean `check`?"),
        ('level = "2"', 1, "level = 2"),
        ("level = 4", 1, "0, 1, 2, 3"),
        ("wave-size = 48", 1, "32, 64"),
        ('targets = "gfx942"', 1, 'targets = ["gfx942", '),
        ('targets = [\n"gfx942",\n"gfx9422"]', 3, "did you mean `gfx942`?"),
        ("ptx-version = 8.8", 1, 'ptx-version = "8.8"'),
        ("cache = false", 1, "enabled = false"),
        ('[cache]\nmax-size = "lots"', 2, '"2 GiB"'),
        ('[reflect]\nTILE = "big"', 2, "MY_KEY = 1"),
        ("[spec-constants]\ntile = 1", 2, "0 = 42"),
        ('[check]\nforbid = ["hostcal"]', 2, "did you mean `hostcall`?"),
        ("[check]\nmax-lds = -1", 2, "max-lds = 32768"),
        ("[[check.kernel]]\nrequired = true", 1, "missing key `name`"),
        ('[[check.kernel]]\nname = "*"\ntarget = "gfx9422"', 3, "did you mean `gfx942`?"),
        ("[target.gfx9422]", 1, "did you mean `gfx942`?"),
        ('[target."gfx7*"]', 1, "no target matches"),
        ("[target.gfx942]\n\nlvel = 1", 3, "did you mean `level`?"),
        ('rocm-path = "C:\\Users\\rocm"', 1, "single quotes"),
        ("level = 1\nlevel = 2", 2, "duplicate"),
        ("x = " + "[" * 10_000, 1, "recurs"),
    ],
    ids=lambda value: str(value)[:30],
)
@pytest.mark.parametrize("as_windows_saves_it", [False, True])
def test_a_mistake_is_reported_with_its_line_and_a_way_out(text, line, says, as_windows_saves_it):
    SETTINGS.write_bytes(("\ufeff" + text.replace("\n", "\r\n") if as_windows_saves_it else text).encode())
    message = offload("link", "amd.ll", "-o", OUT, status=2).stderr
    assert f"offload.toml:{line}: " in message and says in message, message


def test_a_file_from_windows_is_read_or_the_cause_is_named():
    text = 'targets = ["gfx1100"]\r\n# caf\u00e9\r\nwave-size = 64\r\n'
    SETTINGS.write_bytes(text.encode("utf-8-sig"))
    assert images("amd.ll")["gfx1100"]["kernels"][0]["wave_size"] == 64
    for encoding in ["utf-16", "utf-16-be", "cp1252"]:
        SETTINGS.write_bytes(text.encode(encoding))
        assert re.search("UTF-16.*save it as UTF-8", offload("link", "amd.ll", "-o", OUT, status=2).stderr)


def test_a_huge_file_is_refused():
    SETTINGS.write_text("#" * (2 << 20))
    assert "bytes at most" in offload("cache", "stats", status=2).stderr


def test_a_strangers_file_in_a_shared_folder_is_not_picked_up():
    if os.geteuid() != 0:
        pytest.skip("only root can make a file of another user's")
    Path("shared").mkdir()
    Path("shared").chmod(0o1777)
    Path("shared/offload.toml").write_text("level = 1")
    os.chown("shared/offload.toml", 12345, 12345)
    assert "another user's" in offload("cache", "stats", cwd="shared", status=2).stderr
    offload("cache", "stats", "--config", "offload.toml", cwd="shared")


def test_the_repositorys_own_file_changes_no_link_and_its_comments_are_valid():
    words, own = ["amd.ll", "--arch", "gfx1100"], ROOT / "offload.toml"
    assert link(OUT, *words).read_bytes() == link(Path("with"), *words, "--config", own).read_bytes()
    offload("link", GENERIC, "-o", OUT, "--config", own, status=2)
    SETTINGS.write_text(re.sub(r"(?m)^#(?=\S)", "", own.read_text()))
    assert images("amd.ll")["gfx1100"]["kernels"][0]["wave_size"] == 64
