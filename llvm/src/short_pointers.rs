//! NVPTX's second data layout, in which pointers to shared, constant and local memory have 32 bits.

use crate::Machine;
use crate::ffi::Opaque;

unsafe extern "C" {
    fn offload_use_short_pointers(machine: Opaque);
}

impl Machine {
    /// Switches an NVPTX machine that has not been used yet to short pointers.
    pub fn with_short_pointers(self) -> Self {
        unsafe { offload_use_short_pointers(self.raw) };
        self
    }
}
