//! Lifts generic amdgcnspirv IR to amdgcn IR, as each definition is copied.
//!
//! The two number their address spaces differently, which a mapping of types mends. Three things are left over:
//!
//! - Private and LDS pointers shrink from 8 bytes to 4, but the front end has already folded sizes and offsets.
//!   So wherever a type describes memory, such a pointer becomes an `i64`, and the layout stays as it was.
//! - Intrinsics with fixed pointer types had amdgcn's numbers all along, and need casts once the rest has them too.
//! - Calling conventions, synchronization scopes and a few attributes have other names.

use offload_llvm::{
    Builder, Call, Function, Instruction, Module, Mover, Opcode, Rules, Type, TypeKind, Value, convention,
};

use crate::{PREDICATE_QUERY, SHARED_SPACE, WAVE_SIZE_QUERY};

const FLAT: u32 = 0;
const CONSTANT: u32 = 4;
const PRIVATE: u32 = 5;

/// amdgcn's number for an address space of generic code.
pub(crate) fn address_space(generic: u32) -> u32 {
    match generic {
        0 => PRIVATE,
        2 => CONSTANT,
        4 => FLAT,
        same => same,
    }
}

fn is_narrow(ty: Type) -> bool {
    matches!(ty.address_space(), Some(SHARED_SPACE | PRIVATE))
}

/// The type that keeps the generic size of a lifted type in memory.
pub(crate) fn in_memory(module: &Module, ty: Type) -> Type {
    if is_narrow(ty) { module.context().int_type(64) } else { ty }
}

/// A lifted constant as [`in_memory`] has it.
pub(crate) fn constant_in_memory(module: &Module, value: Value) -> Value {
    if is_narrow(value.ty()) { value.pointer_to_int(in_memory(module, value.ty())) } else { value }
}

/// Lifts the constants that a mapping of types alone would get wrong.
pub(crate) fn constant<R: Rules>(module: &Module, rules: &R, mover: &Mover<R>, constant: Value) -> Option<Value> {
    let parts = || constant.operands().map(|part| mover.map(part));
    if constant.is_null_pointer() {
        // Address 0 is valid in these spaces; their null is what a flat null is cast to.
        let ty = rules.map_type(constant.ty());
        return is_narrow(ty).then(|| module.context().pointer_type(FLAT).zero().cast_pointer(ty));
    }
    match constant.operation() {
        _ if !constant.is_compound_constant() => None,
        Some(Opcode::LLVMAddrSpaceCast) => Some(parts().next()??.cast_pointer(rules.map_type(constant.ty()))),
        Some(Opcode::LLVMGetElementPtr) if is_narrow(rules.map_type(constant.gep_type())) => {
            let parts: Vec<_> = parts().collect::<Option<_>>()?;
            Some(parts[0].gep(module.context().int_type(64), &parts[1..]))
        }
        None if !matches!(constant.ty().kind(), TypeKind::Vector { .. }) => {
            let parts: Vec<_> = parts().map(|part| Some(constant_in_memory(module, part?))).collect::<Option<_>>()?;
            Some(rules.map_type(constant.ty()).aggregate(&parts))
        }
        _ => None,
    }
}

/// Declares what stands for an intrinsic of generic code, whose lifted type is `ty`.
pub(crate) fn intrinsic(module: &Module, intrinsic: Function, ty: Type) -> Option<Function> {
    if intrinsic.name() == "llvm.amdgcn.wavefrontsize" {
        let query = module.declare(WAVE_SIZE_QUERY, module.context().int_type(32), &[]);
        query.copy_properties(*intrinsic);
        return Some(query);
    }
    module.declare_overload(intrinsic, ty).or_else(|| module.declare_overload(intrinsic, intrinsic.value_type()))
}

/// Lifts what a declaration has besides its type.
pub(crate) fn declaration(module: &Module, function: Function) {
    function.set_convention(if function.is_kernel() { convention::AMDGPU_KERNEL } else { convention::C });
    // Two questions must not become one call with a variable id.
    let is_question = function.name().starts_with("offload.").then(|| module.context().attribute("nomerge", 0));
    // Clang asks for a frame pointer on this triple at every level, and lists the features of every GPU.
    let is_artefact = |key: &str| ["frame-pointer", "target-features", "target-cpu"].contains(&key);
    function.attributes().edit(|it| !it.as_string().is_some_and(|(key, _)| is_artefact(&key)), is_question.as_slice());
}

/// Mends a body whose types have been mapped.
pub(crate) fn body(module: &Module, function: Function) {
    let context = module.context();
    let limit = function.metadata(context.metadata_kind("max_work_group_size")).map(Value::metadata_operands);
    if let Some(size) = limit.and_then(|it| it.into_iter().try_fold(1i64, |all, size| all.checked_mul(size?.as_int()?)))
    {
        function.attributes().add(context.string_attribute("amdgpu-flat-work-group-size", &format!("1,{size}")));
    }
    let scopes =
        [("device", "agent"), ("subgroup", "wavefront")].map(|(from, to)| [from, to].map(|it| context.sync_scope(it)));
    for instruction in function.instructions() {
        if let Some(&[_, scope]) = instruction.sync_scope().and_then(|it| scopes.iter().find(|[from, _]| *from == it)) {
            instruction.set_sync_scope(scope);
        }
        match instruction.opcode() {
            Opcode::LLVMAlloca => instruction.set_allocated_type(in_memory(module, instruction.allocated_type())),
            Opcode::LLVMGetElementPtr => instruction.set_gep_type(in_memory(module, instruction.gep_type())),
            Opcode::LLVMAddrSpaceCast if instruction.ty() == instruction.operand(0).ty() => {
                instruction.replace(instruction.operand(0));
            }
            Opcode::LLVMExtractValue if is_narrow(instruction.ty()) => {
                let builder = Builder::before(instruction);
                let field = builder.repeat_extract_value(instruction);
                instruction.replace(builder.cast(Opcode::LLVMIntToPtr, field, instruction.ty()));
            }
            Opcode::LLVMInsertValue if is_narrow(instruction.operand(1).ty()) => {
                let field = Builder::before(instruction).cast(
                    Opcode::LLVMPtrToInt,
                    instruction.operand(1),
                    context.int_type(64),
                );
                instruction.set_operand(1, field);
            }
            Opcode::LLVMLoad | Opcode::LLVMCall if restate_predicate(module, instruction).is_some() => {}
            Opcode::LLVMAtomicRMW => assume_as_hip_does(module, instruction),
            _ => instruction.as_call().into_iter().for_each(call),
        }
    }
}

/// Turns the two earlier encodings of a target predicate into today's.
fn restate_predicate(module: &Module, instruction: Instruction) -> Option<()> {
    let context = module.context();
    let question = match instruction.as_call() {
        Some(call) if call.callee()?.name() != "_Z20__spirv_SpecConstantib" => return None,
        Some(_) => instruction.metadata(context.metadata_kind("llvm.amdgcn.feature.predicate"))?,
        None => {
            let name = instruction.operand(0).strip_casts().as_variable()?.name();
            context.metadata_node(&[context.metadata_string(name.strip_prefix("llvm.amdgcn.")?)])
        }
    };
    let (builder, flag, id) = (Builder::before(instruction), context.int_type(1), context.int_type(32));
    let query = module.declare(PREDICATE_QUERY, flag, &[id, flag, question.ty()]);
    let answer = builder.call_as(query.value_type(), query, &[id.int(-1), flag.zero(), question]);
    instruction.replace(builder.cast(Opcode::LLVMZExt, answer.value(), instruction.ty()));
    Some(())
}

/// A native HIP build says this of every atomic update, and the back end picks instructions by it.
fn assume_as_hip_does(module: &Module, atomic: Instruction) {
    let context = module.context();
    for kind in ["amdgpu.no.fine.grained.memory", "amdgpu.no.remote.memory"] {
        atomic.set_metadata(context.metadata_kind(kind), Some(context.metadata_node(&[])));
    }
}

fn call(call: Call) {
    call.set_convention(convention::C);
    let Some(callee) = call.callee().filter(|it| it.is_intrinsic() && it.value_type() != call.function_type()) else {
        return;
    };
    let builder = Builder::before(*call);
    // Clang passes a flat pointer to `is.shared` and its kin through what looks like a cast to private.
    let convert = |value: Value, ty: Type| match value.operation() {
        Some(Opcode::LLVMAddrSpaceCast) if value.ty() != ty && value.operand(0).ty() == ty => value.operand(0),
        _ => builder.cast(Opcode::LLVMAddrSpaceCast, value, ty),
    };
    let arguments: Vec<_> = call.arguments().zip(callee.parameters()).map(|(it, to)| convert(it, to.ty())).collect();
    let result = builder.call_as(callee.value_type(), callee, &arguments);
    call.replace(convert(result.value(), call.ty()));
}
