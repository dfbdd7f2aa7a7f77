//! Keeps code from counting on small integers being widened, where SPIR-V may be on the other side of a call.
//!
//! Clang widens a `char`, a `short` or a `bool` to 32 bits before it passes or returns one, with its sign or with
//! zeros, and whoever gets it relies on that. SPIR-V's integers have no sign, and LLVM 22's back end writes none for a
//! result or for the arguments of an indirect call. So whoever gets such a value widens it again, in one instruction.

use offload_linker::Linked;
use offload_llvm::{Module, TypeKind};

pub(crate) fn distrust(linked: &Linked, module: &Module) {
    // A saved Program no longer tells which generic code was SPIR-V.
    if !linked.modules.iter().any(|source| source.summary.is_generic) {
        return;
    }
    for function in module.definitions() {
        if !function.is_kernel() {
            function.forget_extension_of_parameters();
        }
        for call in function.calls().filter(|call| matches!(call.ty().kind(), TypeKind::Int { bits: ..32 })) {
            call.forget_extension_of_result();
        }
    }
}
