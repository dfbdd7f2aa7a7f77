//! Why a container cannot be read.

use offload_targets::Target;

use crate::Kind;

/// Why a container cannot be read, or has nothing for a target.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// The input is cut short or inconsistent.
    #[error("damaged {format}: {problem}")]
    Malformed {
        /// What was being read.
        format: Kind,
        /// What is wrong with it.
        problem: String,
    },
    /// The container is of a version that is not known.
    #[error("{format} version {version} is not supported")]
    UnsupportedVersion {
        /// What was being read.
        format: Kind,
        /// The version that it states.
        version: u32,
    },
    /// The input is beyond one of the stated limits.
    #[error("past the limit of {limit} {what}")]
    TooLarge {
        /// What is counted.
        what: &'static str,
        /// The most that is allowed.
        limit: u64,
    },
    /// The input is of a kind that has no entries.
    #[error("expected an offload bundle, an offload binary, a fatbin or a host object, but found {0}")]
    NotAContainer(Kind),
    /// A translation unit has no entry that suits the target.
    #[error(
        "no entry for {}; the entries are {}",
        .target.map_or("amdgcnspirv".to_owned(), |target| target.to_string()),
        .available.join(", ")
    )]
    NoEntry {
        /// What was asked for; `None` is amdgcnspirv.
        target: Option<Target>,
        /// The ids that the translation unit has.
        available: Vec<String>,
    },
}

impl Error {
    pub(crate) fn malformed(format: Kind, problem: impl ToString) -> Self {
        Self::Malformed { format, problem: problem.to_string() }
    }
}
