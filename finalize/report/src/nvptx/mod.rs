//! PTX and cubins.

mod call_graph;
mod cubin;
mod features;
mod ptx;
mod tokens;
mod validate;

pub(crate) use cubin::read_cubin;
pub(crate) use ptx::read_ptx;
pub use validate::lowest_ptx_version;
pub(crate) use validate::validate;

use crate::{Argument, Error, Format};

/// What PTX or a cubin offers to a link, and needs from it.
#[derive(Default)]
#[expect(missing_docs, reason = "the names are ld's")]
pub struct NvptxSymbols {
    pub target: String,
    pub strong: Vec<String>,
    pub weak: Vec<String>,
    /// Each with its size and its alignment.
    pub common: Vec<(String, u64, u32)>,
    pub undefined: Vec<String>,
}

/// Reads the symbols of PTX or of a relocatable cubin.
pub fn nvptx_symbols(bytes: &[u8]) -> Result<NvptxSymbols, Error> {
    match bytes.starts_with(goblin::elf::header::ELFMAG) {
        true => cubin::symbols(bytes),
        false => ptx::symbols(bytes).map_err(|problem| Format::Ptx.malformed(problem)),
    }
}

/// The text of a kernel, from `.entry` to the end of its body.
pub(crate) fn definition<'a>(ptx: &'a [u8], kernel: &str) -> Option<&'a [u8]> {
    let mut tokens = tokens::Tokens(ptx);
    loop {
        let keyword = tokens.find(|&token| token == b".entry")?;
        let start = ptx.len() - tokens.0.len() - keyword.len();
        if !tokens.take_if(kernel.as_bytes()) {
            continue;
        }
        let (mut depth, mut previous) = (0, keyword);
        while let Some(token) = tokens.next() {
            match token {
                // This was only a declaration. A `.pragma "text";` may stand before a body.
                b";" if depth == 0 && !previous.starts_with(b"\"") => break,
                b"{" => depth += 1,
                b"}" if depth <= 1 => return Some(&ptx[start..ptx.len() - tokens.0.len()]),
                b"}" => depth -= 1,
                _ => {}
            }
            previous = token;
        }
    }
}

/// NVIDIA's formats do not tell a pointer from any other value.
fn argument(offset: u64, size: u64) -> Argument {
    Argument { offset, size, kind: "by_value".to_owned() }
}

fn argument_size(arguments: &[Argument]) -> u64 {
    arguments.last().map_or(0, |last| last.offset.saturating_add(last.size))
}
