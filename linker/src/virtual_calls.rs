//! Turns the loads of `-fvirtual-function-elimination` into plain ones.
//!
//! LLVM lowers them while it devirtualises, which takes the whole program in one module.

use offload_llvm::{Builder, Call, Function, Module, Opcode};

/// A load whose check is used, as for control-flow integrity, stays, and code generation refuses it.
pub(crate) fn lower_checked_loads(module: &Module) {
    let intrinsics = module.functions().filter(|it| it.intrinsic_name().as_deref() == Some("llvm.type.checked.load"));
    for call in intrinsics.flat_map(Function::call_sites).filter(is_unchecked).collect::<Vec<_>>() {
        let (builder, table, wide) = (Builder::before(*call), call.operand(0), module.context().int_type(64));
        let start = builder.cast(Opcode::LLVMPtrToInt, table, wide);
        let slot = builder.binary(Opcode::LLVMAdd, start, builder.cast(Opcode::LLVMSExt, call.operand(1), wide));
        let function = builder.load(table.ty(), builder.cast(Opcode::LLVMIntToPtr, slot, table.ty()));
        call.replace(builder.insert_value(call.ty().poison(), function, 0));
    }
}

/// Whether only the pointer is taken out of the pair.
fn is_unchecked(call: &Call) -> bool {
    let is_pointer = |user: offload_llvm::Value| user.ty().address_space().is_some();
    call.users().all(|user| user.operation() == Some(Opcode::LLVMExtractValue) && is_pointer(user))
}
