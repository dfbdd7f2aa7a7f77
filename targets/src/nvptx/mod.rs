//! NVIDIA GPUs.

mod occupancy;
mod ptx_version;
mod sm;

pub use occupancy::{Limits, Usage};
pub use ptx_version::PtxVersion;
pub use sm::{Sm, Suffix};

/// LLVM's triple for NVIDIA GPUs under the CUDA driver.
pub const TRIPLE: &str = "nvptx64-nvidia-cuda";

/// Threads in a warp, on every architecture.
pub const WARP_SIZE: u32 = 32;
