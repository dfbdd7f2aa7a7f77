//! The eight access-chain instructions, as the operands of one `getelementptr`.

use spirv::Op;

use crate::binary::Instruction;
use crate::constants::Constants;
use crate::error::Result;
use crate::module::Module;
use crate::types::Types;
use crate::value::Type;

#[derive(Clone, Copy)]
pub struct Chain {
    pub in_bounds: bool,
    /// The first index steps over whole objects, as in LLVM.
    has_element: bool,
    /// The type to index is an operand.
    untyped: bool,
}

pub enum Index {
    Id(u32),
    Literal(u32),
}

impl Chain {
    pub fn of(op: Op) -> Option<Self> {
        let (in_bounds, has_element, untyped) = match op {
            Op::AccessChain => (false, false, false),
            Op::InBoundsAccessChain => (true, false, false),
            Op::PtrAccessChain => (false, true, false),
            Op::InBoundsPtrAccessChain => (true, true, false),
            Op::UntypedAccessChainKHR => (false, false, true),
            Op::UntypedInBoundsAccessChainKHR => (true, false, true),
            Op::UntypedPtrAccessChainKHR => (false, true, true),
            Op::UntypedInBoundsPtrAccessChainKHR => (true, true, true),
            _ => return None,
        };
        Some(Self { in_bounds, has_element, untyped })
    }

    /// Where the base pointer is among the operands.
    pub fn base_index(self) -> usize {
        self.untyped.into()
    }

    /// The base pointer's id, the type that is indexed, and LLVM's indices.
    pub fn resolve(
        self,
        operation: Instruction,
        module: &Module,
        types: &Types,
        constants: &Constants,
    ) -> Result<(u32, Type, Vec<Index>)> {
        let base = operation.word(self.base_index())?;
        let target = if self.untyped { types.sized(operation.word(0)?)? } else { types.target_of(base, module)? };
        let mut next = self.base_index() + 1;
        let mut indices = Vec::with_capacity(operation.operands.len());
        if self.has_element {
            indices.push(Index::Id(operation.word(next)?));
            next += 1;
        } else {
            indices.push(Index::Literal(0));
        }
        let mut ty = target;
        for &id in operation.words_from(next) {
            // LLVM wants an `i32` for a struct member, where SPIR-V takes any width.
            if types.struct_members(ty).is_some() {
                let member = constants.integer(id)?.try_into().unwrap_or(u32::MAX);
                ty = types.member(ty, member as usize)?;
                indices.push(Index::Literal(member));
            } else {
                ty = types.member(ty, 0)?;
                indices.push(Index::Id(id));
            }
        }
        Ok((base, target, indices))
    }
}
