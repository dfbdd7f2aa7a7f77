//! Integer and bitwise functions.

use spirv::OpenclStd100Op as Std;

use crate::body::{Body, Operation};
use crate::error::Result;
use crate::value::Value;

impl<'a> Body<'a, '_> {
    pub(super) fn opencl_integer(&mut self, function: Std, operation: Operation<'a>) -> Result<Value<'a>> {
        use Std::*;
        let ([a], ty) = (self.operands(operation)?, operation.ty);
        match function {
            u_abs => return Ok(a),
            s_abs => return Ok(self.intrinsic("abs", ty, &[a, Value::FALSE])),
            clz => return Ok(self.intrinsic("ctlz", ty, &[a, Value::FALSE])),
            ctz => return Ok(self.intrinsic("cttz", ty, &[a, Value::FALSE])),
            popcount => return Ok(self.intrinsic("ctpop", ty, &[a])),
            _ => {}
        }
        let signed = matches!(
            function,
            s_abs_diff
                | s_add_sat
                | s_sub_sat
                | s_hadd
                | s_rhadd
                | s_clamp
                | s_mad_hi
                | s_mad_sat
                | s_max
                | s_min
                | s_mul_hi
        );
        let [max, min, add_sat, sub_sat] =
            if signed { ["smax", "smin", "sadd.sat", "ssub.sat"] } else { ["umax", "umin", "uadd.sat", "usub.sat"] };
        let b = self.operand(operation, 1)?;
        let b = self.splat(b, ty);
        let third = |body: &mut Self| body.operand(operation, 2).map(|c| body.splat(c, ty));
        let bits = a.ty.bits();
        Ok(match function {
            s_max | u_max => self.intrinsic(max, ty, &[a, b]),
            s_min | u_min => self.intrinsic(min, ty, &[a, b]),
            s_add_sat | u_add_sat => self.intrinsic(add_sat, ty, &[a, b]),
            s_sub_sat | u_sub_sat => self.intrinsic(sub_sat, ty, &[a, b]),
            rotate => self.intrinsic("fshl", ty, &[a, a, b]),
            s_abs_diff | u_abs_diff => {
                let [high, low] = [max, min].map(|name| self.intrinsic(name, ty, &[a, b]));
                self.binary("sub", high, low)
            }
            s_hadd | u_hadd | s_rhadd | u_rhadd => {
                // a + b = 2 (a & b) + (a ^ b) = 2 (a | b) - (a ^ b), so half of it needs no wider type.
                let (common, join) = if matches!(function, s_hadd | u_hadd) { ("and", "add") } else { ("or", "sub") };
                let (common, differing) = (self.binary(common, a, b), self.binary("xor", a, b));
                let half = self.with_int(if signed { "ashr" } else { "lshr" }, differing, 1);
                self.binary(join, common, half)
            }
            s_clamp | u_clamp => {
                let (raised, high) = (self.intrinsic(max, ty, &[a, b]), third(self)?);
                self.intrinsic(min, ty, &[raised, high])
            }
            s_mul_hi | u_mul_hi => self.multiply_high(a, b, signed),
            s_mad_hi | u_mad_hi => {
                let (high, c) = (self.multiply_high(a, b, signed), third(self)?);
                self.binary("add", high, c)
            }
            s_mad_sat | u_mad_sat => {
                let (product, c) = (self.multiply_wide(a, b, signed), third(self)?);
                let c = self.resize(c, 2 * bits, signed);
                let sum = self.binary("add", product, c);
                self.saturate(sum, signed, bits, signed)
            }
            s_mul24 | u_mul24 | s_mad24 | u_mad24 => {
                // Narrowing the factors lets the code generator pick the 24-bit instruction.
                let [a, b] = [a, b].map(|factor| {
                    let narrow = self.resize(factor, 24, false);
                    self.resize(narrow, bits, matches!(function, s_mul24 | s_mad24))
                });
                let product = self.binary("mul", a, b);
                if matches!(function, s_mul24 | u_mul24) {
                    return Ok(product);
                }
                let c = third(self)?;
                self.binary("add", product, c)
            }
            s_upsample | u_upsample => {
                let [high, low] = [a, b].map(|half| self.resize(half, ty.bits(), false));
                let high = self.with_int("shl", high, bits.into());
                self.binary("or", high, low)
            }
            bitselect => {
                let [a, b, mask] = [a, b, third(self)?].map(|value| self.cast("bitcast", value, ty.with_int(bits)));
                let merged = self.merge_bits(a, b, mask);
                self.cast("bitcast", merged, ty)
            }
            _ => {
                // `select` tests the top bit of a vector's lanes, but the whole of a scalar.
                let c = third(self)?;
                let take_b = self.compare(if ty.lanes == 0 { "icmp ne" } else { "icmp slt" }, c, Value::int(c.ty, 0));
                self.select(take_b, b, a)
            }
        })
    }
}
