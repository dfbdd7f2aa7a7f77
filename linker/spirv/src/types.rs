//! SPIR-V types as LLVM types.
//!
//! Pointers lose their pointee, so distinct SPIR-V types often become one, and producers rely on that. Aggregates are
//! therefore merged by structure. Each gets a short name, which keeps the text small however deeply they nest.

use rustc_hash::FxHashMap;
use spirv::{Decoration, Op, StorageClass};

use crate::binary::Instruction;
use crate::constants::Constants;
use crate::error::{Result, check_limit, malformed, unsupported};
use crate::module::Module;
use crate::value::{CONSTANT, Element, FLAT, GLOBAL, LDS, List, PRIVATE, Type, append};

pub const MAX_NESTING: u64 = 256;
const MAX_INT_BITS: u64 = 4096;
const MAX_LANES: u64 = 1024;
const MAX_SCALARS: u64 = 1 << 40;
/// SPIR-V has no empty arrays, so producers write one of these lengths.
const EMPTY_ARRAY_MARKERS: [u128; 2] = [u32::MAX as u128, u64::MAX as u128];

#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Aggregate {
    Array { element: Type, length: u64 },
    Struct { members: Vec<Type>, packed: bool },
}

#[derive(Clone, Copy)]
struct Extent {
    depth: u64,
    scalars: u64,
}

#[derive(Default)]
pub struct Types {
    by_id: FxHashMap<u32, Type>,
    pointees: FxHashMap<u32, u32>,
    aggregates: Vec<(Aggregate, Extent)>,
    indices: FxHashMap<Aggregate, u32>,
}

pub fn is_type(op: Op) -> bool {
    use Op::*;
    matches!(
        op,
        TypeVoid
            | TypeBool
            | TypeInt
            | TypeFloat
            | TypeVector
            | TypeArray
            | TypeRuntimeArray
            | TypeStruct
            | TypeOpaque
            | TypePointer
            | TypeForwardPointer
            | TypeUntypedPointerKHR
            | TypeFunction
    )
}

impl Types {
    pub fn declare(&mut self, instruction: Instruction, module: &Module, constants: &mut Constants) -> Result<()> {
        let id = instruction.word(0)?;
        let ty = match instruction.op {
            Op::TypeBool => Type::BOOL,
            Op::TypeInt => {
                let bits = instruction.word(1)?;
                check_limit("the bits of an integer", bits.into(), MAX_INT_BITS)?;
                if bits == 0 {
                    return Err(malformed!("the integer type %{id} has no bits"));
                }
                Type::int(bits)
            }
            Op::TypeFloat => Type::of(match instruction.words_from(1) {
                [16] => Element::Half,
                [16, 0] => Element::BFloat,
                [32] => Element::Float,
                [64] => Element::Double,
                other => return Err(unsupported!("the floating-point type with width and encoding {other:?}")),
            }),
            Op::TypeVector => {
                let (element, lanes) = (self.get(instruction.word(1)?)?, instruction.word(2)?);
                check_limit("the length of a vector", lanes.into(), MAX_LANES)?;
                if lanes == 0 || element.lanes != 0 || element.bits() == 0 {
                    return Err(malformed!("%{id} is a vector of {lanes} {element}"));
                }
                Type { lanes, ..element }
            }
            Op::TypeArray => {
                let length = constants.array_length(instruction.word(2)?)?;
                let length =
                    if EMPTY_ARRAY_MARKERS.contains(&length) { 0 } else { length.try_into().unwrap_or(u64::MAX) };
                self.intern(Aggregate::Array { element: self.sized(instruction.word(1)?)?, length })?
            }
            Op::TypeRuntimeArray => {
                self.intern(Aggregate::Array { element: self.sized(instruction.word(1)?)?, length: 0 })?
            }
            Op::TypeStruct => {
                let members = module.members(instruction, 1).iter().map(|&id| self.sized(id)).collect::<Result<_>>()?;
                self.intern(Aggregate::Struct { members, packed: module.has_decoration(id, Decoration::CPacked) })?
            }
            Op::TypeOpaque => self.intern(Aggregate::Struct { members: Vec::new(), packed: false })?,
            Op::TypePointer | Op::TypeForwardPointer | Op::TypeUntypedPointerKHR => {
                self.pointees.extend(instruction.operands.get(2).map(|&pointee| (id, pointee)));
                Type::pointer(address_space(instruction.word(1)?)?)
            }
            // No value has a function type.
            _ => Type::VOID,
        };
        self.by_id.insert(id, ty);
        Ok(())
    }

    fn intern(&mut self, aggregate: Aggregate) -> Result<Type> {
        if let Some(&index) = self.indices.get(&aggregate) {
            return Ok(Type::of(Element::Aggregate(index)));
        }
        let (members, copies) = match &aggregate {
            Aggregate::Array { element, length } => (std::slice::from_ref(element), *length),
            Aggregate::Struct { members, .. } => (&members[..], 1),
        };
        let mut extent = Extent { depth: 1, scalars: 1 };
        for member in members {
            let inner =
                self.entry(*member).map_or(Extent { depth: 0, scalars: member.lanes.max(1).into() }, |entry| entry.1);
            extent.depth = extent.depth.max(inner.depth + 1);
            extent.scalars = extent.scalars.saturating_add(inner.scalars.saturating_mul(copies));
        }
        check_limit("the nesting of types", extent.depth, MAX_NESTING)?;
        check_limit("the elements of a type", extent.scalars, MAX_SCALARS)?;
        let index = self.aggregates.len() as u32;
        self.indices.insert(aggregate.clone(), index);
        self.aggregates.push((aggregate, extent));
        Ok(Type::of(Element::Aggregate(index)))
    }

    fn entry(&self, ty: Type) -> Option<&(Aggregate, Extent)> {
        let Element::Aggregate(index) = ty.element else { return None };
        self.aggregates.get(index as usize)
    }

    pub fn aggregate(&self, ty: Type) -> Option<&Aggregate> {
        self.entry(ty).map(|(aggregate, _)| aggregate)
    }

    pub fn get(&self, id: u32) -> Result<Type> {
        self.by_id.get(&id).copied().ok_or_else(|| malformed!("%{id} is not a type"))
    }

    /// A type that a value can have.
    pub fn sized(&self, id: u32) -> Result<Type> {
        match self.get(id)? {
            Type::VOID => Err(malformed!("the type %{id} has no size")),
            ty => Ok(ty),
        }
    }

    pub fn pointee(&self, pointer_type: u32) -> Result<Type> {
        let pointee = self.pointees.get(&pointer_type);
        self.sized(*pointee.ok_or_else(|| malformed!("%{pointer_type} is not a typed pointer"))?)
    }

    /// The type of what an OpVariable or OpUntypedVariableKHR holds.
    pub fn held_by(&self, variable: Instruction) -> Result<Type> {
        if variable.op == Op::Variable { self.pointee(variable.word(0)?) } else { self.sized(variable.word(3)?) }
    }

    /// The type of the pointer `id`'s target.
    pub fn target_of(&self, id: u32, module: &Module) -> Result<Type> {
        match module.definition(id)? {
            variable @ Instruction { op: Op::UntypedVariableKHR, .. } => self.held_by(variable),
            pointer => self.pointee(pointer.word(0)?),
        }
    }

    /// How many members, elements or lanes a composite has.
    pub fn length(&self, ty: Type) -> u64 {
        match self.aggregate(ty) {
            Some(Aggregate::Array { length, .. }) => *length,
            Some(Aggregate::Struct { members, .. }) => members.len() as u64,
            None => ty.lanes.into(),
        }
    }

    /// The index is checked only in a struct: an address may lie beyond an array.
    pub fn member(&self, ty: Type, index: usize) -> Result<Type> {
        match self.aggregate(ty) {
            Some(Aggregate::Array { element, .. }) => Some(*element),
            Some(Aggregate::Struct { members, .. }) => members.get(index).copied(),
            None => (ty.lanes != 0).then_some(ty.scalar()),
        }
        .ok_or_else(|| malformed!("an index of {index} into a type that has no such member"))
    }

    pub fn struct_members(&self, ty: Type) -> Option<&[Type]> {
        match self.aggregate(ty)? {
            Aggregate::Struct { members, .. } => Some(members),
            Aggregate::Array { .. } => None,
        }
    }

    pub fn write_definitions(&self, text: &mut String) {
        for (index, (aggregate, _)) in self.aggregates.iter().enumerate() {
            append!(*text, "%t{index} = type ");
            match aggregate {
                Aggregate::Array { element, length } => append!(*text, "[{length} x {element}]\n"),
                Aggregate::Struct { members, packed: false } => append!(*text, "{{{}}}\n", List(members)),
                Aggregate::Struct { members, packed: true } => append!(*text, "<{{{}}}>\n", List(members)),
            }
        }
    }
}

pub fn address_space(class: u32) -> Result<u8> {
    match StorageClass::from_u32(class) {
        Some(StorageClass::Function | StorageClass::Private) => Ok(PRIVATE),
        Some(StorageClass::CrossWorkgroup) => Ok(GLOBAL),
        Some(StorageClass::UniformConstant) => Ok(CONSTANT),
        Some(StorageClass::Workgroup) => Ok(LDS),
        Some(StorageClass::Generic | StorageClass::CodeSectionINTEL) => Ok(FLAT),
        Some(other) => Err(unsupported!("the storage class {other:?}")),
        None => Err(unsupported!("the storage class {class}")),
    }
}
