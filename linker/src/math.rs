//! Math that a back end cannot select, or selects imprecisely, becomes calls to the device library.

use offload_llvm::{Builder, FastMath, Instruction, Module, Opcode, Type, TypeKind, Value};

use crate::{Summary, vendor};

/// A use of a math operation in user code.
pub(crate) struct MathUse<'a> {
    /// The intrinsic's name without `llvm.`, or `fmod` for the instruction `frem`.
    pub name: &'a str,
    pub is_double: bool,
    pub is_bfloat: bool,
    /// Whether the code asks for the hardware's approximation.
    pub approximate: bool,
    pub by_clang: bool,
}

const INTRINSICS: [&str; 20] = [
    "sin", "cos", "tan", "asin", "acos", "atan", "atan2", "sinh", "cosh", "tanh", "exp", "exp2", "exp10", "log",
    "log2", "log10", "pow", "powi", "sincos", "sincospi",
];

/// The library functions that replace an instruction: none, one, or two for a sine and a cosine.
pub(crate) fn library_functions(summary: &Summary, instruction: Instruction) -> Vec<String> {
    let name = match instruction.opcode() {
        _ if summary.is_library => None,
        Opcode::LLVMFRem => Some("fmod"),
        Opcode::LLVMCall => instruction.as_call().and_then(|call| {
            let intrinsic = call.callee()?.intrinsic_name()?;
            INTRINSICS.into_iter().find(|name| intrinsic[5..] == **name)
        }),
        _ => None,
    };
    let Some(name) = name else { return Vec::new() };
    let function = |name| {
        vendor::of(summary.vendor).math_function(&MathUse {
            name,
            is_double: matches!(instruction.operand(0).ty().scalar().kind(), TypeKind::Double),
            is_bfloat: matches!(instruction.operand(0).ty().scalar().kind(), TypeKind::BFloat),
            approximate: instruction.fast_math().is_some_and(|flags| flags & FastMath::APPROXIMATE != 0),
            by_clang: summary.clang.is_some(),
        })
    };
    let is_supported = |operand: Value| match operand.ty().scalar().kind() {
        TypeKind::Int { bits } => bits <= 32,
        kind => matches!(kind, TypeKind::Half | TypeKind::BFloat | TypeKind::Float | TypeKind::Double),
    };
    match name {
        _ if !operands(instruction).into_iter().all(is_supported) => Vec::new(),
        // A small exponent becomes multiplications, even in a function that is optimised for size.
        "powi" if instruction.operand(1).as_int().is_some_and(|it| (-14..=14).contains(&it)) => Vec::new(),
        "sincospi" => function("sinpi").into_iter().chain(function("cospi")).collect(),
        "sincos" => function("sin").into_iter().chain(function("cos")).collect(),
        _ => function(name).into_iter().collect(),
    }
}

fn operands(instruction: Instruction) -> Vec<Value> {
    instruction.as_call().map_or_else(|| instruction.operands().collect(), |call| call.arguments().collect())
}

/// Replaces an instruction with calls to its [`library_functions`], lane by lane, and in `float` for narrower types.
pub(crate) fn replace(module: &Module, instruction: Instruction, functions: &[String]) {
    let (builder, operands) = (Builder::before(instruction), operands(instruction));
    let ty = operands[0].ty();
    let wide = if matches!(ty.scalar().kind(), TypeKind::Double) { ty.scalar() } else { module.context().float_type() };
    let call = |name: &str, arguments: Vec<Value>| {
        let widen = |value: Value| match value.ty() == ty.scalar() {
            true => builder.cast(Opcode::LLVMFPExt, value, wide),
            false => builder.cast(Opcode::LLVMSExt, value, module.context().int_type(32)),
        };
        let arguments: Vec<_> = arguments.into_iter().map(widen).collect();
        let parameters: Vec<Type> = arguments.iter().map(|argument| argument.ty()).collect();
        let call =
            builder.call_as(wide.function(&parameters, false), module.declare(name, wide, &parameters), &arguments);
        call.set_fast_math(instruction.fast_math().unwrap_or(0));
        builder.cast(Opcode::LLVMFPTrunc, call.value(), ty.scalar())
    };
    let apply = |name: &str| match ty.kind() {
        TypeKind::Vector { length, .. } => (0..length).fold(ty.poison(), |result, lane| {
            let index = module.context().int_type(32).int(lane.into());
            let pick = |&value: &Value| if value.ty() == ty { builder.extract_element(value, index) } else { value };
            builder.insert_element(result, call(name, operands.iter().map(pick).collect()), index)
        }),
        _ => call(name, operands.clone()),
    };
    let result = match functions {
        [only] => apply(only),
        both => (both.iter().zip(0..))
            .fold(instruction.ty().poison(), |pair, (name, index)| builder.insert_value(pair, apply(name), index)),
    };
    instruction.replace(result);
}

/// Replaces `llvm.modf`, which neither back end has, with intrinsics that they have.
pub(crate) fn expand_modf(module: &Module) {
    for modf in module.functions().filter(|it| it.intrinsic_name().as_deref() == Some("llvm.modf")).collect::<Vec<_>>()
    {
        for call in modf.call_sites() {
            let (builder, x) = (Builder::before(*call), call.operand(0));
            let apply = |name: &str, arguments: &[Value]| {
                let types = vec![x.ty(); arguments.len()];
                let intrinsic = module.declare(&modf.name().replacen("modf", name, 1), x.ty(), &types);
                builder.call_as(intrinsic.value_type(), intrinsic, arguments).value()
            };
            // No number this large has a fraction, and neither must infinity.
            let limit = if matches!(x.ty().scalar().kind(), TypeKind::Half) { 2048.0 } else { 2f64.powi(60) };
            let size = apply("minimum", &[apply("fabs", &[x]), x.ty().float(limit)]);
            let fraction = apply("copysign", &[builder.binary(Opcode::LLVMFSub, size, apply("trunc", &[size])), x]);
            let pair = builder.insert_value(call.ty().poison(), fraction, 0);
            call.replace(builder.insert_value(pair, apply("trunc", &[x]), 1));
        }
    }
}
