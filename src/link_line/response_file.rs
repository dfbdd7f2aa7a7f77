//! `@FILE`, with the quoting of GNU ld and lld.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use offload_linker::Result;

use super::{read_text, wrong};

const MAX_NESTING: usize = 16;
/// Files that each name the next one twice would otherwise grow without bound.
const MAX_FILES: usize = 4096;
const MAX_BYTES: usize = 64 << 20;

/// Replaces each `@FILE` with the words in that file. Paths in it are relative to the working folder.
pub fn expand_response_files(arguments: impl IntoIterator<Item = OsString>) -> Result<Vec<OsString>> {
    let mut expansion = Expansion::default();
    arguments.into_iter().try_for_each(|word| expansion.add(word, 0))?;
    Ok(expansion.words)
}

#[derive(Default)]
struct Expansion {
    words: Vec<OsString>,
    files: usize,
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
        (self.files, self.bytes) = (self.files + 1, self.bytes + text.len());
        if self.files > MAX_FILES || self.bytes > MAX_BYTES {
            return Err(refuse(&format!("the limit is {MAX_FILES} response files, of {} MiB in all", MAX_BYTES >> 20)));
        }
        let words = split(&text).ok_or_else(|| refuse("a quotation is not closed"))?;
        words.into_iter().try_for_each(|word| self.add(word.into(), depth + 1))
    }
}

/// White space divides words, either kind of quote groups them, and a backslash escapes anywhere.
fn split(text: &str) -> Option<Vec<String>> {
    let (mut words, mut word, mut quote) = (Vec::new(), None::<String>, None);
    let mut characters = text.chars();
    while let Some(character) = characters.next() {
        match character {
            '\\' => word.get_or_insert_default().push(characters.next().unwrap_or('\\')),
            _ if quote == Some(character) => quote = None,
            '"' | '\'' if quote.is_none() => {
                quote = Some(character);
                word.get_or_insert_default();
            }
            ' ' | '\t' | '\r' | '\n' if quote.is_none() => words.extend(word.take()),
            _ => word.get_or_insert_default().push(character),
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
        let words = split("a\\ b 'c \"d\"'\n\t\"e\\\"f\"g '' h\\\\").unwrap();
        assert_eq!(words, ["a b", "c \"d\"", "e\"fg", "", "h\\"]);
        assert_eq!(split("a 'b"), None);
    }
}
