//! All that depends on LLVM's release and that the compiler cannot check: names, spellings and texts.
//!
//! A name that LLVM has dropped would fail in silence, so `tests/release.rs` holds each against the LLVM that is
//! linked in. `docs/architecture.md` says how to move to the next release.

pub mod attributes;
pub mod bitcode;
pub mod openmp;
mod registers;
pub mod sanitizer;

/// The version of the LLVM that is linked in.
pub const VERSION: &str = env!("OFFLOAD_LLVM_VERSION");
