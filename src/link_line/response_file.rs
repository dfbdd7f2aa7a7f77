//! `@FILE`, with the quoting of GNU ld and lld.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

use offload_linker::Result;

use super::{read_text, wrong};

const MAX_NESTING: usize = 16;
/// Files that each name the next one twice would otherwise grow without bound.
const MAX_FILES: usize = 4096;
const MAX_BYTES: usize = 64 << 20;

/// Replaces each `@FILE` with the words in that file. Paths in it are relative to the working folder.
pub fn expand_response_files(arguments: impl IntoIterator<Item = OsString>) -> Result<Expansion> {
    let mut expansion = Expansion::default();
    arguments.into_iter().try_for_each(|word| expansion.add(word, 0))?;
    Ok(expansion)
}

/// A command line without response files.
#[derive(Debug, Default)]
pub struct Expansion {
    /// Its words.
    pub words: Vec<OsString>,
    /// The response files that were read.
    pub files: Vec<PathBuf>,
    bytes: usize,
}

impl Expansion {
    fn add(&mut self, word: OsString, depth: usize) -> Result<()> {
        let Some(path) = word.as_bytes().strip_prefix(b"@").map(|path| Path::new(OsStr::from_bytes(path))) else {
            self.words.push(word);
            return Ok(());
        };
        let refuse = |cause: &str| wrong(format!("{}: {cause}", path.display()));
        if depth == MAX_NESTING {
            return Err(refuse(&format!("response files are nested more than {MAX_NESTING} deep, or name themselves")));
        }
        let text = read_text(path)?;
        self.files.push(path.to_owned());
        self.bytes += text.len();
        if self.files.len() > MAX_FILES || self.bytes > MAX_BYTES {
            return Err(refuse(&format!("the limit is {MAX_FILES} response files, of {} MiB in all", MAX_BYTES >> 20)));
        }
        let words = split(&text).ok_or_else(|| refuse("a quotation is not closed"))?;
        words.into_iter().try_for_each(|word| self.add(OsString::from_vec(word), depth + 1))
    }
}

/// White space divides words, either kind of quote groups them, and a backslash escapes anywhere.
fn split(text: &[u8]) -> Option<Vec<Vec<u8>>> {
    let (mut words, mut word, mut quote) = (Vec::new(), None::<Vec<u8>>, None);
    let mut bytes = text.iter().copied();
    while let Some(byte) = bytes.next() {
        match byte {
            b'\\' => word.get_or_insert_default().push(bytes.next().unwrap_or(b'\\')),
            _ if quote == Some(byte) => quote = None,
            b'"' | b'\'' if quote.is_none() => {
                quote = Some(byte);
                word.get_or_insert_default();
            }
            b' ' | b'\t' | b'\n' if quote.is_none() => words.extend(word.take()),
            _ => word.get_or_insert_default().push(byte),
        }
    }
    words.extend(word);
    quote.is_none().then_some(words)
}

#[cfg(test)]
mod tests {
    use super::split;

    #[test]
    fn quotes_group_and_backslashes_escape() {
        let words = split(b"a\\ b 'c \"d\"'\n\t\"e\\\"f\"g '' h\\\\").unwrap();
        assert_eq!(words, ["a b", "c \"d\"", "e\"fg", "", "h\\"].map(str::as_bytes));
        assert_eq!(split(b"a 'b"), None);
    }
}
