//! Answers `__nvvm_reflect`, by which libdevice and users' code ask about the target and the numerics.
//!
//! LLVM's own pass aborts unless the argument is plainly a global string. Front ends pass it through casts, locals
//! and wrappers, so those are folded and inlined here until it is.

use offload_linker::ErrorKind;
use offload_llvm::{Call, Module, Opcode, TypeKind, Value};
use offload_targets::demangle;

use crate::fold::Folder;
use crate::unit::{Compiler, Failure};

const NAMES: [&str; 3] = ["__nvvm_reflect", "__nvvm_reflect_ocl", "llvm.nvvm.reflect"];
/// Wrappers may be nested this deep.
const MAX_ROUNDS: usize = 32;

pub(super) fn answer_all(compiler: &Compiler, folder: &mut Folder) -> Result<(), Failure> {
    let (module, sm) = (folder.module, super::sm(compiler.job.target)?);
    let calls = || NAMES.into_iter().filter_map(|name| module.function(name)).flat_map(|it| it.call_sites());
    let value_of = |key: &str| match compiler.job.options.reflect.get(key) {
        Some(&value) => value.into(),
        None if key == "__CUDA_ARCH" => sm.cuda_arch().into(),
        // The linker leaves the numerics in module flags of these names.
        None => module.flag(key).filter(|_| key.starts_with("__CUDA_")).and_then(Value::as_int).unwrap_or(0),
    };
    let mut is_simplified = false;
    for round in 0.. {
        let mut open = Vec::new();
        for call in calls().collect::<Vec<_>>() {
            match (call.arguments().next().and_then(|it| string_at(module, it)), call.ty().kind()) {
                (Some(key), TypeKind::Int { .. }) => folder.answer(*call, call.ty().int(value_of(&key).into())),
                (Some(_), TypeKind::Void) => call.erase(),
                _ => open.push(call),
            }
        }
        let Some(&first) = open.first() else { break };
        let function = first.function().name().into_owned();
        let mut functions: Vec<_> = open.iter().map(|call| call.function()).collect();
        functions.sort_by_key(|function| function.name());
        functions.dedup();
        is_simplified = !is_simplified;
        if is_simplified {
            functions.into_iter().try_for_each(|it| folder.run(it, "sroa,early-cse,instsimplify,simplifycfg"))?;
        } else if round < 2 * MAX_ROUNDS && unwrap(&open) {
            // The wrappers are unused now, and still ask about their parameter.
            folder.remove_unused()?;
        } else {
            let message = format!("the argument of __nvvm_reflect in {} is not a constant string", demangle(&function));
            return Err(Failure::In { kind: ErrorKind::Input, function, message });
        }
    }
    Ok(())
}

/// Inlines what hides each call's argument: the function that returns it, or the call's own function if it is a
/// parameter. False if there is nothing of the kind.
fn unwrap(open: &[Call]) -> bool {
    let mut to_inline = Vec::new();
    for call in open {
        let Some(mut origin) = call.arguments().next() else { continue };
        while origin.as_call().is_none()
            && origin.operation().is_some()
            && origin.operands().len() > 0
            && origin.operation() != Some(Opcode::LLVMPHI)
        {
            origin = origin.operand(0);
        }
        let sites =
            origin.as_parameter().map_or(origin.as_call().into_iter().collect(), |(function, _)| function.call_sites());
        to_inline.extend(sites.into_iter().filter(|site| site.callee() != Some(site.function())));
    }
    let mut seen = rustc_hash::FxHashSet::default();
    to_inline
        .retain(|&site| seen.insert(site) && site.callee().is_some_and(|it| it.value_type() == site.function_type()));
    to_inline.into_iter().filter(|site| site.inline()).count() > 0
}

/// The text that a pointer, or an integer made of one, points at.
fn string_at(module: &Module, mut pointer: Value) -> Option<String> {
    use Opcode::*;
    let mut offset = 0;
    for _ in 0..64 {
        pointer = match pointer.operation() {
            None => break,
            Some(LLVMAddrSpaceCast | LLVMBitCast | LLVMPtrToInt | LLVMIntToPtr) => pointer.operand(0),
            Some(LLVMLoad) => pointer.operand(0).strip_casts().as_variable()?.initializer()?,
            Some(LLVMGetElementPtr) => {
                let mut ty = pointer.gep_type().array(0);
                for index in pointer.operands().skip(1) {
                    ty = match ty.kind() {
                        TypeKind::Array { element, .. } => element,
                        TypeKind::Struct { fields, .. } if index.as_int()? == 0 => *fields.first()?,
                        _ => return None,
                    };
                    offset = index.as_int()?.checked_mul(module.size_of(ty) as i64)?.checked_add(offset)?;
                }
                pointer.operand(0)
            }
            Some(_) => return None,
        };
    }
    let mut value = pointer.as_variable()?.initializer()?;
    // Rust wraps its strings in a struct.
    while value.operands().len() == 1 {
        value = value.operand(0);
    }
    let bytes = value.as_bytes()?;
    Some(
        String::from_utf8_lossy(bytes.get(usize::try_from(offset).ok()?..)?.split(|&byte| byte == 0).next()?)
            .into_owned(),
    )
}
