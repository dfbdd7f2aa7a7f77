//! Variables, loads, stores and addresses.

use std::fmt::{self, Display, Formatter};

use spirv::{Decoration, MemoryAccess, MemorySemantics, Op};

use super::{Body, Operation};
use crate::access_chain::{Chain, Index};
use crate::attributes;
use crate::binary::Instruction;
use crate::error::{Result, malformed, unknown_opcode, unsupported};
use crate::module::initializer;
use crate::value::{CONSTANT, Element, FLAT, GLOBAL, LDS, List, Optional, PRIVATE, Type, Value, word_if};

/// SPIR-V's memory operands. Prints as the end of a load or store.
#[derive(Clone, Copy)]
struct Access {
    mask: MemoryAccess,
    alignment: Option<u32>,
}

impl Access {
    /// Also returns the words that follow.
    fn read(words: &[u32]) -> (Self, &[u32]) {
        let mask = MemoryAccess::from_bits_retain(words.first().copied().unwrap_or(0));
        let alignment = words.get(1).copied().filter(|&bytes| mask.contains(MemoryAccess::ALIGNED) && bytes != 0);
        let without_operand = MemoryAccess::VOLATILE | MemoryAccess::NONTEMPORAL | MemoryAccess::NON_PRIVATE_POINTER;
        let length = 1 + mask.difference(without_operand).bits().count_ones() as usize;
        (Self { mask, alignment }, words.get(length..).unwrap_or_default())
    }

    fn is_volatile(self) -> bool {
        self.mask.contains(MemoryAccess::VOLATILE)
    }
}

impl Display for Access {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        Optional(", align ", self.alignment).fmt(f)?;
        f.write_str(word_if(self.mask.contains(MemoryAccess::NONTEMPORAL), ", !nontemporal !{i32 1}"))
    }
}

impl<'a> Body<'a, '_> {
    pub(super) fn variable(&mut self, operation: Operation<'a>) -> Result<Value<'a>> {
        let variable = self.scope.module.definition(operation.id)?;
        if operation.ty != Type::pointer(PRIVATE) {
            return Err(malformed!("the local variable %{} is not in the Function storage class", operation.id));
        }
        let ty = self.scope.types.held_by(variable)?;
        let alignment = Optional(", align ", self.scope.module.decoration_word(operation.id, Decoration::Alignment));
        let allocate = |body: &mut Self| emit!(body, operation.ty, "alloca {ty}{alignment}");
        let pointer = if self.flow.is_in_entry_block() { allocate(self) } else { self.hoisted(allocate) };
        if let Some(id) = initializer(variable) {
            let value = self.value(id)?;
            emit!(self, Type::VOID, "store {value}, {pointer}{alignment}");
        }
        Ok(pointer)
    }

    /// Gives the function its own copy of a parameter that is passed by value.
    ///
    /// Producers write ByVal both for `byref`, where the caller has made a copy, and for `byval`, where it has not.
    pub(super) fn copy_if_by_value(&mut self, parameter: Instruction<'a>) -> Result<()> {
        let (module, types, id) = (self.scope.module, self.scope.types, parameter.word(1)?);
        let declared = types.get(parameter.word(0)?)?;
        match declared.element {
            _ if !attributes::is_by_value(parameter, module) => return Ok(()),
            Element::Pointer(CONSTANT) => return Ok(()),
            Element::Pointer(PRIVATE | FLAT) => {}
            _ => return Err(unsupported!("a parameter of the type {declared} that is passed by value")),
        }
        let (ty, original) = (types.pointee(parameter.word(0)?)?, self.value(id)?);
        let alignment = module.decoration_word(id, Decoration::Alignment);
        let copy = self.hoisted(|body| {
            let copy = emit!(body, Type::pointer(PRIVATE), "alloca {ty}{}", Optional(", align ", alignment));
            let size = body.size_of(ty);
            emit!(body, Type::VOID, "call void @llvm.memcpy({copy}, {original}, {size}, i1 false)");
            body.coerce(copy, declared)
        })?;
        self.values.insert(id, copy);
        Ok(())
    }

    pub(super) fn load(&mut self, operation: Operation<'a>) -> Result<Value<'a>> {
        let ([pointer], ty) = (self.operands(operation)?, operation.ty);
        let (access, _) = Access::read(operation.words_from(1));
        Ok(emit!(self, ty, "load {}{ty}, {pointer}{access}", word_if(access.is_volatile(), "volatile ")))
    }

    pub(super) fn access_chain(&mut self, operation: Operation<'a>) -> Result<Value<'a>> {
        let scope = self.scope;
        let chain = Chain::of(operation.op).ok_or_else(|| unknown_opcode(operation.op))?;
        let (base, target, indices) = chain.resolve(*operation, scope.module, scope.types, scope.constants)?;
        let base = self.value(base)?;
        let indices = indices.into_iter().map(|index| match index {
            Index::Id(id) => self.value(id),
            Index::Literal(member) => Ok(Value::index(member)),
        });
        let indices = indices.collect::<Result<Vec<_>>>()?;
        let ty = Type { lanes: operation.ty.lanes, ..base.ty };
        Ok(emit!(
            self,
            ty,
            "getelementptr {}{target}, {base}, {}",
            word_if(chain.in_bounds, "inbounds "),
            List(&indices)
        ))
    }

    pub(super) fn memory_statement(&mut self, instruction: Instruction<'a>) -> Result<()> {
        let pointer_id = instruction.word(0)?;
        let pointer = self.value(pointer_id)?;
        match instruction.op {
            Op::Store => {
                let value = self.value(instruction.word(1)?)?;
                let (access, _) = Access::read(instruction.words_from(2));
                emit!(
                    self,
                    Type::VOID,
                    "store {}{value}, {pointer}{access}",
                    word_if(access.is_volatile(), "volatile ")
                );
            }
            Op::CopyMemory => {
                let source = instruction.word(1)?;
                let (types, module) = (self.scope.types, self.scope.module);
                let size =
                    self.size_of(types.target_of(pointer_id, module).or_else(|_| types.target_of(source, module))?);
                self.copy(pointer, source, size, instruction.words_from(2))?;
            }
            Op::CopyMemorySized => {
                let size = self.value(instruction.word(2)?)?;
                self.copy(pointer, instruction.word(1)?, size, instruction.words_from(3))?;
            }
            Op::LifetimeStart | Op::LifetimeStop => {
                // LLVM takes these only on the `alloca` itself.
                let variable = self.scope.module.variable_behind(pointer_id);
                if let Some(&alloca) = variable.and_then(|variable| self.values.get(variable.operands.get(1)?)) {
                    let starts = instruction.op == Op::LifetimeStart;
                    let name = if starts { "llvm.lifetime.start.p0" } else { "llvm.lifetime.end.p0" };
                    self.output.import(name, || format!("void @{name}(ptr)"));
                    emit!(self, Type::VOID, "call void @{name}({alloca})");
                }
            }
            Op::RestoreMemoryINTEL => _ = self.intrinsic("stackrestore", Type::VOID, &[pointer]),
            // A prefetch is only a hint.
            _ => {}
        }
        Ok(())
    }

    fn copy(&mut self, target: Value<'a>, source: u32, size: Value<'a>, memory_operands: &[u32]) -> Result<()> {
        let source = self.value(source)?;
        let (to, rest) = Access::read(memory_operands);
        let from = if rest.is_empty() { to } else { Access::read(rest).0 };
        emit!(
            self,
            Type::VOID,
            "call void @llvm.memcpy({}{} {}, {}{} {}, {size}, i1 {})",
            target.ty,
            Optional(" align ", to.alignment),
            target.bare(),
            source.ty,
            Optional(" align ", from.alignment),
            source.bare(),
            to.is_volatile() || from.is_volatile()
        );
        Ok(())
    }

    fn size_of(&mut self, ty: Type) -> Value<'a> {
        emit!(self, Type::I64, "ptrtoint ptr addrspace(1) getelementptr ({ty}, ptr addrspace(1) null, i32 1) to i64")
    }

    pub(super) fn pointer_operation(&mut self, operation: Operation<'a>) -> Result<Value<'a>> {
        use Op::*;
        let (ty, types, module) = (operation.ty, self.scope.types, self.scope.module);
        Ok(match operation.op {
            SaveMemoryINTEL => self.intrinsic("stacksave", Type::pointer(PRIVATE), &[]),
            VariableLengthArrayINTEL => {
                let ([length], element) = (self.operands(operation)?, types.target_of(operation.id, module)?);
                let alignment = Optional(", align ", module.decoration_word(operation.id, Decoration::Alignment));
                emit!(self, Type::pointer(PRIVATE), "alloca {element}, {length}{alignment}")
            }
            SizeOf => {
                let size = self.size_of(types.target_of(operation.word(0)?, module)?);
                self.resize(size, ty.bits(), false)
            }
            PtrDiff => {
                let [a, b] = self.operands(operation)?.map(|pointer| self.cast("ptrtoint", pointer, Type::I64));
                let bytes = self.binary("sub", a, b);
                let is_untyped = module.definition(module.definition(operation.word(0)?)?.word(0)?)?.op != TypePointer;
                let element = if is_untyped { Type::int(8) } else { types.target_of(operation.word(0)?, module)? };
                let size = self.size_of(element);
                let count = self.binary("sdiv", bytes, size);
                self.resize(count, ty.bits(), true)
            }
            GenericCastToPtrExplicit => {
                let [pointer] = self.operands(operation)?;
                let [is_lds, is_private] = self.locate(pointer)?;
                // Zero is an address in LDS and in private memory.
                let (cast, null) = (self.coerce(pointer, ty)?, self.coerce(Value::zero(Type::pointer(FLAT)), ty)?);
                match ty.element {
                    Element::Pointer(LDS) => self.select(is_lds, cast, null),
                    Element::Pointer(PRIVATE) => self.select(is_private, cast, null),
                    Element::Pointer(GLOBAL) => {
                        let is_elsewhere = self.binary("or", is_lds, is_private);
                        self.select(is_elsewhere, null, cast)
                    }
                    _ => return Err(malformed!("OpGenericCastToPtrExplicit cannot give {ty}")),
                }
            }
            _ => {
                let [pointer] = self.operands(operation)?;
                let [is_lds, is_private] = self.locate(pointer)?;
                let bits = |semantics: MemorySemantics| Value::int(ty, semantics.bits().into());
                let shared = self.select(
                    is_lds,
                    bits(MemorySemantics::WORKGROUP_MEMORY),
                    bits(MemorySemantics::CROSS_WORKGROUP_MEMORY),
                );
                self.select(is_private, Value::int(ty, 0), shared)
            }
        })
    }

    /// Whether a flat pointer is into LDS, and whether it is private.
    fn locate(&mut self, pointer: Value<'a>) -> Result<[Value<'a>; 2]> {
        // As in clang's generic IR, address space 0 has its amdgcn meaning here: flat.
        let pointer = self.coerce(pointer, Type::pointer(PRIVATE))?;
        Ok(["amdgcn.is.shared", "amdgcn.is.private"].map(|name| self.intrinsic(name, Type::BOOL, &[pointer])))
    }
}
