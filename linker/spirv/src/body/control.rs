//! Labels, branches, phis and loop hints.

use rustc_hash::{FxHashMap, FxHashSet};
use spirv::{LoopControl, Op};

use super::{Body, Operation};
use crate::binary::{Instruction, literal};
use crate::error::{Result, malformed, unsupported};
use crate::module::{Function, Producer};
use crate::symbols::TRAPPING_FUNCTIONS;
use crate::value::{Bare, Name, Optional, Scalar, Type, Value, append, word_if};

#[derive(Default)]
pub struct Flow {
    block: u32,
    blocks_begun: usize,
    /// How often a block branches to another, where that may be more than once.
    edge_counts: FxHashMap<(u32, u32), usize>,
    /// The `llvm.loop` node for branches back to each header.
    loop_headers: FxHashMap<u32, usize>,
    /// The node for the branch that ends this block.
    next_loop: Option<usize>,
}

impl Flow {
    pub fn is_in_entry_block(&self) -> bool {
        self.blocks_begun == 1
    }
}

impl<'a> Body<'a, '_> {
    /// LLVM wants a phi to have an entry for each edge; SPIR-V has one for each predecessor.
    pub(super) fn count_edges(&mut self, function: &Function<'a>) -> Result<()> {
        let mut block = 0;
        for instruction in &function.body {
            let mut count = |target: u32| *self.flow.edge_counts.entry((block, target)).or_default() += 1;
            match instruction.op {
                Op::Label => block = instruction.word(0)?,
                Op::BranchConditional if instruction.word(1)? == instruction.word(2)? => {
                    [instruction.word(1)?; 2].into_iter().for_each(count);
                }
                Op::Switch => {
                    count(instruction.word(1)?);
                    let selector =
                        self.scope.types.get(self.scope.module.definition(instruction.word(0)?)?.word(0)?)?;
                    cases(*instruction, selector)?.for_each(|(_, target)| count(target));
                }
                _ => {}
            }
        }
        Ok(())
    }

    pub(super) fn label(&mut self, id: u32) -> Result<()> {
        append!(self.text, "{}:\n", self.next_number);
        let label = self.new_value(Type::VOID);
        self.values.insert(id, label);
        self.flow.block = id;
        self.flow.blocks_begun += 1;
        Ok(())
    }

    fn block(&self, id: u32) -> Result<Bare<'a>> {
        self.scope.module.expect(id, Op::Label)?;
        Ok(self.values.get(&id).copied().unwrap_or(Value { ty: Type::VOID, name: Name::Forward(id) }).bare())
    }

    pub(super) fn phi(&mut self, operation: Operation<'a>) -> Result<Value<'a>> {
        let ty = operation.ty;
        let (pairs @ [_, ..], []) = operation.operands.as_chunks() else {
            return Err(malformed!("the phi %{} does not have pairs of operands", operation.id));
        };
        let (mut entries, mut seen) = (String::new(), FxHashSet::default());
        for &[value, parent] in pairs.iter().filter(|[_, parent]| seen.insert(*parent)) {
            let value = self.value(value)?;
            let value = match value.name {
                _ if value.ty == ty => value.bare().to_string(),
                Name::Text(text) if value.ty.is_pointer() => format!("addrspacecast ({} {text} to {ty})", value.ty),
                _ => return Err(malformed!("the phi %{} of {ty} has an operand of {}", operation.id, value.ty)),
            };
            let entry = format!("[{value}, {}]", self.block(parent)?);
            let edges = self.flow.edge_counts.get(&(parent, self.flow.block)).copied().unwrap_or(1);
            self.scope.budget.spend(entry.len().saturating_mul(edges))?;
            for _ in 0..edges {
                entries.push_str(word_if(!entries.is_empty(), ", "));
                entries.push_str(&entry);
            }
        }
        let flags = self.result_flags(operation);
        Ok(emit!(self, ty, "phi {flags}{ty} {entries}"))
    }

    pub(super) fn loop_control(&mut self, instruction: Instruction) -> Result<()> {
        let control = instruction.skip(if instruction.op == Op::LoopMerge { 2 } else { 0 });
        let mask = LoopControl::from_bits_retain(control.word(0)?);
        let hint = if mask.contains(LoopControl::DONT_UNROLL) {
            r#"!"llvm.loop.unroll.disable""#.to_owned()
        } else if mask.contains(LoopControl::PARTIAL_COUNT) {
            // Each of these has an operand before the count.
            let earlier = LoopControl::DEPENDENCY_LENGTH
                | LoopControl::MIN_ITERATIONS
                | LoopControl::MAX_ITERATIONS
                | LoopControl::ITERATION_MULTIPLE
                | LoopControl::PEEL_COUNT;
            let count = control.word(1 + (mask & earlier).bits().count_ones() as usize)?;
            format!(r#"!"llvm.loop.unroll.count", i32 {}"#, count.max(1))
        } else if mask.contains(LoopControl::UNROLL) {
            r#"!"llvm.loop.unroll.enable""#.to_owned()
        } else {
            return Ok(());
        };
        let node = self.output.loop_node(hint);
        if instruction.op == Op::LoopMerge {
            self.flow.loop_headers.insert(self.flow.block, node);
        } else {
            self.flow.next_loop = Some(node);
        }
        Ok(())
    }

    fn loop_metadata(&mut self, targets: &[u32]) -> Optional<usize> {
        let back_edge = targets.iter().find_map(|target| self.flow.loop_headers.get(target).copied());
        Optional(", !llvm.loop !", self.flow.next_loop.take().or(back_edge))
    }

    pub(super) fn terminator(&mut self, instruction: Instruction<'a>) -> Result<()> {
        match instruction.op {
            Op::Branch => {
                let target = instruction.word(0)?;
                let (label, metadata) = (self.block(target)?, self.loop_metadata(&[target]));
                emit!(self, Type::VOID, "br label {label}{metadata}");
            }
            Op::BranchConditional => {
                let condition = self.value(instruction.word(0)?)?;
                let targets = [instruction.word(1)?, instruction.word(2)?];
                let (yes, no, metadata) =
                    (self.block(targets[0])?, self.block(targets[1])?, self.loop_metadata(&targets));
                emit!(self, Type::VOID, "br {condition}, label {yes}, label {no}{metadata}");
            }
            Op::Switch => {
                let (selector, default) = (self.value(instruction.word(0)?)?, self.block(instruction.word(1)?)?);
                let mut list = String::new();
                for (value, target) in cases(instruction, selector.ty)? {
                    append!(list, " {} {}, label {}", selector.ty, Scalar(selector.ty, value), self.block(target)?);
                }
                let metadata = self.loop_metadata(&[]);
                emit!(self, Type::VOID, "switch {selector}, label {default} [{list}]{metadata}");
            }
            Op::ReturnValue => {
                let value = self.value(instruction.word(0)?)?;
                let value = self.coerce(value, self.callee.result)?;
                emit!(self, Type::VOID, "ret {value}");
            }
            op => {
                // The translator drops every trap. Those of the HIP headers are known to end their functions.
                if self.scope.module.producer == Producer::Translator
                    && TRAPPING_FUNCTIONS.contains(&&self.callee.symbol.name[..])
                {
                    self.intrinsic("trap", Type::VOID, &[]);
                }
                emit!(self, Type::VOID, "{}", if op == Op::Return { "ret void" } else { "unreachable" });
            }
        }
        Ok(())
    }
}

/// The value and label of each case of an OpSwitch.
fn cases(switch: Instruction, selector: Type) -> Result<impl Iterator<Item = (u128, u32)>> {
    if selector.bits() > 128 {
        return Err(unsupported!("a switch on {selector}"));
    }
    let cases = switch.words_from(2).chunks_exact(selector.bits().div_ceil(32) as usize + 1);
    if !selector.is_int() || !cases.remainder().is_empty() {
        return Err(malformed!("the cases of the switch at word {} do not suit its selector", switch.offset));
    }
    Ok(cases.filter_map(|case| case.split_last().map(|(&target, value)| (literal(value), target))))
}
