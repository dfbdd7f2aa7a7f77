//! Finds the trace of an unrolled loop over strided data, which straight-line strength reduction turns into sums.

use offload_llvm::{Function, Opcode, Value};
use rustc_hash::FxHashMap;

/// A factor is taken apart through no more than this many operations.
const MAX_STEPS: usize = 8;
/// A larger constant is no index, but part of a hash or of long arithmetic.
const MAX_INDEX: u64 = 1 << 20;

/// Whether two products differ only by constants in their factors, as do `i * s` and `(i + 1) * s`, or `2 * s` and
/// `3 * s`. Two shifts do not count, as a shift costs no more than a sum.
pub(super) fn has_related_products(function: Function) -> bool {
    let mut seen = FxHashMap::default();
    let is_product = |it: &offload_llvm::Instruction| matches!(it.opcode(), Opcode::LLVMMul | Opcode::LLVMShl);
    function.instructions().filter(is_product).any(|product| {
        let [(left, left_offset), (right, right_offset)] = [0, 1].map(|index| split(product.operand(index)));
        let is_shift = product.opcode() == Opcode::LLVMShl;
        let mut differs = |factors, offsets| {
            let (first_offsets, first_is_shift) = *seen.entry(factors).or_insert((offsets, is_shift));
            first_offsets != offsets && !(is_shift && first_is_shift)
        };
        differs((left, right), (left_offset, right_offset)) || differs((right, left), (right_offset, left_offset))
    })
}

/// A factor's variable part, if it has one, and the sum of its constants.
fn split(mut factor: Value) -> (Option<Value>, i64) {
    use Opcode::*;
    let mut offset = 0i64;
    for _ in 0..MAX_STEPS {
        if let Some(constant) = factor.as_int().filter(|it| it.unsigned_abs() < MAX_INDEX) {
            return (None, offset.wrapping_add(constant));
        }
        match factor.operation() {
            Some(LLVMSExt | LLVMZExt | LLVMTrunc) => {}
            Some(LLVMAdd | LLVMOr) if factor.operand(1).as_int().is_some() => {
                offset = offset.wrapping_add(factor.operand(1).as_int().unwrap_or(0));
            }
            _ => break,
        }
        factor = factor.operand(0);
    }
    (Some(factor), offset)
}
