//! The 64 bytes from which the hardware launches a kernel.

use offload_targets::amdgpu::Processor;

use crate::elf::words;

pub(super) struct Descriptor {
    pub group_segment_fixed_size: u32,
    pub private_segment_fixed_size: u32,
    pub kernarg_size: u32,
    /// From the descriptor to the code, modulo 2⁶⁴.
    pub kernel_code_entry_byte_offset: u64,
    compute_pgm_rsrc1: u32,
    compute_pgm_rsrc2: u32,
    kernel_code_properties: u32,
}

impl Descriptor {
    pub const SIZE: u64 = 64;

    pub fn parse(bytes: &[u8]) -> Option<Self> {
        let word_at = |offset: usize| words(bytes).nth(offset / 4);
        Some(Self {
            group_segment_fixed_size: word_at(0)?,
            private_segment_fixed_size: word_at(4)?,
            kernarg_size: word_at(8)?,
            kernel_code_entry_byte_offset: u64::from(word_at(16)?) | u64::from(word_at(20)?) << 32,
            compute_pgm_rsrc1: word_at(48)?,
            compute_pgm_rsrc2: word_at(52)?,
            kernel_code_properties: word_at(56)?,
        })
    }

    /// The VGPRs that a wave is given.
    pub fn vgprs(&self, processor: &Processor) -> u32 {
        ((self.compute_pgm_rsrc1 & 0x3f) + 1) * processor.vgpr_encoding_granule(self.wave_size())
    }

    /// The SGPRs that a wave is given. From gfx10 on it always has them all.
    pub fn sgprs(&self, processor: &Processor) -> Option<u32> {
        (processor.major < 10).then_some(((self.compute_pgm_rsrc1 >> 6 & 0xf) + 1) * 8)
    }

    pub fn enables_private_segment(&self) -> bool {
        self.compute_pgm_rsrc2 & 1 != 0
    }

    pub fn wave_size(&self) -> u32 {
        if self.kernel_code_properties & 1 << 10 != 0 { 32 } else { 64 }
    }

    pub fn uses_dynamic_stack(&self) -> bool {
        self.kernel_code_properties & 1 << 11 != 0
    }
}
