//! What it takes to bring a module from another front end into shape.

use std::ffi::{CStr, CString};

use llvm_sys::core::*;

use crate::{Builder, Context, Error, Module, Type, Value};

impl Module {
    /// Its data layout, which is empty if it states none.
    pub fn data_layout(&self) -> String {
        unsafe { CStr::from_ptr(LLVMGetDataLayoutStr(self.raw())) }.to_string_lossy().into_owned()
    }

    /// Sets its target triple, and leaves its data layout as it is.
    pub fn set_triple(&self, triple: &str) {
        let triple = CString::new(triple).unwrap_or_default();
        unsafe { LLVMSetTarget(self.raw(), triple.as_ptr()) }
    }

    /// Reads the body of every function.
    pub fn read_bodies(&self) -> Result<(), Error> {
        self.definitions().try_for_each(|function| self.read_body(function))
    }
}

impl Context {
    /// The type `half`.
    pub fn half_type(&self) -> Type {
        Type(unsafe { LLVMHalfTypeInContext(self.raw()) })
    }
}

impl Builder {
    /// One field of an aggregate.
    pub fn extract_value(&self, aggregate: Value, index: u32) -> Value {
        Value(unsafe { LLVMBuildExtractValue(self.0, aggregate.0, index, c"".as_ptr()) })
    }
}
