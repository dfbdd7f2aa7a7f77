//! Runs LLVM's tools.

use std::path::PathBuf;
use std::process::Command;
use std::sync::LazyLock;

static BINDIR: LazyLock<PathBuf> = LazyLock::new(|| {
    let output = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/../../tools/get-llvm")).output().unwrap();
    PathBuf::from(String::from_utf8(output.stdout).unwrap().trim()).join("bin")
});

/// Runs an LLVM tool on files with these contents, and returns what it prints.
pub fn tool(command: &str, inputs: &[&[u8]]) -> Vec<u8> {
    let folder = tempfile::tempdir().unwrap();
    let mut words = command.split(' ');
    let mut process = Command::new(BINDIR.join(words.next().unwrap()));
    process.args(words).current_dir(&folder);
    for (number, input) in inputs.iter().enumerate() {
        std::fs::write(folder.path().join(number.to_string()), input).unwrap();
        process.arg(number.to_string());
    }
    let output = process.output().unwrap();
    let printed = |bytes| String::from_utf8_lossy(bytes);
    assert!(output.status.success(), "{command}: {}{}", printed(&output.stderr), printed(&output.stdout));
    output.stdout
}
