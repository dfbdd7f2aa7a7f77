//! The temporary folder that a CUDA tool runs in. File names are relative, so no path ends up in an output.

use std::path::Path;
use std::process::{Command, ExitStatus};

use tempfile::TempDir;

use super::Error;

pub struct Scratch<'a> {
    bin: &'a Path,
    folder: TempDir,
}

/// A tool that has ended.
pub struct Run {
    pub tool: &'static str,
    pub status: ExitStatus,
    /// All that it printed.
    pub log: String,
}

impl<'a> Scratch<'a> {
    pub fn new(bin: &'a Path) -> Result<Self, Error> {
        let folder = TempDir::with_prefix("offload-").map_err(failure("make a folder in", &std::env::temp_dir()))?;
        Ok(Self { bin, folder })
    }

    pub fn write(&self, name: &str, contents: &[u8]) -> Result<(), Error> {
        let path = self.folder.path().join(name);
        std::fs::write(&path, contents).map_err(failure("write", &path))
    }

    pub fn read(&self, name: &str) -> Result<Vec<u8>, Error> {
        let path = self.folder.path().join(name);
        std::fs::read(&path).map_err(failure("read", &path))
    }

    pub fn run(&self, tool: &'static str, arguments: &[String]) -> Result<Run, Error> {
        let path = self.bin.join(tool);
        let output =
            Command::new(&path).args(arguments).current_dir(&self.folder).output().map_err(failure("run", &path))?;
        let log = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
        Ok(Run { tool, status: output.status, log })
    }
}

fn failure(action: &'static str, path: &Path) -> impl FnOnce(std::io::Error) -> Error {
    move |source| Error::Io { action, path: path.to_owned(), source }
}
