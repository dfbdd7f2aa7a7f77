//! How many waves of a kernel fit on one SIMD, by the rules that LLVM applies.

use std::ops::RangeInclusive;

use super::{MAX_WORK_GROUP_SIZE, Processor};

/// What a compute unit offers. Register counts are for the processor's default wave size.
#[derive(Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(super) struct ComputeUnit {
    waves_per_simd: u32,
    vgprs: u32,
    vgpr_allocation_granule: u32,
    pub(super) vgpr_encoding_granule: u32,
    pub(super) lds: u32,
    lds_granule: u32,
    /// Whether two compute units can act as one work-group processor.
    pairs: bool,
}

pub(super) const GCN: ComputeUnit = ComputeUnit {
    waves_per_simd: 10,
    vgprs: 256,
    vgpr_allocation_granule: 4,
    vgpr_encoding_granule: 4,
    lds: 64 << 10,
    lds_granule: 512,
    pairs: false,
};
pub(super) const CDNA2: ComputeUnit =
    ComputeUnit { waves_per_simd: 8, vgprs: 512, vgpr_allocation_granule: 8, vgpr_encoding_granule: 8, ..GCN };
pub(super) const CDNA4: ComputeUnit = ComputeUnit { lds: 160 << 10, lds_granule: 1280, ..CDNA2 };
pub(super) const RDNA1: ComputeUnit = ComputeUnit { waves_per_simd: 20, vgprs: 1024, pairs: true, ..CDNA2 };
pub(super) const RDNA2: ComputeUnit = ComputeUnit { waves_per_simd: 16, vgpr_allocation_granule: 16, ..RDNA1 };
pub(super) const RDNA3_LARGE: ComputeUnit = ComputeUnit { vgprs: 1536, vgpr_allocation_granule: 24, ..RDNA2 };
pub(super) const GFX12_5: ComputeUnit =
    ComputeUnit { vgpr_encoding_granule: 16, lds: 320 << 10, lds_granule: 2048, pairs: false, ..RDNA2 };

/// The scalar registers of a SIMD of gfx9. A wave gets them in granules, and some more for the trap handler.
const GFX9_SGPRS: u32 = 800;
const SGPR_GRANULE: u32 = 16;
const TRAP_HANDLER_SGPRS: u32 = 16;

/// What a kernel takes of a compute unit.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Usage {
    /// Vector registers, accumulation registers included: the metadata's `.vgpr_count`.
    pub vgprs: u32,
    /// Scalar registers, VCC and the like included: the metadata's `.sgpr_count`.
    pub sgprs: u32,
    /// Bytes of LDS for a work-group.
    pub lds: u32,
    /// Lanes in a wave.
    pub wave_size: u32,
    /// The sizes of work-group that the kernel may be launched with.
    pub work_group_sizes: RangeInclusive<u32>,
    /// Whether work-groups are confined to one compute unit (`-mcumode`). It matters on gfx10 and later.
    pub cu_mode: bool,
}

impl Processor {
    /// The most waves that a SIMD can hold.
    pub fn max_occupancy(&self) -> u32 {
        self.unit.waves_per_simd
    }

    /// The most waves of a kernel that a SIMD can hold: the figure that LLVM prints as `; Occupancy:`.
    pub fn occupancy(&self, usage: &Usage) -> u32 {
        let limit = self.waves_by_vgprs(usage).min(self.waves_by_sgprs(usage)).min(self.waves_by_work_groups(usage));
        limit.clamp(1, self.max_occupancy())
    }

    fn waves_by_vgprs(&self, usage: &Usage) -> u32 {
        let granule = self.unit.vgpr_allocation_granule / self.lane_groups(usage.wave_size);
        let granules = self.unit.vgprs / self.unit.vgpr_allocation_granule;
        granules / usage.vgprs.div_ceil(granule).max(1)
    }

    fn waves_by_sgprs(&self, usage: &Usage) -> u32 {
        if self.major >= 10 {
            return u32::MAX;
        }
        GFX9_SGPRS
            / (usage.sgprs.div_ceil(SGPR_GRANULE).saturating_mul(SGPR_GRANULE).saturating_add(TRAP_HANDLER_SGPRS))
    }

    /// The limit that LDS and barriers set, at the best work-group size that LLVM considers.
    fn waves_by_work_groups(&self, usage: &Usage) -> u32 {
        let paired = self.unit.pairs && !usage.cu_mode;
        let simds = if self.unit.pairs && usage.cu_mode { 2 } else { 4 };
        let (lds, barriers) = if paired { (2 * self.unit.lds, 32) } else { (self.unit.lds, 16) };
        let slots = simds * self.unit.waves_per_simd;
        let allocated = usage.lds.div_ceil(self.unit.lds_granule).saturating_mul(self.unit.lds_granule);
        let groups_by_lds = (lds / allocated.max(1)).max(1);

        let waves_in = |size: &u32| (*size).clamp(1, MAX_WORK_GROUP_SIZE).div_ceil(usage.wave_size.clamp(32, 64));
        // A group of one wave needs no barrier.
        let groups_of = |waves: u32| groups_by_lds.min(if waves == 1 { slots } else { (slots / waves).min(barriers) });
        let fewest = waves_in(usage.work_group_sizes.start());
        let most = waves_in(usage.work_group_sizes.end()).max(fewest);

        let (small_groups, with_large_groups) = (groups_of(fewest), groups_of(most) * most);
        let resident = if with_large_groups >= small_groups * fewest {
            with_large_groups
        } else {
            small_groups * most.min(slots / small_groups)
        };
        resident.div_ceil(simds)
    }
}
