//! Owning wrappers over LLVM.
