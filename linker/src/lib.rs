//! Links inputs into a [`Program`], and resolves a Program for a target.
//!
//! No module is merged with another to compile it. A Program is its inputs' bitcode as it came; [`Program::resolve`] picks the
//! modules for a target, resolves their symbols and finds what the kernels reach, which gives a [`Linked`] graph.
//! [`Linked::extract`] then reads any closed part of that graph into a module of its own, on any thread, lifting
//! generic code and upgrading attributes on the way.

mod amdgpu;
mod assembly;
mod bitstream;
mod bulk;
mod choose;
mod compiler_options;
mod contraction;
mod copier;
mod dialect;
mod error;
mod extract;
mod facts;
mod graph;
mod input;
mod libraries;
mod math;
mod merge;
mod module_metadata;
mod numerics;
mod nvptx;
mod objects;
mod openmp;
mod options;
mod pins;
mod portable;
mod program;
mod reach;
mod resolve;
mod roots;
mod sanitizer;
mod saved;
mod sections;
mod source;
mod summary;
mod unreadable;
mod upgrade;
mod vendor;
mod virtual_calls;
mod workspace;

pub use assembly::AssemblyEffects;
pub use compiler_options::{CompilerOptions, RemarkOptions};
pub use error::{Error, ErrorKind, Result};
pub use extract::{Body, Item, Plan};
pub use facts::Use;
pub use graph::{Definition, Edge, Export, Linked, Structor, Symbol, SymbolId};
pub use input::{Input, Object, Pull};
pub use libraries::{Libraries, LibraryPaths, file_fingerprint};
pub use nvptx::STATED_PTX_VERSION;
pub use openmp::kernel_environments;
pub use options::{Binding, Constant, Contraction, Numerics, Options};
pub use program::{ObjectSymbols, Program, Toolbox};
pub use resolve::Extraction;
pub use saved::is_saved_program;
pub use source::Source;
pub use summary::{GlobalInfo, GlobalKind, Summary};
pub use vendor::Settings;
pub use workspace::{Workspace, Workspaces};

/// What generic code calls to ask for the wave size, so that no optimiser answers before the target is known.
pub const WAVE_SIZE_QUERY: &str = "offload.wave.size";
/// What generic code calls to ask about the target; its third argument is the question.
pub const PREDICATE_QUERY: &str = "llvm.spv.named.boolean.spec.constant";
/// How the names start of what generic code calls for a specialization constant, with its id and its default.
pub const SPEC_CONSTANT_QUERY: &str = "offload.spec.constant.";
/// The attribute of such a call that holds the value that was given when its Program was linked.
pub const SPEC_CONSTANT_VALUE: &str = "offload-value";
/// A kind of metadata for passes of ours to leave notes in.
pub const SCRATCH_METADATA: &str = "offload.note";
/// The address space of LDS and of shared memory, for both vendors.
pub const SHARED_SPACE: u32 = 3;
