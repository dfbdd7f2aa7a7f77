//! The OpenCL.std instruction set.

mod geometry;
mod integer;
mod math;
mod printf;
mod vectors;

use spirv::OpenclStd100Op as Std;

use super::{Body, Operation};
use crate::error::{Error, Result};
use crate::value::Value;

impl<'a> Body<'a, '_> {
    pub(super) fn opencl(&mut self, operation: Operation<'a>) -> Result<Value<'a>> {
        use Std::*;
        let opcode = operation.word(1)?;
        let function = Std::from_u32(opcode)
            .ok_or_else(|| Error::UnknownOpcode { name: format!("OpenCL.std #{opcode}"), opcode })?;
        let operation = Operation { instruction: operation.skip(2), ..operation };
        match function {
            s_abs | u_abs | s_abs_diff | u_abs_diff | s_add_sat | u_add_sat | s_sub_sat | u_sub_sat | s_hadd
            | u_hadd | s_rhadd | u_rhadd | s_clamp | u_clamp | clz | ctz | s_mad_hi | u_mad_hi | s_mad_sat
            | u_mad_sat | s_max | u_max | s_min | u_min | s_mul_hi | u_mul_hi | rotate | s_upsample | u_upsample
            | popcount | s_mad24 | u_mad24 | s_mul24 | u_mul24 | bitselect | select => {
                self.opencl_integer(function, operation)
            }
            fclamp | degrees | radians | mix | step | smoothstep | sign | cross | distance | length | normalize
            | fast_distance | fast_length | fast_normalize => self.opencl_geometry(function, operation),
            vloadn | vload_half | vload_halfn | vloada_halfn => self.vector_load(function, operation),
            vstoren | vstore_half | vstore_half_r | vstore_halfn | vstore_halfn_r | vstorea_halfn | vstorea_halfn_r => {
                self.vector_store(function, operation)
            }
            shuffle | shuffle2 => self.dynamic_shuffle(function, operation),
            printf => self.printf(operation),
            prefetch => Ok(Value::VOID),
            _ => self.opencl_math(function, operation),
        }
    }
}
