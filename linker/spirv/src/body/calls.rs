//! Direct and indirect calls, and inline assembly.

use std::fmt::Arguments;

use spirv::{Decoration, FunctionParameterAttribute, Op};

use super::{Body, Operation};
use crate::attributes;
use crate::error::{Result, malformed};
use crate::functions::Kind;
use crate::value::{FLAT, List, Optional, Quoted, Type, Value, word_if};

/// The decoration ArgumentAttributeINTEL.
const ARGUMENT_ATTRIBUTE: u32 = 6409;

impl<'a> Body<'a, '_> {
    pub(super) fn direct_call(&mut self, operation: Operation<'a>) -> Result<Value<'a>> {
        let callee = self.scope.callee(operation.word(0)?)?;
        let (ty, name) = (callee.result, &callee.symbol.reference);
        self.scope.budget.spend(name.len())?;
        if let Kind::WrappingAtomic(name) = callee.kind {
            return self.update_by(Operation { instruction: operation.skip(1), ..operation }, name, operation.word(4)?);
        }
        let mut arguments = self.values_of(operation.words_from(1))?;
        if arguments.len() != callee.parameters.len() {
            return Err(malformed!(
                "a call to {name} has {} arguments, not {}",
                arguments.len(),
                callee.parameters.len()
            ));
        }
        for (argument, &ty) in arguments.iter_mut().zip(&callee.parameters) {
            *argument = self.coerce(*argument, ty)?;
        }
        let (flags, arguments) = (self.result_flags(operation), List(&arguments));
        if callee.kind == Kind::Ordinary {
            return Ok(emit!(self, ty, "call {flags}spir_func {ty} {name}({arguments})"));
        }
        let accuracy = if callee.symbol.name.starts_with(b"llvm.sqrt.") { self.accuracy("sqrt", ty) } else { "" };
        self.call_with_literal_result(format_args!("{flags}"), ty, format_args!("{name}({arguments}){accuracy}"))
    }

    /// Intrinsics and assembly return literal structs, where everything else here has named ones.
    fn call_with_literal_result(&mut self, prefix: Arguments, ty: Type, call: Arguments) -> Result<Value<'a>> {
        let Some(members) = self.scope.types.struct_members(ty) else {
            return Ok(emit!(self, ty, "call {prefix}{ty} {call}"));
        };
        let literal = format!("{{{}}}", List(members));
        self.scope.budget.spend(literal.len().saturating_mul(members.len()))?;
        let result = emit!(self, ty, "call {prefix}{literal} {call}").bare();
        let extract = |(index, &member)| emit!(self, member, "extractvalue {literal} {result}, {index}");
        let members: Vec<_> = members.iter().enumerate().map(extract).collect();
        self.construct(ty, &members)
    }

    pub(super) fn indirect_call(&mut self, operation: Operation<'a>) -> Result<Value<'a>> {
        let ([pointer], ty) = (self.operands(operation)?, operation.ty);
        let pointer = self.coerce(pointer, Type::pointer(FLAT))?.bare();
        let arguments = self.values_of(operation.words_from(1))?;
        // Only the translator says how to extend the arguments.
        let stated = |position: u32| {
            let decorations =
                self.scope.module.annotations(operation.id).filter(|annotation| annotation.op == Op::Decorate);
            decorations.filter_map(move |decoration| match *decoration.operands {
                [_, ARGUMENT_ATTRIBUTE, of, attribute] if of == position => {
                    FunctionParameterAttribute::from_u32(attribute)
                }
                _ => None,
            })
        };
        let extended = |(value, position): (&Value, u32)| {
            format!("{} {}{}", value.ty, attributes::extension(value.ty, stated(position)), value.bare())
        };
        let arguments: Vec<_> = arguments.iter().zip(0..).map(extended).collect();
        let flags = self.result_flags(operation);
        Ok(emit!(self, ty, "call {flags}spir_func {ty} {pointer}({}) convergent nounwind", List(&arguments)))
    }

    pub(super) fn asm_call(&mut self, operation: Operation<'a>) -> Result<Value<'a>> {
        let module = self.scope.module;
        let asm_id = operation.word(0)?;
        let asm = module.expect(asm_id, Op::AsmINTEL)?;
        let (text, next) = asm.string(4)?;
        let (constraints, _) = asm.string(next)?;
        let has_side_effects =
            [asm_id, operation.id].iter().any(|&id| module.has_decoration(id, Decoration::SideEffectsINTEL));

        // Clobbers and outputs in registers have no argument. Operands in memory must say what they point to.
        let each_constraint = || constraints.split(|&byte| byte == b',');
        let mut in_memory = each_constraint()
            .filter(|constraint| constraint.contains(&b'*') || !matches!(constraint.first(), Some(b'=' | b'~')))
            .map(|constraint| constraint.contains(&b'*'));
        let mut arguments = Vec::new();
        for &id in operation.words_from(1) {
            let value = self.value(id)?;
            let target = in_memory
                .next()
                .unwrap_or(false)
                .then(|| format!("elementtype({})", self.scope.types.target_of(id, module).unwrap_or(Type::int(8))));
            arguments.push(format!("{}{} {}", value.ty, Optional(" ", target), value.bare()));
        }
        let touches_memory =
            has_side_effects || constraints.contains(&b'*') || each_constraint().any(|c| c == b"~{memory}");
        let flags = self.result_flags(operation);
        self.call_with_literal_result(
            format_args!("{flags}addrspace(0) "),
            operation.ty,
            format_args!(
                "asm {}{}, {}({}) convergent nounwind{}",
                word_if(has_side_effects, "sideeffect "),
                Quoted(&text),
                Quoted(&constraints),
                List(&arguments),
                word_if(!touches_memory, " memory(none)")
            ),
        )
    }
}
