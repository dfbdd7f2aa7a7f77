//! Reads amdgcnspirv SPIR-V as generic LLVM IR.
