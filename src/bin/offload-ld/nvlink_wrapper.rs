//! The flags of `clang-nvlink-wrapper`.

use std::path::Path;

use offload::Result;
use offload::link_line::Words;

use crate::command::{Command, Ignored};
use crate::plugin;

const IGNORED: Ignored = Ignored { plain: &["v", "m64", "allow-shlib-undefined"], with_value: &[], prefixes: &[] };

/// Takes the next flag if it is one of these, and says whether it was.
pub fn take(command: &mut Command, words: &mut Words) -> Result<bool> {
    if plugin::take(command, words)? || IGNORED.take(words)? {
    } else if words.flag(&["g", "debug"]) {
        // Clang passes this only where it would pass it to ptxas.
        command.device_debug = true;
    } else if let Some(processor) = words.text(&["arch"])? {
        command.processor = Some(processor);
    } else if let Some(folder) = words.value(&["cuda-path"])? {
        command.cuda_path = Some(folder.into());
    } else if let Some(folder) = words.value(&["ptxas-path"])? {
        // The tools come from one toolkit, whose `bin` this is.
        command.cuda_path.get_or_insert(Path::new(&folder).join(".."));
    } else if let Some(path) = words.value(&["output-file", "o"])? {
        command.output = path.into();
    } else {
        return Ok(false);
    }
    Ok(true)
}
