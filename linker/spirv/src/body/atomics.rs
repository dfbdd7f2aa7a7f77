//! Atomic operations, fences and barriers.

use spirv::{Decoration, MemorySemantics, Op, Scope};

use super::{Body, Operation};
use crate::binary::Instruction;
use crate::error::{Result, malformed, unknown_opcode, unsupported};
use crate::value::{Type, Value, append, word_if};

/// The metadata that producers carry over as UserSemantic strings.
const PROMISES: [&str; 3] = ["amdgpu.no.fine.grained.memory", "amdgpu.no.remote.memory", "amdgpu.ignore.denormal.mode"];

pub fn update_name(op: Op) -> Option<&'static str> {
    use Op::*;
    Some(match op {
        AtomicExchange => "xchg",
        AtomicIAdd => "add",
        AtomicISub => "sub",
        AtomicSMin => "min",
        AtomicUMin => "umin",
        AtomicSMax => "max",
        AtomicUMax => "umax",
        AtomicAnd => "and",
        AtomicOr => "or",
        AtomicXor => "xor",
        AtomicFAddEXT => "fadd",
        AtomicFMinEXT => "fmin",
        AtomicFMaxEXT => "fmax",
        _ => return None,
    })
}

#[derive(Clone, Copy)]
struct Order {
    scope: &'static str,
    acquires: bool,
    releases: bool,
    is_sequential: bool,
    /// Whether the semantics say which memory is ordered.
    names_memory: bool,
    volatile: &'static str,
}

impl Order {
    fn name(self) -> &'static str {
        match (self.acquires, self.releases) {
            _ if self.is_sequential => "seq_cst",
            (true, true) => "acq_rel",
            (true, false) => "acquire",
            (false, true) => "release",
            (false, false) => "monotonic",
        }
    }

    /// A barrier that names memory but no ordering is meant to order that memory, as OpenCL's `barrier` does.
    fn of_barrier(self) -> Self {
        let is_unstated = self.names_memory && !self.acquires && !self.releases;
        if is_unstated { Self { acquires: true, releases: true, ..self } } else { self }
    }

    fn of_read(self) -> &'static str {
        Self { releases: false, ..self }.name()
    }

    fn of_write(self) -> &'static str {
        Self { acquires: false, ..self }.name()
    }
}

impl<'a> Body<'a, '_> {
    pub(super) fn atomic(&mut self, operation: Operation<'a>) -> Result<Value<'a>> {
        use Op::*;
        let ([pointer], ty) = (self.operands(operation)?, operation.ty);
        let order = self.order(operation.word(1)?, operation.word(2)?)?;
        let Order { scope, volatile, .. } = order;
        match operation.op {
            AtomicLoad => Ok(emit!(
                self,
                ty,
                "load atomic {volatile}{ty}, {pointer} {scope}{}, align {}",
                order.of_read(),
                size(ty)
            )),
            AtomicCompareExchange | AtomicCompareExchangeWeak => {
                let on_failure = self.order(operation.word(1)?, operation.word(3)?)?.of_read();
                let bits = if ty.is_float() { ty.with_int(ty.bits()) } else { ty };
                let operands = [self.operand(operation, 4)?, self.operand(operation, 5)?];
                let [new, expected] = operands.map(|value| self.cast("bitcast", value, bits));
                // Success is found by comparing values afterwards, so even the weak form must not fail spuriously.
                let pair = emit!(
                    self,
                    bits,
                    "cmpxchg {volatile}{pointer}, {expected}, {new} {scope}{} {on_failure}",
                    order.name()
                );
                let old = emit!(self, bits, "extractvalue {{{bits}, i1}} {}, 0", pair.bare());
                Ok(self.cast("bitcast", old, ty))
            }
            AtomicIIncrement | AtomicIDecrement => {
                let (plain, wrapping) =
                    if operation.op == AtomicIIncrement { ("add", "uinc_wrap") } else { ("sub", "udec_wrap") };
                // This is where the translator keeps the bound of a wrapping operation.
                match self.scope.module.decoration_word(operation.id, Decoration::MaxByteOffsetId) {
                    Some(bound) => self.update_by(operation, wrapping, bound),
                    None => Ok(self.update(operation, plain, pointer, Value::int(ty, 1), order)),
                }
            }
            AtomicFlagTestAndSet => {
                let old = self.update(operation, "xchg", pointer, Value::index(1), order);
                Ok(self.compare("icmp ne", old, Value::index(0)))
            }
            op => self.update_by(operation, update_name(op).ok_or_else(|| unknown_opcode(op))?, operation.word(3)?),
        }
    }

    /// An `atomicrmw` from an operation that starts with a pointer, a scope and semantics.
    pub(super) fn update_by(&mut self, operation: Operation<'a>, name: &str, value: u32) -> Result<Value<'a>> {
        let ([pointer], value) = (self.operands(operation)?, self.value(value)?);
        let order = self.order(operation.word(1)?, operation.word(2)?)?;
        Ok(self.update(operation, name, pointer, value, order))
    }

    fn update(
        &mut self,
        operation: Operation,
        name: &str,
        pointer: Value<'a>,
        value: Value<'a>,
        order: Order,
    ) -> Value<'a> {
        let mut metadata = String::new();
        for promise in PROMISES {
            let mut marks = self.scope.module.decorations(operation.id, Decoration::UserSemantic);
            if marks.any(|mark| mark.string(0).is_ok_and(|(text, _)| text == promise.as_bytes())) {
                append!(metadata, ", !{promise} !{{}}");
            }
        }
        let Order { scope, volatile, .. } = order;
        emit!(self, value.ty, "atomicrmw {volatile}{name} {pointer}, {value} {scope}{}{metadata}", order.name())
    }

    pub(super) fn atomic_statement(&mut self, instruction: Instruction<'a>) -> Result<()> {
        if instruction.op == Op::MemoryBarrier {
            let order = self.order(instruction.word(0)?, instruction.word(1)?)?.of_barrier();
            self.fence(order.scope, order.name());
            return Ok(());
        }
        let order = self.order(instruction.word(1)?, instruction.word(2)?)?;
        let Order { scope, volatile, .. } = order;
        if instruction.op == Op::ControlBarrier {
            let barrier = match self.execution_scope(instruction.word(0)?)? {
                Scope::Workgroup => "amdgcn.s.barrier",
                Scope::Subgroup | Scope::Invocation => "amdgcn.wave.barrier",
                wider => return Err(unsupported!("a control barrier with the scope {wider:?}")),
            };
            self.fence(scope, order.of_barrier().of_write());
            self.intrinsic(barrier, Type::VOID, &[]);
            self.fence(scope, order.of_barrier().of_read());
            return Ok(());
        }
        let pointer = self.value(instruction.word(0)?)?;
        let value = if instruction.op == Op::AtomicStore { self.value(instruction.word(3)?)? } else { Value::index(0) };
        emit!(
            self,
            Type::VOID,
            "store atomic {volatile}{value}, {pointer} {scope}{}, align {}",
            order.of_write(),
            size(value.ty)
        );
        Ok(())
    }

    fn fence(&mut self, scope: &str, order: &str) {
        if order != "monotonic" {
            emit!(self, Type::VOID, "fence {scope}{order}");
        }
    }

    fn execution_scope(&self, id: u32) -> Result<Scope> {
        let number = self.scope.constants.integer(id)?;
        number.try_into().ok().and_then(Scope::from_u32).ok_or_else(|| malformed!("the scope {number}"))
    }

    fn order(&self, scope: u32, semantics: u32) -> Result<Order> {
        let scope = match self.execution_scope(scope)? {
            Scope::CrossDevice => "",
            Scope::Device => "syncscope(\"device\") ",
            Scope::Workgroup => "syncscope(\"workgroup\") ",
            Scope::Subgroup => "syncscope(\"subgroup\") ",
            Scope::Invocation => "syncscope(\"singlethread\") ",
            other => return Err(unsupported!("the memory scope {other:?}")),
        };
        let semantics = MemorySemantics::from_bits_retain(self.scope.constants.integer(semantics)? as u32);
        Ok(Order {
            scope,
            acquires: semantics.intersects(MemorySemantics::ACQUIRE | MemorySemantics::ACQUIRE_RELEASE),
            releases: semantics.intersects(MemorySemantics::RELEASE | MemorySemantics::ACQUIRE_RELEASE),
            is_sequential: semantics.contains(MemorySemantics::SEQUENTIALLY_CONSISTENT),
            names_memory: semantics
                .intersects(MemorySemantics::WORKGROUP_MEMORY | MemorySemantics::CROSS_WORKGROUP_MEMORY),
            volatile: word_if(semantics.contains(MemorySemantics::VOLATILE), "volatile "),
        })
    }
}

fn size(ty: Type) -> u32 {
    (ty.bits() * ty.lanes.max(1)).div_ceil(8).next_power_of_two()
}
