//! The fields of a kernel descriptor that say what a wave is given.

/// The offset of a word, and the first bit and the width of a field in it.
#[derive(Clone, Copy)]
pub struct Field(usize, u32, u32);

pub const SIZE: usize = 64;
pub const KERNEL_CODE_ENTRY_BYTE_OFFSET: u64 = 16;
pub const GROUP_SEGMENT_FIXED_SIZE: Field = Field(0, 0, 32);
pub const PRIVATE_SEGMENT_FIXED_SIZE: Field = Field(4, 0, 32);
pub const ACCUM_OFFSET: Field = Field(44, 0, 6);
pub const GRANULATED_WORKITEM_VGPR_COUNT: Field = Field(48, 0, 6);
pub const GRANULATED_WAVEFRONT_SGPR_COUNT: Field = Field(48, 6, 4);
pub const ENABLE_PRIVATE_SEGMENT: Field = Field(52, 0, 1);
pub const ENABLE_WAVEFRONT_SIZE32: Field = Field(56, 10, 1);
pub const USES_DYNAMIC_STACK: Field = Field(56, 11, 1);

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Descriptor(pub [u8; SIZE]);

impl Descriptor {
    pub fn get(&self, Field(offset, shift, width): Field) -> u32 {
        self.word(offset) >> shift & u32::MAX >> (32 - width)
    }

    /// Sets a field to a value that fits in it, unless it is larger already.
    pub fn raise(&mut self, field: Field, value: u32) {
        let (Field(offset, shift, _), old) = (field, self.get(field));
        let word = self.word(offset) ^ (old ^ old.max(value)) << shift;
        self.0[offset..offset + 4].copy_from_slice(&word.to_le_bytes());
    }

    pub fn wave_size(&self) -> u32 {
        if self.get(ENABLE_WAVEFRONT_SIZE32) == 1 { 32 } else { 64 }
    }

    fn word(&self, offset: usize) -> u32 {
        u32::from_le_bytes([0, 1, 2, 3].map(|byte| self.0[offset + byte]))
    }
}
