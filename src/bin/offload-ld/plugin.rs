//! The flags for link-time optimisation, which lld and clang-nvlink-wrapper share.

use offload::link_line::Words;
use offload::{Emit, Result};

use crate::command::{Command, Ignored, number, wrong};

/// Offload splits the work and caches it in its own way, and generates code at the level that it optimises at.
const IGNORED: Ignored = Ignored {
    plain: &["lto-whole-program-visibility", "no-lto-whole-program-visibility", "fat-lto-objects"],
    with_value: &["plugin", "lto-partitions", "lto", "thinlto-jobs", "thinlto-cache-dir", "thinlto-cache-policy"],
    prefixes: &["lto-CGO"],
};

/// The same, after `-plugin-opt=`.
const IGNORED_PLUGIN_OPTIONS: [&str; 5] =
    ["thinlto", "jobs", "lto-partitions", "cache-dir", "whole-program-visibility"];

/// LLVM's options for what Offload does itself. LLVM would do it to each unit, as if that were the whole program.
const IGNORED_LLVM_OPTIONS: [&str; 9] = [
    "amdgpu-internalize-symbols",
    "amdgpu-link-time-closed-world",
    "enable-lto-internalization",
    "force-import-all",
    "avail-extern-to-local",
    "avail-extern-gv-in-addrspace-to-local",
    "function-sections",
    "data-sections",
    "debugger-tune",
];

/// Takes the next flag if it is one of these, and says whether it was.
pub fn take(command: &mut Command, words: &mut Words) -> Result<bool> {
    if let Some(option) = words.text(&["plugin-opt"])? {
        plugin_option(command, &option)?;
    } else if let Some(option) = words.text(&["mllvm"])? {
        llvm_option(command, &option)?;
    } else if let Some(level) = words.suffix(&["lto-O"]) {
        command.set_level(&level)?;
    } else if words.flag(&["lto-emit-llvm"]) {
        command.emit = Emit::Bc;
    } else if words.flag(&["lto-emit-asm"]) {
        command.emit = Emit::Asm;
    } else if words.flag(&["save-temps"]) {
        command.save_temps = true;
    } else {
        return IGNORED.take(words);
    }
    Ok(true)
}

fn plugin_option(command: &mut Command, option: &str) -> Result<()> {
    match option.split_once('=').unwrap_or((option, "")) {
        _ if option.starts_with('-') => llvm_option(command, option)?,
        _ if option.starts_with('O') => command.set_level(&option[1..])?,
        ("mcpu", processor) => command.processor = Some(processor.into()),
        ("emit-llvm", "") => command.emit = Emit::Bc,
        ("emit-asm", "") => command.emit = Emit::Asm,
        ("save-temps", "") => command.save_temps = true,
        (name, _) if IGNORED_PLUGIN_OPTIONS.contains(&name) => {}
        _ => return Err(wrong(format!("-plugin-opt={option}: no such option is supported"))),
    }
    Ok(())
}

fn llvm_option(command: &mut Command, option: &str) -> Result<()> {
    let bare = option.trim_start_matches('-');
    match bare.split_once('=').unwrap_or((bare, "")) {
        ("mattr", features) => command.add_features(features)?,
        ("mcpu", processor) => command.processor = Some(processor.into()),
        (name @ "amdhsa-code-object-version", version) => command.code_object_version = Some(number(name, version)?),
        (name, _) if IGNORED_LLVM_OPTIONS.contains(&name) => {}
        _ => command.llvm_options.push(option.into()),
    }
    Ok(())
}
