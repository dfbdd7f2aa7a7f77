//! Floating-point functions: an LLVM intrinsic where the HIP headers use one, and otherwise ocml.

use spirv::OpenclStd100Op as Std;

use crate::body::{Body, Operation};
use crate::command_line::FastMath;
use crate::error::{Result, malformed};
use crate::value::{Element, List, Type, Value};

impl<'a> Body<'a, '_> {
    pub(super) fn opencl_math(&mut self, function: Std, operation: Operation<'a>) -> Result<Value<'a>> {
        use Std::*;
        let (ty, flags) = (operation.ty, self.result_flags(operation));
        let function = full_precision(function, ty);
        let mut arguments = self.values_of(operation.operands)?;
        if arguments.len() != arity(function) {
            return Err(malformed!("OpenCL.std {function:?} has {} operands", arguments.len()));
        }
        if let Some(name) = intrinsic_name(function, ty) {
            // Some functions take a scalar beside a vector.
            arguments.iter_mut().for_each(|argument| *argument = self.splat(*argument, ty));
            let accuracy = self.accuracy(name, ty);
            return Ok(emit!(self, ty, "call {flags}{ty} @llvm.{name}({}){accuracy}", List(&arguments)));
        }
        Ok(match (function, &arguments[..]) {
            (native_divide, &[a, b]) => emit!(self, ty, "fdiv {flags}{a}, {}", b.bare()),
            (native_recip, &[a]) => emit!(self, ty, "fdiv {flags}{}, {}", Value::float(ty, 1.0), a.bare()),
            (frexp, &[a, pointer]) => {
                let [fraction, exponent] = self.pair_intrinsic("frexp", [ty, ty.with_int(32)], &[a]);
                emit!(self, Type::VOID, "store {exponent}, {pointer}, align 4");
                fraction
            }
            (fract | modf | sincos | lgamma_r | remquo, [inputs @ .., pointer]) => {
                let second = if matches!(function, lgamma_r | remquo) { ty.with_int(32) } else { ty };
                self.ocml_with_second_result(function, flags, ty, inputs, second, *pointer)
            }
            (nan, &[code]) => {
                let quiet = self.cast("bitcast", Value::float(ty, f64::NAN), ty.with_int(ty.bits()));
                let code = self.resize(code, ty.bits(), false);
                let bits = self.binary("or", quiet, code);
                self.cast("bitcast", bits, ty)
            }
            _ => self.per_lane(ty, &arguments, |body, _, lanes| body.ocml(function, flags, ty.scalar(), lanes)),
        })
    }

    fn ocml(&mut self, function: Std, flags: FastMath, ty: Type, arguments: &[Value<'a>]) -> Value<'a> {
        let exact = FastMath::default();
        let arguments: Vec<_> =
            arguments.iter().map(|&a| self.convert_float(a, in_ocml(a.ty).element, exact)).collect();
        let name = format!("__ocml_{function:?}_{}", arguments.first().map_or(ty, |first| first.ty).suffix());
        let result = self.library(&name, flags, in_ocml(ty), &arguments);
        self.convert_float(result, ty.element, exact)
    }

    /// ocml writes a second result to private memory, one lane at a time; OpenCL's pointer may be to anywhere.
    fn ocml_with_second_result(
        &mut self,
        function: Std,
        flags: FastMath,
        ty: Type,
        inputs: &[Value<'a>],
        second_ty: Type,
        pointer: Value<'a>,
    ) -> Value<'a> {
        let slot_ty = in_ocml(second_ty.scalar());
        let slot = self.scratch(slot_ty);
        let mut second = Value::poison(second_ty);
        let first = self.per_lane(ty, inputs, |body, index, lanes| {
            let result = body.ocml(function, flags, ty.scalar(), &[lanes, &[slot]].concat());
            let extra = emit!(body, slot_ty, "load {slot_ty}, {slot}");
            let extra = body.convert_float(extra, second_ty.element, FastMath::default());
            second = body.set_lane(second, index, extra);
            result
        });
        emit!(self, Type::VOID, "store {second}, {pointer}, align {}", second_ty.bits() / 8);
        first
    }
}

/// ocml has no bfloat functions.
fn in_ocml(ty: Type) -> Type {
    if ty.element == Element::BFloat { ty.with(Element::Float) } else { ty }
}

/// The `half_` and `native_` forms allow any accuracy, so most can be the plain function.
fn full_precision(function: Std, ty: Type) -> Std {
    use Std::*;
    match function {
        native_sin | native_cos if ty.element != Element::Double => function,
        half_sin | native_sin => sin,
        half_cos | native_cos => cos,
        half_tan | native_tan => tan,
        half_exp | native_exp => exp,
        half_exp2 | native_exp2 => exp2,
        half_exp10 | native_exp10 => exp10,
        half_log | native_log => log,
        half_log2 | native_log2 => log2,
        half_log10 | native_log10 => log10,
        half_powr | native_powr => powr,
        half_rsqrt | native_rsqrt => rsqrt,
        half_sqrt | native_sqrt => sqrt,
        half_divide => native_divide,
        half_recip => native_recip,
        other => other,
    }
}

fn intrinsic_name(function: Std, ty: Type) -> Option<&'static str> {
    use Std::*;
    Some(match function {
        ceil => "ceil",
        copysign => "copysign",
        fabs => "fabs",
        floor => "floor",
        fma => "fma",
        fmax | fmax_common => "maxnum",
        fmin | fmin_common => "minnum",
        ldexp => "ldexp",
        mad => "fmuladd",
        rint => "rint",
        round => "round",
        sqrt => "sqrt",
        trunc => "trunc",
        // AMDGPU's code generator has the rest only up to single precision.
        _ if ty.element == Element::Double => return None,
        exp => "exp",
        exp2 => "exp2",
        exp10 => "exp10",
        log => "log",
        log2 => "log2",
        log10 => "log10",
        native_sin => "sin",
        native_cos => "cos",
        _ => return None,
    })
}

fn arity(function: Std) -> usize {
    use Std::*;
    match function {
        fma | mad | remquo => 3,
        atan2 | atan2pi | copysign | fdim | fmax | fmin | fmax_common | fmin_common | fmod | fract | frexp | hypot
        | ldexp | lgamma_r | maxmag | minmag | modf | nextafter | pow | pown | powr | remainder | rootn | sincos
        | native_divide => 2,
        _ => 1,
    }
}
