//! Vector loads and stores, and shuffles with a computed mask.

use spirv::OpenclStd100Op as Std;

use crate::body::conversions::rounding_mode;
use crate::body::{Body, Operation};
use crate::command_line::FastMath;
use crate::error::Result;
use crate::value::{Element, Type, Value};

impl<'a> Body<'a, '_> {
    pub(super) fn vector_load(&mut self, function: Std, operation: Operation<'a>) -> Result<Value<'a>> {
        let ([offset, base], ty) = (self.operands(operation)?, operation.ty);
        let stored = if function == Std::vloadn { ty } else { ty.with(Element::Half) };
        let (address, alignment) = self.vector_address(base, offset, stored, function == Std::vloada_halfn);
        let value = emit!(self, stored, "load {stored}, {address}, align {alignment}");
        Ok(self.convert_float(value, ty.element, FastMath::default()))
    }

    pub(super) fn vector_store(&mut self, function: Std, operation: Operation<'a>) -> Result<Value<'a>> {
        let [mut value, offset, base] = self.operands(operation)?;
        if function != Std::vstoren {
            let rounding = operation.operands.get(3).copied().map(rounding_mode).transpose()?;
            value = self.round_float(value, value.ty.with(Element::Half), rounding, FastMath::default())?;
        }
        let is_aligned = matches!(function, Std::vstorea_halfn | Std::vstorea_halfn_r);
        let (address, alignment) = self.vector_address(base, offset, value.ty, is_aligned);
        Ok(emit!(self, Type::VOID, "store {value}, {address}, align {alignment}"))
    }

    /// Aligned vectors of three take the room of four; the others are packed.
    fn vector_address(&mut self, base: Value<'a>, offset: Value<'a>, ty: Type, is_aligned: bool) -> (Value<'a>, u32) {
        let stride = if is_aligned { ty.lanes.next_power_of_two() } else { ty.lanes.max(1) };
        let address = emit!(self, base.ty, "getelementptr [{stride} x {}], {base}, {offset}", ty.element);
        (address, ty.bits().div_ceil(8) * if is_aligned { stride } else { 1 })
    }

    pub(super) fn dynamic_shuffle(&mut self, function: Std, operation: Operation<'a>) -> Result<Value<'a>> {
        let [first, second] = self.operands(operation)?;
        let (source, mask) = match function {
            Std::shuffle => (first, second),
            _ => (self.shuffle(first, second, 0..2 * first.ty.lanes), self.operand(operation, 2)?),
        };
        let mask = self.with_int("and", mask, i128::from(source.ty.lanes.next_power_of_two()) - 1);
        let mut result = Value::poison(operation.ty);
        for index in 0..operation.ty.lanes {
            let choice = self.lane(mask, index);
            let lane = emit!(self, source.ty.scalar(), "extractelement {source}, {choice}");
            result = self.set_lane(result, index, lane);
        }
        Ok(result)
    }
}
