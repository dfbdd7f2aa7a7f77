//! Compiles the C++ shim and links the parts of LLVM 22 that Offload uses, statically.

use std::path::PathBuf;
use std::process::Command;

const PREFIX_VARIABLE: &str = "LLVM_SYS_221_PREFIX";
const COMPONENTS: [&str; 9] = [
    "amdgpucodegen",
    "amdgpuasmparser",
    "amdgpudisassembler",
    "nvptxcodegen",
    "passes",
    "asmparser",
    "bitreader",
    "bitwriter",
    "core",
];

fn main() {
    println!("cargo::rerun-if-changed=src/shim.cpp");
    println!("cargo::rerun-if-changed=src/references.cpp");
    println!("cargo::rerun-if-changed=src/initializer.cpp");
    println!("cargo::rerun-if-changed=src/high_halves.cpp");
    println!("cargo::rerun-if-env-changed={PREFIX_VARIABLE}");
    let config = find_llvm_config();
    let ask = |args: &[&str]| run(&config, args).expect("llvm-config failed");

    let mut shim = cc::Build::new();
    for flag in ask(&["--cxxflags"]).split_whitespace() {
        shim.flag(flag);
    }
    shim.cpp(true).file("src/shim.cpp").define("NDEBUG", None).opt_level(2).debug(false).warnings(false);
    shim.file("src/references.cpp");
    shim.file("src/initializer.cpp");
    shim.file("src/high_halves.cpp");
    shim.flag("-fvisibility=hidden").compile("offload-shim");

    println!("cargo::rustc-link-search=native={}", ask(&["--libdir"]));
    for flag in ask(&[&["--link-static", "--libs"], &COMPONENTS[..]].concat()).split_whitespace() {
        // Debian names Polly here whether or not it is installed; nothing of ours calls it.
        if let Some(name) = flag.strip_prefix("-l").filter(|name| name.starts_with("LLVM")) {
            println!("cargo::rustc-link-lib=static:-bundle={name}");
        }
    }
    println!("cargo::rustc-link-lib=z");
    println!("cargo::rustc-link-lib=zstd");
    println!("cargo::rustc-env=OFFLOAD_LLVM_VERSION={}", ask(&["--version"]));
}

fn find_llvm_config() -> PathBuf {
    let candidates = match std::env::var_os(PREFIX_VARIABLE) {
        Some(prefix) => vec![PathBuf::from(prefix).join("bin/llvm-config")],
        None => vec!["llvm-config-22".into(), "llvm-config".into()],
    };
    let is_22 = |path: &PathBuf| run(path, &["--version"]).is_some_and(|version| version.starts_with("22."));
    candidates.into_iter().find(is_22).unwrap_or_else(|| {
        panic!("LLVM 22 was not found: install llvm-22-dev, or set {PREFIX_VARIABLE} to the folder that holds it")
    })
}

fn run(program: &PathBuf, args: &[&str]) -> Option<String> {
    let output = Command::new(program).args(args).output().ok().filter(|output| output.status.success())?;
    Some(String::from_utf8_lossy(&output.stdout).trim().to_owned())
}
