//! Runs LLVM's tools.

use std::io::Write;
use std::path::PathBuf;
use std::process::{Command, Output, Stdio};
use std::sync::LazyLock;

static BIN: LazyLock<PathBuf> = LazyLock::new(|| {
    let output = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/../../tools/get-llvm")).output().unwrap();
    PathBuf::from(String::from_utf8(output.stdout).unwrap().trim()).join("bin")
});

pub fn try_run(tool: &str, arguments: &[&str], input: &[u8]) -> Output {
    let mut command = Command::new(BIN.join(tool));
    command.args(arguments).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = command.spawn().unwrap();
    // These tools read all their input before they write.
    child.stdin.take().unwrap().write_all(input).unwrap();
    child.wait_with_output().unwrap()
}

pub fn run(tool: &str, arguments: &[&str], input: &[u8]) -> Vec<u8> {
    let output = try_run(tool, arguments, input);
    assert!(output.status.success(), "{tool}: {}", String::from_utf8_lossy(&output.stderr));
    output.stdout
}

/// Verifies a module, and prints it in LLVM's own way.
pub fn verified(module: impl AsRef<[u8]>) -> String {
    String::from_utf8(run("opt", &["-S", "-passes=verify"], module.as_ref())).unwrap()
}

pub fn optimized(module: impl AsRef<[u8]>) -> String {
    String::from_utf8(run("opt", &["-S", "-O2"], module.as_ref())).unwrap()
}

/// The operand of the `ret` of a function.
pub fn returned<'a>(module: &'a str, function: &str) -> &'a str {
    let (_, rest) = module.split_once(&format!("@{function}(")).unwrap();
    rest.lines().find_map(|line| line.strip_prefix("  ret ")).unwrap()
}
