//! What one definition refers to, found by reading its body once.

use offload_llvm::{Function, Instruction, Opcode, TypeKind, Value, crash};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::source::unreadable;
use crate::workspace::Opened;
use crate::{Error, Result, Source, Workspace, math};

/// How a definition uses a symbol, from the least demanding way to the most.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Use {
    /// It only calls the function.
    Call,
    /// It only loads from the variable.
    Read,
    /// It writes the variable, or does something else with the address.
    Address,
}

#[derive(Default)]
pub(crate) struct Facts {
    /// In the order of their first use.
    pub references: Vec<Reference>,
    /// Library functions that stand in for its intrinsics, with the number of calls.
    pub implied: Vec<(String, u32)>,
    pub instructions: u32,
    pub calls_indirectly: bool,
}

pub(crate) struct Reference {
    pub ordinal: u32,
    pub how: Use,
    pub count: u32,
}

impl Source {
    /// The facts of a definition. The first call reads and verifies its body.
    pub(crate) fn scan(&self, ordinal: u32, workspace: &mut Workspace) -> Result<&Facts> {
        let slot = &self.facts[ordinal as usize];
        if let Some(facts) = slot.get() {
            return Ok(facts);
        }
        let opened = workspace.open(self)?;
        let global = opened.globals[ordinal as usize];
        let mut scanner = Scanner { source: self, opened, facts: Facts::default(), positions: FxHashMap::default() };
        if let Some(function) = global.as_function() {
            crash::during("reading", &self.name, || scanner.function(function))?;
        } else if let Some(alias) = global.as_alias() {
            scanner.constant(alias.aliasee(), &|| Use::Address)?;
        } else if let Some(initializer) = global.as_variable().and_then(|variable| variable.initializer()) {
            scanner.constant(initializer, &|| Use::Address)?;
        }
        Ok(slot.get_or_init(|| scanner.facts))
    }

    /// The facts of a definition that has been scanned.
    pub(crate) fn facts(&self, ordinal: u32) -> Option<&Facts> {
        self.facts[ordinal as usize].get()
    }
}

struct Scanner<'a> {
    source: &'a Source,
    opened: &'a Opened,
    facts: Facts,
    positions: FxHashMap<u32, usize>,
}

impl Scanner<'_> {
    fn function(&mut self, function: Function) -> Result<()> {
        let module = &self.opened.module;
        let blame = |error| unreadable(&self.source.name, &error);
        module.read_body(function).map_err(blame)?;
        let verified = if self.source.summary.is_library { Ok(()) } else { module.verify_function(function) };
        let scanned = verified.map_err(blame).and_then(|()| function.instructions().try_for_each(|it| self.visit(it)));
        if !module.context().is_abandoned() {
            module.drop_body(function);
        }
        scanned
    }

    fn visit(&mut self, instruction: Instruction) -> Result<()> {
        self.facts.instructions += weight(instruction);
        let call = instruction.as_call();
        self.facts.calls_indirectly |= call.is_some_and(|call| call.is_indirect());
        for name in math::library_functions(&self.source.summary, instruction) {
            match self.facts.implied.iter_mut().find(|(known, _)| *known == name) {
                Some((_, count)) => *count += 1,
                None => self.facts.implied.push((name, 1)),
            }
        }
        let operands = instruction.operands();
        let callee = call.map(|_| operands.len() - 1);
        for (position, operand) in operands.enumerate().filter(|(_, operand)| operand.is_constant()) {
            let how = || match Some(position) == callee {
                true if operand.as_global().is_some() => Use::Call,
                false if only_reads(instruction, operand, 0) => Use::Read,
                _ => Use::Address,
            };
            self.constant(operand, &how)?;
        }
        Ok(())
    }

    fn constant(&mut self, constant: Value, how: &dyn Fn() -> Use) -> Result<()> {
        let (mut pending, mut seen, mut next) = (Vec::new(), FxHashSet::default(), Some(constant));
        while let Some(value) = next {
            if value.is_block_address() {
                return Err(Error::input(&self.source.name, "it takes the address of a label, which a GPU cannot"));
            } else if value.is_compound_constant() {
                pending.extend(value.operands().rev().filter(|&part| seen.insert(part)));
            } else if let Some(&ordinal) = value.as_global().and_then(|_| self.opened.ordinals.get(&value)) {
                let (references, how) = (&mut self.facts.references, how());
                let position = *self.positions.entry(ordinal).or_insert(references.len());
                if position == references.len() {
                    references.push(Reference { ordinal, how, count: 0 });
                }
                references[position].how = references[position].how.max(how);
                references[position].count += 1;
            }
            next = pending.pop();
        }
        Ok(())
    }
}

/// About how many plain instructions it comes to. No GPU divides in one.
fn weight(instruction: Instruction) -> u32 {
    use Opcode::*;
    match instruction.opcode() {
        LLVMUDiv | LLVMSDiv | LLVMURem | LLVMSRem if !instruction.operand(1).is_constant() => {
            if matches!(instruction.ty().kind(), TypeKind::Int { bits: 33.. }) { 80 } else { 20 }
        }
        LLVMFDiv => 8,
        _ => 1,
    }
}

/// Whether `user` only loads through `pointer`.
fn only_reads(user: Instruction, pointer: Value, depth: u32) -> bool {
    match user.opcode() {
        Opcode::LLVMLoad => true,
        Opcode::LLVMGetElementPtr | Opcode::LLVMAddrSpaceCast if depth < 8 && user.operand(0) == pointer => {
            user.users().all(|next| next.as_instruction().is_some_and(|it| only_reads(it, user.value(), depth + 1)))
        }
        _ => user.as_call().and_then(|call| call.callee()).is_some_and(|callee| {
            callee.name().starts_with("llvm.memcpy") && user.operand(1) == pointer && user.operand(0) != pointer
        }),
    }
}
