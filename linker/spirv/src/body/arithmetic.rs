//! Arithmetic, comparisons and bit operations.

use spirv::{Decoration, Op};

use super::{Body, Operation};
use crate::command_line::FastMath;
use crate::error::{Result, unknown_opcode};
use crate::value::{Element, Type, Value, word_if};

// Masks of `llvm.is.fpclass`.
const CLASS_NAN: u32 = 0x003;
const CLASS_INFINITE: u32 = 0x204;
const CLASS_NORMAL: u32 = 0x108;
const CLASS_FINITE: u32 = 0x1f8;

/// The instruction and, for a comparison, its predicate.
pub fn binary_name(op: Op) -> Option<(&'static str, &'static str)> {
    use Op::*;
    Some(match op {
        IAdd => ("add", ""),
        ISub => ("sub", ""),
        IMul => ("mul", ""),
        UDiv => ("udiv", ""),
        SDiv => ("sdiv", ""),
        UMod => ("urem", ""),
        SRem => ("srem", ""),
        FAdd => ("fadd", ""),
        FSub => ("fsub", ""),
        FMul => ("fmul", ""),
        FDiv => ("fdiv", ""),
        FRem => ("frem", ""),
        ShiftLeftLogical => ("shl", ""),
        ShiftRightLogical => ("lshr", ""),
        ShiftRightArithmetic => ("ashr", ""),
        BitwiseAnd | LogicalAnd => ("and", ""),
        BitwiseOr | LogicalOr => ("or", ""),
        BitwiseXor => ("xor", ""),
        IEqual | LogicalEqual | PtrEqual => ("icmp", "eq "),
        INotEqual | LogicalNotEqual | PtrNotEqual => ("icmp", "ne "),
        UGreaterThan => ("icmp", "ugt "),
        SGreaterThan => ("icmp", "sgt "),
        UGreaterThanEqual => ("icmp", "uge "),
        SGreaterThanEqual => ("icmp", "sge "),
        ULessThan => ("icmp", "ult "),
        SLessThan => ("icmp", "slt "),
        ULessThanEqual => ("icmp", "ule "),
        SLessThanEqual => ("icmp", "sle "),
        FOrdEqual => ("fcmp", "oeq "),
        FUnordEqual => ("fcmp", "ueq "),
        FOrdNotEqual | LessOrGreater => ("fcmp", "one "),
        FUnordNotEqual => ("fcmp", "une "),
        FOrdLessThan => ("fcmp", "olt "),
        FUnordLessThan => ("fcmp", "ult "),
        FOrdGreaterThan => ("fcmp", "ogt "),
        FUnordGreaterThan => ("fcmp", "ugt "),
        FOrdLessThanEqual => ("fcmp", "ole "),
        FUnordLessThanEqual => ("fcmp", "ule "),
        FOrdGreaterThanEqual => ("fcmp", "oge "),
        FUnordGreaterThanEqual => ("fcmp", "uge "),
        Ordered => ("fcmp", "ord "),
        Unordered => ("fcmp", "uno "),
        _ => return None,
    })
}

impl<'a> Body<'a, '_> {
    pub(super) fn binary_operation(&mut self, operation: Operation<'a>) -> Result<Value<'a>> {
        use Op::*;
        let (name, predicate) = binary_name(operation.op).ok_or_else(|| unknown_opcode(operation.op))?;
        let [a, b] = self.operands(operation)?;
        let b = match operation.op {
            ShiftLeftLogical | ShiftRightLogical | ShiftRightArithmetic => self.resize(b, a.ty.bits(), false),
            UDiv | SDiv | UMod | SRem => self.divisor(b),
            _ => b,
        };
        let b = self.coerce(b, a.ty)?.bare();
        let ty = if predicate.is_empty() { a.ty } else { a.ty.with_int(1) };
        if a.ty.is_float() {
            let (flags, accuracy) = (self.fast_math(operation), self.accuracy(name, ty));
            return Ok(emit!(self, ty, "{name} {flags}{predicate}{a}, {b}{accuracy}"));
        }
        let can_wrap = matches!(operation.op, IAdd | ISub | IMul | ShiftLeftLogical);
        let flag = |kind, word| word_if(can_wrap && self.scope.module.has_decoration(operation.id, kind), word);
        let (nuw, nsw) = (flag(Decoration::NoUnsignedWrap, "nuw "), flag(Decoration::NoSignedWrap, "nsw "));
        Ok(emit!(self, ty, "{name} {nuw}{nsw}{predicate}{a}, {b}"))
    }

    /// An open constant is computed even where it is not used, so dividing by zero there must be harmless.
    fn divisor(&mut self, value: Value<'a>) -> Value<'a> {
        if self.in_prologue { self.intrinsic("umax", value.ty, &[value, Value::int(value.ty, 1)]) } else { value }
    }

    /// The metadata that lets a division or square root be inexact.
    pub(super) fn accuracy(&self, name: &str, ty: Type) -> &'static str {
        match name {
            _ if !self.scope.command_line.approximate_divide_sqrt || ty.element != Element::Float => "",
            "fdiv" => ", !fpmath !{float 2.5}",
            "sqrt" => ", !fpmath !{float 3.0}",
            _ => "",
        }
    }

    pub(super) fn unary_operation(&mut self, operation: Operation<'a>) -> Result<Value<'a>> {
        use Op::*;
        let ([a], ty) = (self.operands(operation)?, operation.ty);
        let mut classify = |mask| self.intrinsic("is.fpclass", ty, &[a, Value::index(mask)]);
        Ok(match operation.op {
            IsNan => classify(CLASS_NAN),
            IsInf => classify(CLASS_INFINITE),
            IsFinite => classify(CLASS_FINITE),
            IsNormal => classify(CLASS_NORMAL),
            SNegate => self.binary("sub", Value::int(a.ty, 0), a),
            FNegate => {
                let flags = self.fast_math(operation);
                emit!(self, a.ty, "fneg {flags}{a}")
            }
            Not | LogicalNot => self.with_int("xor", a, -1),
            BitReverse => self.intrinsic("bitreverse", a.ty, &[a]),
            BitCount => {
                let count = self.intrinsic("ctpop", a.ty, &[a]);
                self.resize(count, ty.bits(), false)
            }
            Any => self.intrinsic("vector.reduce.or", ty, &[a]),
            All => self.intrinsic("vector.reduce.and", ty, &[a]),
            SignBitSet => {
                let bits = self.cast("bitcast", a, a.ty.with_int(a.ty.bits()));
                self.compare("icmp slt", bits, Value::int(bits.ty, 0))
            }
            _ => self.intrinsic("arithmetic.fence", a.ty, &[a]),
        })
    }

    pub(super) fn compound_operation(&mut self, operation: Operation<'a>) -> Result<Value<'a>> {
        use Op::*;
        let ([a, b], ty) = (self.operands(operation)?, operation.ty);
        let flags = self.result_flags(operation);
        Ok(match operation.op {
            SMod => {
                // The remainder takes the divisor's sign.
                let b = self.divisor(b);
                let rest = self.binary("srem", a, b);
                let signs = self.binary("xor", rest, b);
                let differ = self.compare("icmp slt", signs, Value::int(ty, 0));
                let inexact = self.compare("icmp ne", rest, Value::int(ty, 0));
                let (adjust, adjusted) = (self.binary("and", differ, inexact), self.binary("add", rest, b));
                self.select(adjust, adjusted, rest)
            }
            FMod => {
                let rest = self.binary("frem", a, b);
                let signed = self.intrinsic("copysign", ty, &[rest, b]);
                let (adjust, adjusted) = (self.compare("fcmp one", rest, signed), self.binary("fadd", rest, b));
                self.select(adjust, adjusted, signed)
            }
            VectorTimesScalar => {
                let b = self.splat(b, ty).bare();
                emit!(self, a.ty, "fmul {flags}{a}, {b}")
            }
            Dot => self.dot(a, b, flags),
            FmaKHR => {
                let c = self.operand(operation, 2)?;
                self.math_intrinsic("fma", flags, ty, &[a, b, c])
            }
            ExpectKHR => self.intrinsic("expect", a.ty, &[a, b]),
            IAddCarry | ISubBorrow => {
                let name = if operation.op == IAddCarry { "uadd.with.overflow" } else { "usub.with.overflow" };
                let [low, carry] = self.pair_intrinsic(name, [a.ty, a.ty.with_int(1)], &[a, b]);
                let carry = self.resize(carry, self.scope.types.member(ty, 1)?.bits(), false);
                self.construct(ty, &[low, carry])?
            }
            op => {
                let halves = [self.binary("mul", a, b), self.multiply_high(a, b, op == SMulExtended)];
                self.construct(ty, &halves)?
            }
        })
    }

    pub(super) fn dot(&mut self, a: Value<'a>, b: Value<'a>, flags: FastMath) -> Value<'a> {
        let products = emit!(self, a.ty, "fmul {flags}{a}, {}", b.bare());
        if a.ty.lanes == 0 {
            return products;
        }
        self.math_intrinsic("vector.reduce.fadd", flags, a.ty.scalar(), &[Value::float(a.ty.scalar(), -0.0), products])
    }

    /// The whole product, at twice the width.
    pub(super) fn multiply_wide(&mut self, a: Value<'a>, b: Value<'a>, signed: bool) -> Value<'a> {
        let [a, b] = [a, b].map(|value| self.resize(value, 2 * a.ty.bits(), signed));
        self.binary("mul", a, b)
    }

    pub(super) fn multiply_high(&mut self, a: Value<'a>, b: Value<'a>, signed: bool) -> Value<'a> {
        let product = self.multiply_wide(a, b, signed);
        let high = self.with_int("lshr", product, a.ty.bits().into());
        self.resize(high, a.ty.bits(), false)
    }

    /// Works at twice the width, where no shift by a valid offset or count is too long.
    pub(super) fn bit_field(&mut self, operation: Operation<'a>) -> Result<Value<'a>> {
        let bits = operation.ty.bits();
        let wide = operation.ty.with_int(2 * bits);
        let mut operand = |index| -> Result<_> {
            let value = self.operand(operation, index)?;
            let value = self.resize(value, 2 * bits, false);
            Ok(self.splat(value, wide))
        };
        let base = operand(0)?;
        let insert = (operation.op == Op::BitFieldInsert).then(|| operand(1)).transpose()?;
        let field = 1 + usize::from(insert.is_some());
        let (offset, count) = (operand(field)?, operand(field + 1)?);
        let limit = self.binary("shl", Value::int(wide, 1), count);
        let mask = self.with_int("sub", limit, 1);

        let result = if let Some(insert) = insert {
            let (mask, insert) = (self.binary("shl", mask, offset), self.binary("shl", insert, offset));
            self.merge_bits(base, insert, mask)
        } else {
            let shifted = self.binary("lshr", base, offset);
            let field = self.binary("and", shifted, mask);
            if operation.op == Op::BitFieldSExtract {
                let sign = self.with_int("lshr", limit, 1);
                let flipped = self.binary("xor", field, sign);
                self.binary("sub", flipped, sign)
            } else {
                field
            }
        };
        Ok(self.resize(result, bits, false))
    }

    /// The bits of `b` where `mask` is set, and elsewhere those of `a`.
    pub(super) fn merge_bits(&mut self, a: Value<'a>, b: Value<'a>, mask: Value<'a>) -> Value<'a> {
        let difference = self.binary("xor", a, b);
        let change = self.binary("and", difference, mask);
        self.binary("xor", a, change)
    }
}
