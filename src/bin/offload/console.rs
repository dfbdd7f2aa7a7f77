//! Standard output, standard error and the exit status.

use std::fmt::Display;
use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

pub type Outcome<T = ()> = Result<T, Failure>;

pub enum Failure {
    /// The work failed.
    Work(String),
    /// The flags or the settings are wrong.
    Call(String),
    /// The answer is no, and has been printed.
    Refused,
}

impl Failure {
    pub fn call(message: impl ToString) -> Self {
        Self::Call(message.to_string())
    }

    pub fn in_file(path: &Path, cause: impl Display) -> Self {
        Self::Work(format!("{}: {cause}", path.display()))
    }

    pub fn report(self) -> ExitCode {
        if let Self::Work(message) | Self::Call(message) = &self {
            note(format_args!("error: {message}\n"));
        }
        ExitCode::from(if matches!(self, Self::Call(_)) { 2 } else { 1 })
    }
}

impl From<offload::Error> for Failure {
    fn from(error: offload::Error) -> Self {
        Self::Work(error.message)
    }
}

/// Writes to standard error. If that fails there is nowhere left to say so.
pub fn note(text: impl Display) {
    std::io::stderr().write_all(text.to_string().as_bytes()).ok();
}

/// Writes a report to standard output. A reader may stop early, as `head` does.
pub fn print(text: impl AsRef<[u8]>) -> Outcome {
    write_out(text.as_ref()).or_else(|it| if it.kind() == ErrorKind::BrokenPipe { Ok(()) } else { Err(unwritten(it)) })
}

pub fn print_json(value: &impl serde::Serialize) -> Outcome {
    print(serde_json::to_string_pretty(value).map_err(|error| Failure::Work(error.to_string()))? + "\n")
}

/// Writes a file whole, or for `-` all of it to standard output.
pub fn write(path: &Path, data: &[u8]) -> Outcome {
    if is_standard_output(path) { write_out(data).map_err(unwritten) } else { Ok(offload::write_file(path, data)?) }
}

pub fn is_standard_output(path: &Path) -> bool {
    path.as_os_str() == "-"
}

/// Refuses to write over a file that is being read.
pub fn keep_apart(output: &Path, inputs: impl IntoIterator<Item = PathBuf>) -> Outcome {
    use std::os::unix::fs::MetadataExt;
    let identity = |path: &Path| path.metadata().ok().filter(|it| it.is_file()).map(|it| (it.dev(), it.ino()));
    let Some(old) = identity(output).filter(|_| !is_standard_output(output)) else { return Ok(()) };
    inputs.into_iter().find(|input| identity(input) == Some(old)).map_or(Ok(()), |input| {
        Err(Failure::Call(format!("writing {} would replace the input {}", output.display(), input.display())))
    })
}

fn write_out(data: &[u8]) -> std::io::Result<()> {
    let mut out = std::io::stdout().lock();
    out.write_all(data).and_then(|()| out.flush())
}

fn unwritten(error: std::io::Error) -> Failure {
    Failure::Work(format!("cannot write to standard output: {error}"))
}
