//! Function bodies.
//!
//! Each SPIR-V instruction becomes a few lines of IR, or none when it only renames a value. No translation adds a
//! block, so SPIR-V's labels and phis stay valid as they are.

/// Writes an instruction with a result of the given type, and returns that.
macro_rules! emit {
    ($body:expr, $ty:expr, $($format:tt)*) => { $body.emit($ty, format_args!($($format)*)) };
}

mod arithmetic;
mod atomics;
mod builder;
mod calls;
mod composites;
mod control;
mod conversions;
mod memory;
mod opencl;

use std::fmt::Arguments;

use rustc_hash::FxHashMap;
use spirv::{Decoration, Op};

use crate::access_chain::Chain;
use crate::binary::Instruction;
use crate::command_line::FastMath;
use crate::constants::{Constant, Openness, spec_operation};
use crate::error::{Result, malformed, unknown_opcode};
use crate::functions::{Callee, Functions};
use crate::module::{Function, Producer, is_statement, is_terminator};
use crate::output::Output;
use crate::types::MAX_NESTING;
use crate::value::{FORWARD_MARK, Name, Quoted, Scalar, Type, Value, append};

/// An instruction with a result. Its operands start after the result's type and id.
#[derive(Clone, Copy)]
struct Operation<'a> {
    instruction: Instruction<'a>,
    id: u32,
    ty: Type,
}

impl<'a> std::ops::Deref for Operation<'a> {
    type Target = Instruction<'a>;

    fn deref(&self) -> &Self::Target {
        &self.instruction
    }
}

pub struct Body<'a, 'o> {
    scope: &'a Functions<'a>,
    callee: &'a Callee<'a>,
    output: &'o mut Output,
    text: String,
    /// What goes before the first instruction: scratch variables and open constants.
    prologue: String,
    in_prologue: bool,
    next_number: u32,
    values: FxHashMap<u32, Value<'a>>,
    flow: control::Flow,
}

impl<'a, 'o> Body<'a, 'o> {
    pub fn write(
        scope: &'a Functions<'a>,
        function: &Function<'a>,
        callee: &'a Callee<'a>,
        output: &'o mut Output,
    ) -> Result<()> {
        let mut body = Self {
            scope,
            callee,
            output,
            text: String::with_capacity(48 * function.body.len()),
            prologue: String::new(),
            in_prologue: false,
            next_number: 0,
            values: FxHashMap::with_capacity_and_hasher(function.body.len(), Default::default()),
            flow: control::Flow::default(),
        };
        for (parameter, &ty) in function.parameters.iter().zip(&callee.parameters) {
            let value = body.new_value(ty);
            body.values.insert(parameter.word(1)?, value);
        }
        for &parameter in &function.parameters {
            body.copy_if_by_value(parameter)?;
        }
        body.count_edges(function)?;

        let mut in_block = false;
        for &instruction in &function.body {
            if in_block == (instruction.op == Op::Label) {
                return Err(malformed!("Op{:?} at word {} is out of place", instruction.op, instruction.offset));
            }
            in_block = !is_terminator(instruction.op);
            let before = body.text.len();
            body.translate(instruction)?;
            scope.budget.spend(body.text.len() - before)?;
        }
        if in_block {
            return Err(malformed!("the last block has no end"));
        }
        body.finish()
    }

    fn translate(&mut self, instruction: Instruction<'a>) -> Result<()> {
        use Op::*;
        match instruction.op {
            Label => self.label(instruction.word(0)?),
            LoopMerge | LoopControlINTEL => self.loop_control(instruction),
            Store | CopyMemory | CopyMemorySized | LifetimeStart | LifetimeStop | RestoreMemoryINTEL
            | UntypedPrefetchKHR => self.memory_statement(instruction),
            ControlBarrier | MemoryBarrier | AtomicStore | AtomicFlagClear => self.atomic_statement(instruction),
            AssumeTrueKHR => {
                let condition = self.value(instruction.word(0)?)?;
                self.intrinsic("assume", Type::VOID, &[condition]);
                Ok(())
            }
            op if is_statement(op) => self.terminator(instruction),
            op => {
                // An unknown instruction may have no result, so its name is the better error.
                let translate = Self::translator(op).ok_or_else(|| unknown_opcode(op))?;
                let (ty, id) = (self.scope.types.get(instruction.word(0)?)?, instruction.word(1)?);
                let value = translate(self, Operation { instruction: instruction.skip(2), id, ty })?;
                let value = self.coerce(value, ty)?;
                self.values.insert(id, value);
                Ok(())
            }
        }
    }

    fn translator(op: Op) -> Option<fn(&mut Self, Operation<'a>) -> Result<Value<'a>>> {
        use Op::*;
        Some(match op {
            Load => Self::load,
            Variable | UntypedVariableKHR => Self::variable,
            Bitcast | PtrCastToGeneric | GenericCastToPtr => Self::bitcast,
            FunctionCall => Self::direct_call,
            FunctionPointerCallINTEL => Self::indirect_call,
            AsmCallINTEL => Self::asm_call,
            Phi => Self::phi,
            ExtInst => Self::opencl,
            VariableLengthArrayINTEL
            | SaveMemoryINTEL
            | PtrDiff
            | SizeOf
            | GenericCastToPtrExplicit
            | GenericPtrMemSemantics => Self::pointer_operation,
            ConvertFToU | ConvertFToS | ConvertSToF | ConvertUToF | UConvert | SConvert | FConvert | QuantizeToF16
            | ConvertPtrToU | ConvertUToPtr | SatConvertSToU | SatConvertUToS | ConvertFToBF16INTEL
            | ConvertBF16ToFINTEL => Self::conversion,
            CompositeConstruct | CompositeExtract | CompositeInsert | VectorExtractDynamic | VectorInsertDynamic
            | VectorShuffle | CopyObject | CopyLogical | Select => Self::composite,
            AtomicLoad
            | AtomicCompareExchange
            | AtomicCompareExchangeWeak
            | AtomicIIncrement
            | AtomicIDecrement
            | AtomicFlagTestAndSet => Self::atomic,
            SNegate | FNegate | Not | LogicalNot | BitReverse | BitCount | Any | All | IsNan | IsInf | IsFinite
            | IsNormal | SignBitSet | ArithmeticFenceEXT => Self::unary_operation,
            SMod | FMod | VectorTimesScalar | Dot | FmaKHR | ExpectKHR | IAddCarry | ISubBorrow | UMulExtended
            | SMulExtended => Self::compound_operation,
            BitFieldInsert | BitFieldSExtract | BitFieldUExtract => Self::bit_field,
            _ if Chain::of(op).is_some() => Self::access_chain,
            _ if arithmetic::binary_name(op).is_some() => Self::binary_operation,
            _ if atomics::update_name(op).is_some() => Self::atomic,
            _ => return None,
        })
    }

    fn finish(self) -> Result<()> {
        let text = &mut self.output.text;
        let (entry_label, rest) = self.text.split_once('\n').unwrap_or_default();
        append!(*text, " {{\n{entry_label}\n{}", self.prologue);
        let mut pieces = rest.split(FORWARD_MARK);
        while let Some(piece) = pieces.next() {
            text.push_str(piece);
            if let Some(id) = pieces.next().and_then(|id| id.parse().ok()) {
                let before = text.len();
                append!(*text, "{}", resolve(&self.values, id)?.bare());
                self.scope.budget.spend(text.len() - before)?;
            }
        }
        text.push('}');
        Ok(())
    }

    fn value(&mut self, id: u32) -> Result<Value<'a>> {
        let value = match (self.values.get(&id), self.scope.constants) {
            (Some(&value), _) => value,
            (None, constants) => match constants.find(id) {
                Some(constant) => self.constant(id, constant)?,
                None => {
                    let ty = self.scope.types.sized(self.scope.module.definition(id)?.word(0)?)?;
                    Value { ty, name: Name::Forward(id) }
                }
            },
        };
        if let Name::Text(text) = value.name {
            self.scope.budget.spend(text.len())?;
        }
        Ok(value)
    }

    fn operand(&mut self, operation: Operation, index: usize) -> Result<Value<'a>> {
        self.value(operation.word(index)?)
    }

    /// The first `N` operands.
    fn operands<const N: usize>(&mut self, operation: Operation) -> Result<[Value<'a>; N]> {
        let mut values = [Value::VOID; N];
        for (index, value) in values.iter_mut().enumerate() {
            *value = self.operand(operation, index)?;
        }
        Ok(values)
    }

    fn values_of(&mut self, ids: &[u32]) -> Result<Vec<Value<'a>>> {
        ids.iter().map(|&id| self.value(id)).collect()
    }

    fn constant(&mut self, id: u32, constant: &'a Constant) -> Result<Value<'a>> {
        let ty = constant.ty;
        let is_settled = match constant.openness {
            Openness::Spec { id, .. } => self.scope.constants.is_fixed(id),
            _ => !constant.is_open(),
        };
        if let Some(text) = constant.text.as_ref().filter(|_| is_settled) {
            return Ok(Value { ty, name: Name::Text(text) });
        }
        let before = self.prologue.len();
        let value = self.hoisted(|body| body.compute_constant(id, constant))?;
        self.scope.budget.spend(self.prologue.len() - before)?;
        self.values.insert(id, value);
        Ok(value)
    }

    fn compute_constant(&mut self, id: u32, constant: &Constant) -> Result<Value<'a>> {
        let ty = constant.ty;
        let definition = self.scope.module.definition(id)?;
        match constant.openness {
            Openness::Predicate(spec_id) => {
                let name = "llvm.spv.named.boolean.spec.constant";
                self.output.import(name, || format!("i1 @{name}(i32 immarg, i1 immarg, metadata)"));
                let predicate = Quoted(self.scope.constants.predicate(spec_id));
                Ok(emit!(self, ty, "call i1 @{name}(i32 -1, i1 false, metadata !{{!{predicate}}})"))
            }
            Openness::Spec { id, default } => {
                let name = format!("offload.spec.constant.{}", ty.suffix());
                self.output
                    .import(&name, || format!("spir_func {ty} @{name}(i32, {ty}) nounwind willreturn memory(none)"));
                Ok(emit!(self, ty, "call spir_func {ty} @{name}(i32 {}, {ty} {})", id as i32, Scalar(ty, default.bits)))
            }
            _ if definition.op == Op::SpecConstantOp => {
                let instruction = spec_operation(definition)?;
                let translate = Self::translator(instruction.op).ok_or_else(|| unknown_opcode(instruction.op))?;
                let value = translate(self, Operation { instruction, id, ty })?;
                self.coerce(value, ty)
            }
            _ => {
                let members = self.values_of(&self.scope.module.members(definition, 2))?;
                self.construct(ty, &members)
            }
        }
    }

    /// Runs `write` with its instructions going to the top of the function.
    fn hoisted<T>(&mut self, write: impl FnOnce(&mut Self) -> T) -> T {
        let outer = std::mem::replace(&mut self.in_prologue, true);
        let result = write(self);
        self.in_prologue = outer;
        result
    }

    fn new_value(&mut self, ty: Type) -> Value<'a> {
        let number = self.next_number;
        self.next_number = number.saturating_add(1);
        Value { ty, name: if self.in_prologue { Name::Hoisted(number) } else { Name::Local(number) } }
    }

    fn emit(&mut self, ty: Type, instruction: Arguments) -> Value<'a> {
        let value = if ty == Type::VOID { Value::VOID } else { self.new_value(ty) };
        let text = if self.in_prologue { &mut self.prologue } else { &mut self.text };
        if ty != Type::VOID {
            append!(*text, "{} = ", value.bare());
        }
        append!(*text, "{instruction}\n");
        value
    }

    /// The flags of a floating-point instruction. Producers decorate plain arithmetic, so there a missing decoration
    /// means that a pragma took the flags away. Elsewhere it means that they were dropped.
    fn fast_math(&self, operation: Operation) -> FastMath {
        let (module, default) = (self.scope.module, self.scope.command_line.fast_math);
        let is_plain = matches!(operation.op, Op::FAdd | Op::FSub | Op::FMul | Op::FDiv | Op::FRem);
        match module.decoration_word(operation.id, Decoration::FPFastMathMode).or(is_plain.then_some(0)) {
            Some(mode) if module.producer == Producer::Backend22 => default.decorated_by_backend22(mode),
            Some(mode) => default.decorated(mode),
            None => default.undecorated(),
        }
    }

    /// The flags of a call, select or phi, which has them only if its result is floating-point.
    fn result_flags(&self, operation: Operation) -> FastMath {
        if operation.ty.is_float() { self.fast_math(operation) } else { FastMath::default() }
    }
}

fn resolve<'a>(values: &FxHashMap<u32, Value<'a>>, mut id: u32) -> Result<Value<'a>> {
    for _ in 0..MAX_NESTING {
        match values.get(&id) {
            Some(&Value { name: Name::Forward(next), .. }) => id = next,
            Some(&value) => return Ok(value),
            None => break,
        }
    }
    Err(malformed!("%{id} is used, but is not a value of this function"))
}
