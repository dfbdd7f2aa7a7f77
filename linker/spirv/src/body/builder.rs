//! Single LLVM instructions, from which the longer translations are put together.

use super::Body;
use crate::command_line::FastMath;
use crate::error::{Result, malformed};
use crate::value::{Element, List, PRIVATE, Type, Value};

impl<'a> Body<'a, '_> {
    pub(super) fn binary(&mut self, name: &str, a: Value<'a>, b: Value<'a>) -> Value<'a> {
        emit!(self, a.ty, "{name} {a}, {}", b.bare())
    }

    pub(super) fn with_int(&mut self, name: &str, a: Value<'a>, b: i128) -> Value<'a> {
        self.binary(name, a, Value::int(a.ty, b))
    }

    pub(super) fn compare(&mut self, name: &str, a: Value<'a>, b: Value<'a>) -> Value<'a> {
        emit!(self, a.ty.with_int(1), "{name} {a}, {}", b.bare())
    }

    pub(super) fn select(&mut self, condition: Value<'a>, a: Value<'a>, b: Value<'a>) -> Value<'a> {
        emit!(self, a.ty, "select {condition}, {a}, {b}")
    }

    pub(super) fn cast(&mut self, name: &str, value: Value<'a>, ty: Type) -> Value<'a> {
        if value.ty == ty { value } else { emit!(self, ty, "{name} {value} to {ty}") }
    }

    /// Gives each lane another width.
    pub(super) fn resize(&mut self, value: Value<'a>, bits: u32, signed: bool) -> Value<'a> {
        let extend = if signed { "sext" } else { "zext" };
        self.cast(if bits < value.ty.bits() { "trunc" } else { extend }, value, value.ty.with_int(bits))
    }

    /// Gives each lane another floating-point type, rounding to nearest.
    pub(super) fn convert_float(&mut self, value: Value<'a>, element: Element, flags: FastMath) -> Value<'a> {
        let ty = value.ty.with(element);
        if value.ty == ty {
            return value;
        }
        // Between half and bfloat there is no direct cast.
        let value =
            if value.ty.bits() == ty.bits() { self.cast("fpext", value, ty.with(Element::Float)) } else { value };
        let name = if ty.bits() < value.ty.bits() { "fptrunc" } else { "fpext" };
        emit!(self, ty, "{name} {flags}{value} to {ty}")
    }

    /// Producers are loose with pointer types, so a pointer is cast to whatever its user expects.
    pub(super) fn coerce(&mut self, value: Value<'a>, ty: Type) -> Result<Value<'a>> {
        if value.ty == ty || value.ty.is_pointer() && ty.is_pointer() {
            Ok(self.cast("addrspacecast", value, ty))
        } else {
            Err(malformed!("a value has the type {} where {ty} is expected", value.ty))
        }
    }

    /// LLVM's parser declares an intrinsic by itself, and works out the suffixes of its name.
    pub(super) fn intrinsic(&mut self, name: &str, ty: Type, arguments: &[Value<'a>]) -> Value<'a> {
        self.math_intrinsic(name, FastMath::default(), ty, arguments)
    }

    pub(super) fn math_intrinsic(
        &mut self,
        name: &str,
        flags: FastMath,
        ty: Type,
        arguments: &[Value<'a>],
    ) -> Value<'a> {
        emit!(self, ty, "call {flags}{ty} @llvm.{name}({})", List(arguments))
    }

    /// Calls an intrinsic that returns two values.
    pub(super) fn pair_intrinsic(&mut self, name: &str, types: [Type; 2], arguments: &[Value<'a>]) -> [Value<'a>; 2] {
        let literal = List(&types);
        let pair = emit!(self, types[0], "call {{{literal}}} @llvm.{name}({})", List(arguments));
        [0, 1].map(|index| emit!(self, types[index], "extractvalue {{{literal}}} {}, {index}", pair.bare()))
    }

    /// Calls a function of the device libraries.
    pub(super) fn library(&mut self, name: &str, flags: FastMath, ty: Type, arguments: &[Value<'a>]) -> Value<'a> {
        self.output.import(name, || {
            let types: Vec<_> = arguments.iter().map(|argument| argument.ty).collect();
            format!("spir_func {ty} @{name}({}) convergent nounwind", List(&types))
        });
        emit!(self, ty, "call {flags}spir_func {ty} @{name}({})", List(arguments))
    }

    pub(super) fn scratch(&mut self, ty: Type) -> Value<'a> {
        self.hoisted(|body| emit!(body, Type::pointer(PRIVATE), "alloca {ty}"))
    }

    /// One lane of a vector. A scalar stands for all lanes.
    pub(super) fn lane(&mut self, value: Value<'a>, index: u32) -> Value<'a> {
        if value.ty.lanes == 0 { value } else { emit!(self, value.ty.scalar(), "extractelement {value}, i32 {index}") }
    }

    pub(super) fn set_lane(&mut self, vector: Value<'a>, index: u32, value: Value<'a>) -> Value<'a> {
        if vector.ty.lanes == 0 {
            value
        } else {
            emit!(self, vector.ty, "insertelement {vector}, {value}, i32 {index}")
        }
    }

    /// Repeats a scalar to as many lanes as `like` has.
    pub(super) fn splat(&mut self, value: Value<'a>, like: Type) -> Value<'a> {
        if like.lanes == 0 || value.ty.lanes != 0 {
            return value;
        }
        let ty = like.with(value.ty.element);
        let first = self.set_lane(Value::poison(ty), 0, value);
        emit!(self, ty, "shufflevector {first}, {ty} poison, {}", Value::zero(like.with_int(32)))
    }

    /// Builds a value of the type `ty` from a scalar computation on each lane of `arguments`.
    pub(super) fn per_lane(
        &mut self,
        ty: Type,
        arguments: &[Value<'a>],
        mut compute: impl FnMut(&mut Self, u32, &[Value<'a>]) -> Value<'a>,
    ) -> Value<'a> {
        let mut result = Value::poison(ty);
        for index in 0..ty.lanes.max(1) {
            let lanes: Vec<_> = arguments.iter().map(|&argument| self.lane(argument, index)).collect();
            let value = compute(self, index, &lanes);
            result = self.set_lane(result, index, value);
        }
        result
    }
}
