//! The part of a command line that says what to link, in ld's language.
//!
//! It is parsed by hand because order matters, as with `--whole-archive`, and because a long flag may have one dash.

mod response_file;
mod version_script;
mod words;

use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use offload_containers::{Kind, identify};
use offload_linker::{Error, ErrorKind, Input, Options, Pull, Result};

pub use self::response_file::{Expansion, expand_response_files};
pub use self::words::Words;

/// What a command line asks to link. Parsing opens no file.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct LinkLine {
    /// The folders of `-L`. As with ld, each serves every `-l`, wherever it stands.
    pub folders: Vec<PathBuf>,
    /// Whether `-r` asks for an output that can be linked again.
    pub relocatable: bool,
    items: Vec<(Item, State)>,
    required: Vec<String>,
    exports: Vec<String>,
    version_scripts: Vec<PathBuf>,
    state: State,
    pushed: Vec<bool>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
enum Item {
    File(PathBuf),
    Library(OsString),
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
struct State {
    whole_archive: bool,
    in_lib: bool,
}

impl LinkLine {
    /// Takes its own flags and the files out of `arguments`, and returns the others in their order. `takes_value` says
    /// whether another flag, as it is written, is followed by a value. All words after `--` are files.
    pub fn split(arguments: Vec<OsString>, takes_value: impl Fn(&str) -> bool) -> Result<(Self, Vec<OsString>)> {
        let (mut line, mut words, mut others) = (Self::default(), Words::new(arguments), Vec::new());
        while !words.is_empty() {
            if !line.take(&mut words)? {
                let count = if words.peek().to_str().is_some_and(&takes_value) { 2 } else { 1 };
                others.extend(words.by_ref().take(count));
            }
        }
        Ok((line, others))
    }

    /// Takes the next word if it is a file or one of its own flags, and says whether it was.
    pub fn take(&mut self, words: &mut Words) -> Result<bool> {
        if words.peek() == "--" {
            words.skip(1).for_each(|word| self.add(Item::File(word.into())));
        } else if let Some(file) = words.operand() {
            self.add(Item::File(file.into()));
        } else if words.flag(&["whole-archive"]) {
            self.state.whole_archive = true;
        } else if words.flag(&["no-whole-archive"]) {
            self.state.whole_archive = false;
        } else if words.flag(&["push-state"]) {
            self.pushed.push(self.state.whole_archive);
        } else if words.flag(&["pop-state"]) {
            self.state.whole_archive = self.pushed.pop().ok_or_else(|| wrong("--pop-state has no --push-state"))?;
        } else if words.flag(&["start-lib"]) {
            if std::mem::replace(&mut self.state.in_lib, true) {
                return Err(wrong("--start-lib cannot be nested"));
            }
        } else if words.flag(&["end-lib"]) {
            if !std::mem::take(&mut self.state.in_lib) {
                return Err(wrong("--end-lib has no --start-lib"));
            }
        } else if words.flag(&["start-group", "end-group", "(", ")"]) {
            // Every archive is searched for every symbol, so the whole line is one group.
        } else if words.flag(&["r", "relocatable"]) {
            self.relocatable = true;
        } else if let Some(script) = words.value(&["version-script"])? {
            self.version_scripts.push(script.into());
        } else if let Some(symbol) = words.text(&["export-symbol"])? {
            self.exports.push(version_script::literal(&symbol));
            self.required.push(symbol);
        } else if let Some(pattern) = words.text(&["export-dynamic-symbol"])? {
            self.exports.push(pattern);
        } else if let Some(symbol) = words.text(&["undefined", "u"])? {
            self.require(symbol);
        } else if let Some(folder) = words.value(&["library-path", "L"])? {
            self.folders.push(folder.into());
        } else if let Some(name) = words.value(&["library", "l"])? {
            self.add(Item::Library(name));
        } else {
            return Ok(false);
        }
        Ok(true)
    }

    /// Has the archive member that defines a symbol linked, as `-u` does.
    pub fn require(&mut self, symbol: String) {
        self.required.push(symbol);
    }

    fn add(&mut self, item: Item) {
        self.items.push((item, self.state));
    }

    /// The file of each input, or why it has none.
    pub fn paths(&self) -> impl Iterator<Item = Result<PathBuf>> {
        self.items.iter().map(|(item, _)| match item {
            Item::File(path) => Ok(path.clone()),
            Item::Library(name) => self.find_library(name),
        })
    }

    /// Finds and reads the inputs.
    pub fn inputs(&self) -> Result<Vec<Input>> {
        Error::gather(self.paths().zip(&self.items).map(|(path, (_, state))| {
            let input = Input::file(path?)?;
            let pull = match state {
                State { whole_archive: true, in_lib } if !in_lib || identify(input.data()) == Kind::Archive => {
                    Pull::Whole
                }
                State { in_lib: true, .. } => Pull::OnNeed,
                _ => Pull::Usual,
            };
            Ok(input.pull(pull))
        }))
    }

    /// The version scripts, in order.
    pub fn version_scripts(&self) -> &[PathBuf] {
        &self.version_scripts
    }

    /// Every file that the line reads, given its [`Self::inputs`]: those, their thin members and the version scripts.
    pub fn files_read(&self, inputs: &[Input]) -> Result<Vec<PathBuf>> {
        let mut files = Error::gather(self.paths())?;
        files.extend(inputs.iter().flat_map(Input::thin_members));
        files.extend_from_slice(&self.version_scripts);
        Ok(files)
    }

    /// Adds the symbols that the line requires and exports, reading any version scripts.
    pub fn apply(&self, options: &mut Options) -> Result<()> {
        options.required.extend_from_slice(&self.required);
        options.exports.extend_from_slice(&self.exports);
        for path in &self.version_scripts {
            let globals = version_script::globals(&String::from_utf8_lossy(&read_text(path)?));
            options.exports.extend(globals.map_err(|cause| wrong(format!("{}:{cause}", path.display())))?);
        }
        Ok(())
    }

    fn find_library(&self, name: &OsString) -> Result<PathBuf> {
        let file = match name.as_bytes().strip_prefix(b":") {
            Some(exact) => exact.to_vec(),
            None => [b"lib", name.as_bytes(), b".a"].concat(),
        };
        let file = Path::new(std::ffi::OsStr::from_bytes(&file));
        self.folders.iter().map(|folder| folder.join(file)).find(|path| path.is_file()).ok_or_else(|| {
            let folders: Vec<_> = self.folders.iter().map(|folder| folder.display().to_string()).collect();
            let place = if folders.is_empty() { "any folder, as there is no -L".into() } else { folders.join(", ") };
            ErrorKind::Io.error(format!("cannot find -l{}: {} is not in {place}", name.display(), file.display()))
        })
    }
}

fn wrong(message: impl ToString) -> Error {
    ErrorKind::Options.error(message)
}

/// A response file or a version script, with no byte order mark and with `\n` at the end of each line.
///
/// It stays bytes, since a path in it need not be UTF-8.
fn read_text(path: &Path) -> Result<Vec<u8>> {
    use std::io::Read;
    const MAX_BYTES: u64 = 64 << 20;
    let mut bytes = Vec::new();
    (std::fs::File::open(path).and_then(|file| file.take(MAX_BYTES + 1).read_to_end(&mut bytes)))
        .map_err(|error| ErrorKind::Io.error(format!("{}: {error}", path.display())))?;
    if bytes.len() as u64 > MAX_BYTES {
        return Err(wrong(format!("{}: the limit is {} MiB", path.display(), MAX_BYTES >> 20)));
    }
    if bytes.contains(&0) {
        return Err(wrong(format!("{}: this is not UTF-8 text; save it as UTF-8", path.display())));
    }
    let mut text = Vec::with_capacity(bytes.len());
    let mut previous = 0;
    for &byte in bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes) {
        match (previous, byte) {
            (b'\r', b'\n') => {}
            (_, b'\r') => text.push(b'\n'),
            _ => text.push(byte),
        }
        previous = byte;
    }
    Ok(text)
}
