//! The attributes `signext` and `zeroext`, by which one side of a call relies on the other to widen an integer.

use llvm_sys::LLVMAttributeReturnIndex;
use llvm_sys::core::*;

use crate::{Call, Function};

fn kinds() -> [u32; 2] {
    ["signext", "zeroext"].map(|name| unsafe { LLVMGetEnumAttributeKindForName(name.as_ptr().cast(), name.len()) })
}

impl Function {
    /// Removes both from each parameter.
    pub fn forget_extension_of_parameters(self) {
        for index in 1..=self.parameters().len() as u32 {
            for kind in kinds() {
                unsafe { LLVMRemoveEnumAttributeAtIndex(self.raw(), index, kind) }
            }
        }
    }
}

impl Call {
    /// Removes both from the result. Those of a direct call's callee still count.
    pub fn forget_extension_of_result(self) {
        for kind in kinds() {
            unsafe { LLVMRemoveCallSiteEnumAttribute(self.raw(), LLVMAttributeReturnIndex, kind) }
        }
    }
}
