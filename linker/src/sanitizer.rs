//! Keeps the address sanitizer's runtime beside the kernels that will come to call it.
//!
//! The back end moves a sanitized kernel's shared memory to the heap, with calls to the runtime that the graph cannot
//! show. A kernel in another unit than the runtime would not be given the registers that those calls need.

use offload_llvm::release::sanitizer::{ALLOCATOR, RUNTIME_PREFIX};

use crate::graph::Via;
use crate::{Edge, GlobalKind, Linked, Source, Use};

/// Whether a module has the runtime, which any image then needs though no kernel may refer to it.
pub(crate) fn has_runtime(source: &Source) -> bool {
    source.summary.globals.iter().any(|global| global.is_definition && *global.name == *ALLOCATOR)
}

/// Pins each variable in shared memory, and has it stand for those calls.
pub(crate) fn pin_shared_memory(linked: &mut Linked) {
    if !linked.modules.iter().any(|source| has_runtime(source)) {
        return;
    }
    let exports = linked.exports.iter().filter(|export| export.name.starts_with(RUNTIME_PREFIX));
    let runtime: Vec<_> =
        exports.map(|export| export.symbol).filter(|&id| linked.symbols[id].is(GlobalKind::Function)).collect();
    for symbol in linked.symbols.iter_mut().filter(|symbol| symbol.is(GlobalKind::BlockVariable)) {
        symbol.is_pinned = true;
        symbol.edges.extend(runtime.iter().map(|&to| Edge { to, how: Use::Call, count: 1, via: Via::Other }));
    }
}
