//! The ELF linker, held to lld's results wherever the two should agree.

mod damage;
#[path = "../support/llvm.rs"]
mod llvm;
mod metadata;
mod size;
mod support;
mod symbols;
