//! Tells a host link from a device link, and hands it to the real lld.

use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};

use offload::link_line::LinkLine;
use offload::{Error, ErrorKind, Input};

/// Names the real lld.
const CHOSEN: &str = "OFFLOAD_LLD";
/// The programs that were tried for this link. One may be a script that starts us, or another copy of us.
const TRIED: &str = "OFFLOAD_LLD_TRIED";
/// The flags whose next word is a file, but no input.
const OTHER_FILES: [&str; 5] = ["-o", "--output", "-plugin", "-Map", "--Map"];

/// Whether lld's flags say that the link is for the host, if they say either.
pub fn is_named_by_flags(words: &[OsString]) -> Option<bool> {
    let words: Vec<_> = words.iter().map(|word| word.to_str().unwrap_or_default()).collect();
    let verdict = |(position, word): (usize, &&str)| {
        let next = words.get(position + 1).copied().unwrap_or_default();
        match *word {
            "-flavor" => (next != "gnu").then_some(true),
            "-m" => Some(next != "elf64_amdgpu"),
            _ if word.starts_with("-melf") => Some(*word != "-melf64_amdgpu"),
            _ if !word.starts_with('-') && !word.starts_with("mcpu=") => None,
            _ => word.split_once("mcpu=").map(|(_, processor)| !processor.to_ascii_lowercase().starts_with("gfx")),
        }
    };
    words.iter().enumerate().find_map(verdict)
}

/// By the flags, or else by the first input that is for one or the other, or else `otherwise`.
pub fn is_host_link(words: &[OsString], otherwise: bool) -> bool {
    let by_inputs = || {
        // The output of an earlier link is no input.
        let (line, _) = LinkLine::split(words.to_vec(), |flag| OTHER_FILES.contains(&flag)).ok()?;
        line.paths().flatten().filter(|path| path.is_file()).find_map(|path| Input::file(path).ok()?.is_for_host())
    };
    is_named_by_flags(words).or_else(by_inputs).unwrap_or(otherwise)
}

/// Becomes the real lld, with the arguments as they came. It returns only on failure.
pub fn hand_over(arguments: &[OsString]) -> Error {
    let mut tried: Vec<_> = std::env::var_os(TRIED).iter().flat_map(std::env::split_paths).collect();
    tried.extend(std::env::current_exe().and_then(|own| own.canonicalize()));
    let is_new = |path: &PathBuf| path.is_file() && !tried.contains(path);
    let Some(lld) = candidates().filter_map(|path| path.canonicalize().ok()).find(is_new) else {
        return ErrorKind::Tool.error(format!("this is a host link, but there is no real ld.lld: set {CHOSEN} to one"));
    };
    tried.push(lld.clone());
    let tried = std::env::join_paths(tried.iter().filter(|path| !path.to_string_lossy().contains(':')));
    let error =
        std::process::Command::new(&lld).arg0("ld.lld").args(arguments).env(TRIED, tried.unwrap_or_default()).exec();
    ErrorKind::Tool.error(format!("cannot run {}: {error}", lld.display()))
}

/// Where the driver would have looked: beside itself, then on the path.
fn candidates() -> impl Iterator<Item = PathBuf> {
    let chosen = std::env::var_os(CHOSEN).filter(|path| !path.is_empty()).map(PathBuf::from);
    let driver = std::fs::read_link(format!("/proc/{}/exe", std::os::unix::process::parent_id())).ok();
    let mut folders: Vec<_> = driver.as_deref().and_then(Path::parent).map(Path::to_owned).into_iter().collect();
    folders.extend(std::env::var_os("PATH").iter().flat_map(std::env::split_paths));
    let named = |name| folders.iter().map(move |folder| folder.join(name));
    let usual: Vec<_> = ["ld.lld", "ld.lld-23", "ld.lld-22"].into_iter().flat_map(named).collect();
    chosen.map_or(usual, |chosen| vec![chosen]).into_iter()
}
