//! The spellings of a flag that ld accepts.

use std::collections::VecDeque;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;

use offload_linker::Result;

use super::wrong;

/// The words of a command line that are still to be parsed.
///
/// Flags are named without dashes. One of a single letter is written `-x`, `-x VALUE` or `-xVALUE`; a longer one has
/// one dash or two, and its value after `=` or in the next word. So try `library` before `l`.
#[derive(Clone, Debug)]
pub struct Words(VecDeque<OsString>);

impl Words {
    /// All of a command line but the program's name.
    pub fn new(arguments: Vec<OsString>) -> Self {
        Self(arguments.into())
    }

    /// Whether all are taken.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The next word, which is empty at the end.
    pub fn peek(&self) -> &OsStr {
        self.0.front().map_or(OsStr::new(""), OsString::as_os_str)
    }

    /// Takes the next word if it is no flag.
    pub fn operand(&mut self) -> Option<OsString> {
        if self.peek().as_bytes().starts_with(b"-") { None } else { self.next() }
    }

    /// Takes the next word if it is one of these flags, which have no value.
    pub fn flag(&mut self, names: &[&str]) -> bool {
        names.iter().any(|name| self.after(name) == Some(b"")) && self.next().is_some()
    }

    /// Takes the next word if it begins as one of these flags does, and gives the rest, such as the 3 of `--lto-O3`.
    pub fn suffix(&mut self, names: &[&str]) -> Option<String> {
        let rest = String::from_utf8_lossy(names.iter().find_map(|name| self.after(name))?).into_owned();
        self.next().map(|_| rest)
    }

    /// Takes one of these flags with its value.
    pub fn value(&mut self, names: &[&str]) -> Result<Option<OsString>> {
        for name in names {
            let joined = match self.after(name) {
                Some([]) => None,
                Some(value) if name.len() == 1 => Some(OsStr::from_bytes(value).to_owned()),
                Some([b'=', value @ ..]) => Some(OsStr::from_bytes(value).to_owned()),
                _ => continue,
            };
            let flag = self.next().unwrap_or_default();
            let value = joined.or_else(|| self.next());
            return value.map(Some).ok_or_else(|| wrong(format!("{} needs a value", flag.display())));
        }
        Ok(None)
    }

    /// As [`Self::value`], for a value that is not a path.
    pub fn text(&mut self, names: &[&str]) -> Result<Option<String>> {
        let as_text = |value: OsString| value.into_string().map_err(|it| wrong(format!("{it:?} is not UTF-8 text")));
        self.value(names)?.map(as_text).transpose()
    }

    /// What follows the dashes and `name` in the next word.
    fn after(&self, name: &str) -> Option<&[u8]> {
        let word = self.peek().as_bytes().strip_prefix(b"-")?;
        word.strip_prefix(b"-").filter(|_| name.len() > 1).unwrap_or(word).strip_prefix(name.as_bytes())
    }
}

impl Iterator for Words {
    type Item = OsString;

    fn next(&mut self) -> Option<OsString> {
        self.0.pop_front()
    }
}
