//! The code in an image, function by function.

use crate::amdgpu::CodeObject;
use crate::{Error, Format, ImageReport, nvptx};

/// An image that was found in a file.
pub struct FoundImage {
    /// What is known of it.
    pub report: ImageReport,
    /// The image alone, out of its containers.
    pub bytes: Vec<u8>,
}

/// A kernel or a function in AMD's machine code.
pub struct MachineFunction<'a> {
    /// Its symbol.
    pub name: &'a str,
    /// Its address, or in a relocatable object its offset in its section.
    pub address: u64,
    /// Its instructions.
    pub code: &'a [u8],
}

impl FoundImage {
    /// The functions of a code object or an AMDGPU object, in the order of their addresses.
    pub fn machine_functions(&self) -> Result<Vec<MachineFunction<'_>>, Error> {
        CodeObject::parse(&self.bytes, self.report.format)?.functions()
    }

    /// The definition of a kernel in PTX, from `.entry` to its last brace.
    pub fn ptx_of(&self, kernel: &str) -> Result<&[u8], Error> {
        nvptx::definition(&self.bytes, kernel).ok_or_else(|| Format::Ptx.malformed(format!("{kernel} has no body")))
    }
}
