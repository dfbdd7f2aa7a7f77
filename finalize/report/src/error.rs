//! Why an image cannot be read, or is not what was expected.

use offload_containers::Kind;

use crate::{Format, demangle};

/// Why an image cannot be read, or is not what was expected.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// The container around the images cannot be read.
    #[error(transparent)]
    Container(#[from] offload_containers::Error),
    /// The fault lies in one entry or member of a container.
    #[error("{name}: {cause}")]
    Within {
        /// The entry's id or the member's name.
        name: String,
        /// What is wrong with it.
        cause: Box<Error>,
    },
    /// The input holds no finished image.
    #[error("found {kind}{}, but no code object, cubin or PTX", with_entries(.entries))]
    NoImage {
        /// What the input is.
        kind: Kind,
        /// The device code that it holds in other forms.
        entries: Vec<String>,
    },
    /// A thin archive only names its members.
    #[error("a thin archive does not hold its members; name those files instead")]
    ThinArchive,
    /// The image is cut short or inconsistent.
    #[error("damaged {format}: {problem}")]
    Malformed {
        /// What was being read.
        format: Format,
        /// What is wrong with it.
        problem: String,
    },
    /// ptxas, and so the driver, would refuse the PTX.
    #[error("invalid PTX in line {line}{}: {problem}", in_function(.function.as_deref()))]
    InvalidPtx {
        /// Counted from 1.
        line: usize,
        /// The symbol of the function that the line is in.
        function: Option<String>,
        /// What is wrong with it.
        problem: String,
    },
    /// The code object predates version 4.
    #[error("code object v{0} is not supported; v4 and later are")]
    OldCodeObject(u32),
    /// The image is for another target.
    #[error("the image is for {found}, not {expected}")]
    WrongTarget {
        /// What was asked for.
        expected: String,
        /// What the image says.
        found: String,
    },
    /// An expected kernel is not in the image.
    #[error("kernel `{}` is missing from the image", demangle(.0))]
    MissingKernel(String),
    /// The image has a kernel that was not expected.
    #[error("the image has an unexpected kernel, `{}`", demangle(.0))]
    UnexpectedKernel(String),
    /// A kernel's symbols, code, descriptor and metadata do not agree.
    #[error("kernel `{}` is broken: {problem}", demangle(.kernel))]
    BrokenKernel {
        /// The kernel's symbol.
        kernel: String,
        /// What is wrong with it.
        problem: String,
    },
}

fn in_function(function: Option<&str>) -> String {
    function.map_or(String::new(), |name| format!(", in `{}`", demangle(name)))
}

fn with_entries(entries: &[String]) -> String {
    if entries.is_empty() { String::new() } else { format!(" with {}", entries.join(", ")) }
}

impl Format {
    pub(crate) fn malformed(self, problem: impl ToString) -> Error {
        Error::Malformed { format: self, problem: problem.to_string() }
    }
}
