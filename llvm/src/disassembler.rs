//! AMDGPU machine code as text.

use std::ffi::{CStr, CString};
use std::ptr::null_mut;

use llvm_sys::disassembler::{
    LLVMCreateDisasmCPUFeatures, LLVMDisasmContextRef, LLVMDisasmDispose, LLVMDisasmInstruction,
};

use crate::ffi;

unsafe extern "C" {
    fn LLVMInitializeAMDGPUDisassembler();
}

/// A disassembler for one AMD processor.
pub struct Disassembler {
    raw: LLVMDisasmContextRef,
    text: [u8; 512],
}

impl Drop for Disassembler {
    fn drop(&mut self) {
        unsafe { LLVMDisasmDispose(self.raw) }
    }
}

impl Disassembler {
    /// For a processor that LLVM knows, from gfx8 on.
    pub fn amdgpu(processor: &str) -> Option<Self> {
        Self::with_features(processor, c"")
    }

    /// The same for code with 32 or 64 lanes, which decides how masks of lanes are spelled.
    pub fn for_waves(processor: &str, wave_size: u32) -> Option<Self> {
        Self::with_features(processor, if wave_size == 64 { c"+wavefrontsize64" } else { c"+wavefrontsize32" })
    }

    fn with_features(processor: &str, features: &CStr) -> Option<Self> {
        static ONCE: std::sync::Once = std::sync::Once::new();
        ffi::initialize();
        ONCE.call_once(|| unsafe { LLVMInitializeAMDGPUDisassembler() });
        let (triple, processor) = (c"amdgcn-amd-amdhsa".as_ptr(), CString::new(processor).ok()?);
        let raw = unsafe {
            LLVMCreateDisasmCPUFeatures(triple, processor.as_ptr(), features.as_ptr(), null_mut(), 0, None, None)
        };
        (!raw.is_null()).then(|| Self { raw, text: [0; 512] })
    }

    /// Takes the first instruction off `code`; `None` if there is no valid one.
    pub fn next(&mut self, code: &mut &[u8]) -> Option<&str> {
        let (text, room) = (self.text.as_mut_ptr().cast(), self.text.len());
        let size =
            unsafe { LLVMDisasmInstruction(self.raw, code.as_ptr().cast_mut(), code.len() as u64, 0, text, room) };
        *code = code.get(size..).filter(|_| size > 0)?;
        CStr::from_bytes_until_nul(&self.text).ok()?.to_str().ok().map(str::trim)
    }
}
