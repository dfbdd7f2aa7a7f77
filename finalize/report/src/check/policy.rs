//! The `[check]` table of `offload.toml`.

use std::fmt;

use offload_targets::Target;
use serde::{Deserialize, Serialize};
use wildmatch::WildMatch;

/// What images are held to.
///
/// A pattern has `*` for any text and `?` for any one character. It must match the whole of a kernel's symbol, of its
/// demangled name, or of that name without return type and parameters.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case", expecting = "a table")]
pub struct Policy {
    /// What no kernel may use.
    pub forbid: Vec<Forbidden>,
    /// The most registers for a thread: VGPRs and AGPRs on AMD.
    pub max_registers: Option<u64>,
    /// The most bytes of static LDS or shared memory.
    pub max_lds: Option<u64>,
    /// The most bytes of scratch or stack for a thread.
    pub max_scratch: Option<u64>,
    /// The fewest waves on a SIMD (AMD) or warps on a multiprocessor (NVIDIA).
    pub min_occupancy: Option<u64>,
    /// Patterns that must each match a kernel, for every target.
    pub require: Vec<String>,
    /// Settings for some kernels. Each that a rule has replaces the one above, and a later rule beats an earlier one.
    pub kernel: Vec<KernelRule>,
}

/// One `[[check.kernel]]` entry.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case", expecting = "a table")]
pub struct KernelRule {
    /// The pattern for the kernels that it applies to.
    pub name: String,
    /// A pattern for the targets that it applies to, such as `gfx9*`, with or without their features. Left out: all.
    pub target: Option<TargetPattern>,
    /// Whether `name` must match a kernel, for each of those targets.
    #[serde(default)]
    pub required: bool,
    /// Replaces [`Policy::forbid`].
    pub forbid: Option<Vec<Forbidden>>,
    /// Replaces [`Policy::max_registers`].
    pub max_registers: Option<u64>,
    /// Replaces [`Policy::max_lds`].
    pub max_lds: Option<u64>,
    /// Replaces [`Policy::max_scratch`].
    pub max_scratch: Option<u64>,
    /// Replaces [`Policy::min_occupancy`].
    pub min_occupancy: Option<u64>,
}

/// A target id, or a pattern such as `gfx9*`. One that fits no target is refused, as its rule would never apply.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct TargetPattern(String);

impl TargetPattern {
    /// Whether it matches a target id, with or without the id's features.
    pub fn covers(&self, target: &str) -> bool {
        let pattern = WildMatch::new_case_insensitive(&self.0);
        pattern.matches(target) || target.split_once(':').is_some_and(|(processor, _)| pattern.matches(processor))
    }
}

impl TryFrom<String> for TargetPattern {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        if !text.contains(['*', '?']) {
            return text.parse::<Target>().map(|target| Self(target.to_string())).map_err(|error| error.to_string());
        }
        let processors = Self(text.split(':').next().unwrap_or_default().to_owned());
        match Target::all().any(|target| processors.covers(&target.processor())) {
            true => Ok(Self(text)),
            false => Err(format!("no target matches `{text}`; `offload targets` lists them")),
        }
    }
}

/// Something that a policy can forbid.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Forbidden {
    /// AMD's hostcall buffer. NVIDIA has none, so its kernels pass.
    Hostcall,
    /// The heap of `malloc`.
    Heap,
    /// A stack whose size is not known before the launch.
    DynamicStack,
    /// Spills of vector or scalar registers.
    Spills,
}

impl fmt::Display for Forbidden {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}
