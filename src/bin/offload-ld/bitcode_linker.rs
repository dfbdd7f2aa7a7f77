//! The flags of rustc's `llvm-bitcode-linker`.

use offload::Result;
use offload::link_line::Words;

use crate::command::{Command, Ignored, wrong};

/// rustc passes `--debug` whether or not there is debug info. It is kept if the inputs have it.
const IGNORED: Ignored = Ignored { plain: &["debug"], with_value: &[], prefixes: &[] };

/// Takes the next flag if it is one of these, and says whether it was.
pub fn take(command: &mut Command, words: &mut Words) -> Result<bool> {
    if IGNORED.take(words)? {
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
