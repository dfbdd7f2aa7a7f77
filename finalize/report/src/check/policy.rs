//! The `[check]` table of `offload.toml`.

use std::fmt;

use serde::{Deserialize, Serialize};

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
    pub target: Option<String>,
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
