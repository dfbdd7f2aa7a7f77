//! AMD GPUs, gfx9 to gfx13.

mod hidden_arg;
mod occupancy;
mod processor;
mod target_id;

pub use hidden_arg::HiddenArg;
pub use occupancy::Usage;
pub use processor::Processor;
pub use target_id::TargetId;

/// LLVM's triple for AMD GPUs under the HSA runtime.
pub const TRIPLE: &str = "amdgcn-amd-amdhsa";

/// The most work-items in a work-group, on every processor.
pub const MAX_WORK_GROUP_SIZE: u32 = 1024;
