//! How many warps of a kernel fit on one multiprocessor, by the rules of CUDA's occupancy calculator.

use super::{Sm, WARP_SIZE};

const MAX_BLOCK_SIZE: u32 = 1024;
const REGISTERS: u32 = 64 << 10;
const REGISTER_GRANULE: u32 = 256;

/// What one multiprocessor can hold at once.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Limits {
    /// Resident warps.
    pub warps: u32,
    /// Resident blocks.
    pub blocks: u32,
    /// Bytes of shared memory.
    pub shared: u32,
}

/// What a kernel takes of a multiprocessor.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Usage {
    /// Registers for a thread.
    pub registers: u32,
    /// Bytes of shared memory for a block, without what the system reserves.
    pub shared: u32,
    /// The block sizes that the kernel may be launched with, smallest and largest, if it has launch bounds.
    pub block_sizes: Option<(u32, u32)>,
}

impl Sm {
    /// The capacity of one multiprocessor. It is known from `sm_50` on, which is what CUDA 12 supports.
    pub fn limits(&self) -> Option<Limits> {
        let (warps, blocks, shared_kib) = match self.number() {
            50 | 53 | 60 | 62 => (64, 32, 64),
            52 | 61 | 70 | 72 => (64, 32, 96),
            75 => (32, 16, 64),
            80 => (64, 32, 164),
            86 | 88 => (48, 16, 100),
            87 => (48, 16, 164),
            89 | 120 | 121 => (48, 24, 100),
            90 | 100 | 103 => (64, 32, 228),
            101 | 110 => (48, 24, 228),
            _ => return None,
        };
        Some(Limits { warps, blocks, shared: shared_kib << 10 })
    }

    /// The most warps of a kernel that a multiprocessor can hold, at the best block size that the kernel allows.
    pub fn occupancy(&self, usage: &Usage) -> Option<u32> {
        let limits = self.limits()?;
        let (shared_granule, reserved) = if self.number() >= 80 { (128, 1024) } else { (256, 0) };
        let shared = (u64::from(usage.shared) + reserved).max(1).next_multiple_of(shared_granule);
        let blocks = u64::from(limits.blocks).min(u64::from(limits.shared) / shared) as u32;

        // Each scheduler has its own part of the register file.
        let schedulers = if self.number() == 60 { 2 } else { 4 };
        let granules_per_warp = usage.registers.div_ceil(REGISTER_GRANULE / WARP_SIZE).max(1);
        let warps = limits.warps.min(REGISTERS / REGISTER_GRANULE / schedulers / granules_per_warp * schedulers);

        let (smallest, largest) = usage.block_sizes.unwrap_or((1, MAX_BLOCK_SIZE));
        let warps_in = |size: u32| size.clamp(1, MAX_BLOCK_SIZE).div_ceil(WARP_SIZE);
        (warps_in(smallest)..=warps_in(largest)).map(|per_block| blocks.min(warps / per_block) * per_block).max()
    }
}
