//! The flags of rustc's `llvm-bitcode-linker`.

use offload::Result;
use offload::link_line::Words;

use crate::command::{Command, wrong};

/// Takes the next flag if it is one of these, and says whether it was.
pub fn take(command: &mut Command, words: &mut Words) -> Result<bool> {
    if words.flag(&["debug"]) {
        command.strip_debug = false;
    } else if let Some(triple) = words.text(&["target"])? {
        if !triple.starts_with("nvptx64-") {
            return Err(wrong(format!("--target {triple}: these flags link for nvptx64 only")));
        }
    } else if let Some(processor) = words.text(&["target-cpu"])? {
        command.processor = Some(processor);
    } else if let Some(features) = words.text(&["target-feature"])? {
        command.add_features(&features)?;
    } else if let Some(level) = words.text(&["O"])? {
        command.set_level(&level)?;
    } else if let Some(path) = words.value(&["output", "o"])? {
        command.output = path.into();
    } else {
        return Ok(false);
    }
    Ok(true)
}
