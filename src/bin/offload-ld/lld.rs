//! The flags of `ld.lld`.

use offload::Result;
use offload::link_line::Words;

use crate::command::{Command, Ignored, number, wrong};
use crate::plugin;

/// The output is always a shared object with no dependencies, both hash tables and no unused section.
const IGNORED: Ignored = Ignored {
    plain: &[
        "shared",
        "Bshareable",
        "Bstatic",
        "Bdynamic",
        "static",
        "Bsymbolic",
        "Bsymbolic-functions",
        "as-needed",
        "no-as-needed",
        "allow-shlib-undefined",
        "no-allow-shlib-undefined",
        "undefined-version",
        "no-undefined-version",
        "gc-sections",
        "no-gc-sections",
        "eh-frame-hdr",
        "no-eh-frame-hdr",
        "enable-new-dtags",
        "disable-new-dtags",
        "export-dynamic",
        "E",
        "no-pie",
        "nostdlib",
        "build-id",
        "discard-all",
        "discard-locals",
        "x",
        "X",
        "demangle",
        "no-demangle",
        "color-diagnostics",
        "no-color-diagnostics",
        "verbose",
        "v",
    ],
    with_value: &["hash-style", "icf", "compress-debug-sections", "soname", "rpath", "rpath-link", "error-limit", "O"],
    prefixes: &["build-id=", "color-diagnostics="],
};

/// The same, after `-z`.
const IGNORED_KEYWORDS: [&str; 10] = [
    "noexecstack",
    "relro",
    "norelro",
    "now",
    "lazy",
    "text",
    "separate-code",
    "noseparate-code",
    "max-page-size",
    "common-page-size",
];

/// Takes the next flag if it is one of these, and says whether it was.
pub fn take(command: &mut Command, words: &mut Words) -> Result<bool> {
    if words.flag(&["Os", "Oz"]) {
        command.set_level("s")?;
    } else if plugin::take(command, words)? || IGNORED.take(words)? {
    } else if words.flag(&["no-undefined"]) {
        command.allow_undefined = Some(false);
    } else if let Some(policy) = words.text(&["unresolved-symbols"])? {
        command.allow_undefined = Some(match &*policy {
            "ignore-all" | "ignore-in-object-files" => true,
            "report-all" | "ignore-in-shared-libs" => false,
            _ => return Err(wrong(format!("--unresolved-symbols={policy}: there is no such policy"))),
        });
    } else if words.flag(&["strip-debug", "strip-all", "S", "s"]) {
        command.strip_debug = true;
    } else if words.flag(&["fatal-warnings"]) {
        command.reports.fatal_warnings = true;
    } else if words.flag(&["no-fatal-warnings"]) {
        command.reports.fatal_warnings = false;
    } else if words.flag(&["no-warnings", "w"]) {
        command.reports.no_warnings = true;
    } else if let Some(path) = words.value(&["Map"])? {
        command.reports.map = Some(path.into());
    } else if words.flag(&["print-map", "M"]) {
        command.reports.map = Some("-".into());
    } else if let Some(path) = words.value(&["why-extract"])? {
        command.reports.extractions = Some(path.into());
    } else if let Some(symbol) = entry(words)? {
        // A GPU has no entry point, so this only links the symbol.
        command.line.require(symbol);
    } else if let Some(count) = words.text(&["threads"])? {
        command.threads = Some(number("--threads", &count)?);
    } else if let Some(path) = words.value(&["output", "o"])? {
        command.output = path.into();
    } else if let Some(keyword) = words.text(&["z"])? {
        match keyword.split_once('=').map_or(&*keyword, |(name, _)| name) {
            "defs" | "undefs" => command.allow_undefined = Some(keyword == "undefs"),
            name if IGNORED_KEYWORDS.contains(&name) => {}
            _ => return Err(wrong(format!("-z {keyword}: no such keyword is supported"))),
        }
    } else if let Some(kind) = words.text(&["flavor", "m"])? {
        if !["gnu", "elf64_amdgpu"].contains(&&*kind) {
            return Err(wrong(format!("{kind}: GPU code is linked with -flavor gnu -m elf64_amdgpu")));
        }
    } else {
        return Ok(false);
    }
    Ok(true)
}

/// Takes `--entry` or `-e`. The short one must stand alone, or it would match each long flag that starts with an e.
fn entry(words: &mut Words) -> Result<Option<String>> {
    if words.peek() == "-e" { words.text(&["e"]) } else { words.text(&["entry"]) }
}
