//! Reads finished images: their kernels, resources and services.
//!
//! [`read`] makes reports from anyone's files, and the `verify_*` functions from an image that was just linked.
//! [`table`], [`diff`] and [`check`] work on reports. Nothing here shares code with the ELF writer, so a fault in
//! one is not hidden by the same fault in the other. Errors do not name the file: the caller knows it.

mod amdgpu;
mod check;
mod code;
mod diff;
mod elf;
mod error;
mod nvptx;
mod property;
mod read;
mod report;
mod table;
mod verify;

pub use check::{Forbidden, KernelRule, Outcome, Policy, TargetPattern, Verdict, Violation, check, junit};
pub use code::{FoundImage, MachineFunction};
pub use diff::{Change, Diff, KernelDiff, Status, diff};
pub use error::Error;
pub use nvptx::{NvptxSymbols, lowest_ptx_version, nvptx_symbols};
pub use offload_targets::demangle;
pub use property::{Property, Value};
pub use read::{MAX_NESTING, extract, read};
pub use report::{Argument, Format, ImageReport, KernelReport, Service, Variable};
pub use table::{Detail, table};
pub use verify::{verify_code_object, verify_cubin, verify_ptx};
