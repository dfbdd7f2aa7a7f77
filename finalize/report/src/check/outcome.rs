//! What a check found.

use std::fmt;

use serde::Serialize;

use super::Forbidden;
use crate::table::counted;
use crate::{Format, Property};
use offload_targets::names::{printable, readable};

/// The result of [`check`](super::check). `Display` lists the offenders.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Outcome {
    /// One for each kernel of each image, then one for each required pattern of each target.
    pub verdicts: Vec<Verdict>,
}

impl Outcome {
    /// Whether nothing was violated.
    pub fn passed(&self) -> bool {
        self.failures().next().is_none()
    }

    /// The verdicts that have violations.
    pub fn failures(&self) -> impl Iterator<Item = &Verdict> {
        self.verdicts.iter().filter(|verdict| !verdict.violations.is_empty())
    }
}

/// How one kernel, or one requirement, fared.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Verdict {
    /// The image's target.
    pub target: String,
    /// The image's format, or `None` for a requirement, which any image of the target can meet.
    pub format: Option<Format>,
    /// The kernel's symbol, or the required pattern.
    pub kernel: String,
    /// Empty if it passed.
    pub violations: Vec<Violation>,
}

impl Verdict {
    /// The target, with the format if another can have the same kernel for the same target.
    pub(super) fn image_name(&self) -> String {
        format!("{}{}", self.target, if self.format == Some(Format::Ptx) { " (PTX)" } else { "" })
    }
}

/// One way in which a policy is broken.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(tag = "kind", rename_all = "kebab-case")]
pub enum Violation {
    /// The kernel uses something that is forbidden.
    Uses {
        /// What it uses.
        forbidden: Forbidden,
    },
    /// A figure is above its maximum, or below its minimum.
    Budget {
        /// Which figure.
        property: Property,
        /// What the kernel has.
        value: u64,
        /// What the policy allows.
        limit: u64,
    },
    /// The image cannot show whether the policy holds.
    Unanswerable {
        /// What the policy asks about.
        property: Property,
        /// Why there is no answer.
        reason: &'static str,
    },
    /// No kernel matches a required pattern.
    Missing,
}

impl fmt::Display for Violation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Uses { forbidden } => write!(f, "uses {forbidden}, which is forbidden"),
            Self::Budget { property, value, limit } if value > limit => {
                write!(f, "{property}: {value}, above the maximum of {limit}")
            }
            Self::Budget { property, value, limit } => write!(f, "{property}: {value}, below the minimum of {limit}"),
            Self::Unanswerable { property, reason } => write!(f, "{property} cannot be checked: {reason}"),
            Self::Missing => f.write_str("is required, but no kernel matches"),
        }
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for verdict in self.failures() {
            writeln!(f, "{}: {}", printable(&verdict.image_name()), readable(&verdict.kernel))?;
            verdict.violations.iter().try_for_each(|violation| writeln!(f, "    {violation}"))?;
        }
        let kernels = self.verdicts.iter().filter(|verdict| verdict.format.is_some()).count();
        let violations = self.verdicts.iter().map(|verdict| verdict.violations.len()).sum();
        writeln!(f, "{} checked, {}", counted(kernels, "kernel"), counted(violations, "violation"))
    }
}
