//! Building vectors, arrays and structs, and taking them apart.

use spirv::Op;

use super::{Body, Operation};
use crate::error::{Result, check_limit, malformed};
use crate::types::MAX_NESTING;
use crate::value::{List, Type, Value};

const UNDEFINED_LANE: u32 = u32::MAX;

impl<'a> Body<'a, '_> {
    pub(super) fn composite(&mut self, operation: Operation<'a>) -> Result<Value<'a>> {
        use Op::*;
        let ty = operation.ty;
        Ok(match operation.op {
            CompositeConstruct => {
                let members = self.values_of(operation.operands)?;
                self.construct(ty, &members)?
            }
            CompositeExtract => {
                let [composite] = self.operands(operation)?;
                operation.words_from(1).iter().try_fold(composite, |outer, &index| self.extract(outer, index))?
            }
            CompositeInsert => {
                let [member, composite] = self.operands(operation)?;
                check_limit("the nesting of types", operation.words_from(2).len() as u64, MAX_NESTING)?;
                self.insert_at(composite, operation.words_from(2), member)?
            }
            VectorExtractDynamic => {
                let [vector, index] = self.operands(operation)?;
                emit!(self, vector.ty.scalar(), "extractelement {vector}, {index}")
            }
            VectorInsertDynamic => {
                let [vector, member, index] = self.operands(operation)?;
                emit!(self, vector.ty, "insertelement {vector}, {member}, {index}")
            }
            VectorShuffle => {
                let [a, b] = self.operands(operation)?;
                // LLVM wants both vectors to be equally long.
                let lanes = a.ty.lanes.max(b.ty.lanes);
                let shift =
                    |index: u32| if index < a.ty.lanes { index } else { index.saturating_add(lanes - a.ty.lanes) };
                let [wide_a, wide_b] = [a, b].map(|vector| self.widen(vector, lanes));
                self.shuffle(wide_a, wide_b, operation.words_from(2).iter().map(|&index| shift(index)))
            }
            Select => {
                let [condition, a, b] = self.operands(operation)?;
                let (a, b, flags) = (self.coerce(a, ty)?, self.coerce(b, ty)?, self.result_flags(operation));
                emit!(self, ty, "select {flags}{condition}, {a}, {b}")
            }
            _ => {
                let [value] = self.operands(operation)?;
                if operation.is_poison_form { emit!(self, value.ty, "freeze {value}") } else { value }
            }
        })
    }

    pub(super) fn construct(&mut self, ty: Type, members: &[Value<'a>]) -> Result<Value<'a>> {
        // A vector may be made of shorter vectors.
        let width = |member: &Value| if ty.lanes == 0 { 1 } else { member.ty.lanes.max(1) };
        if members.iter().map(|member| u64::from(width(member))).sum::<u64>() != self.scope.types.length(ty) {
            return Err(malformed!("a composite is built from the wrong number of members"));
        }
        let (mut result, mut index) = (Value::poison(ty), 0);
        for &member in members {
            for lane in 0..width(&member) {
                let part = if ty.lanes == 0 { member } else { self.lane(member, lane) };
                result = self.insert_at(result, &[index], part)?;
                index += 1;
            }
        }
        Ok(result)
    }

    fn extract(&mut self, composite: Value<'a>, index: u32) -> Result<Value<'a>> {
        let ty = self.scope.types.member(composite.ty, index as usize)?;
        Ok(if composite.ty.lanes == 0 {
            emit!(self, ty, "extractvalue {composite}, {index}")
        } else {
            self.lane(composite, index)
        })
    }

    fn insert_at(&mut self, composite: Value<'a>, path: &[u32], member: Value<'a>) -> Result<Value<'a>> {
        let Some((&index, rest)) = path.split_first() else { return self.coerce(member, composite.ty) };
        let member = if rest.is_empty() {
            self.coerce(member, self.scope.types.member(composite.ty, index as usize)?)?
        } else {
            let inner = self.extract(composite, index)?;
            self.insert_at(inner, rest, member)?
        };
        Ok(match composite.ty.lanes {
            0 => emit!(self, composite.ty, "insertvalue {composite}, {member}, {index}"),
            _ => self.set_lane(composite, index, member),
        })
    }

    fn widen(&mut self, vector: Value<'a>, lanes: u32) -> Value<'a> {
        if vector.ty.lanes == lanes {
            return vector;
        }
        let mask = (0..lanes).map(|index| if index < vector.ty.lanes { index } else { UNDEFINED_LANE });
        self.shuffle(vector, Value::poison(vector.ty), mask)
    }

    pub(super) fn shuffle(&mut self, a: Value<'a>, b: Value<'a>, mask: impl Iterator<Item = u32>) -> Value<'a> {
        let lane = |index| if index == UNDEFINED_LANE { Value::poison(Type::I32) } else { Value::index(index) };
        let mask: Vec<_> = mask.map(lane).collect();
        let ty = Type { lanes: mask.len() as u32, ..a.ty };
        emit!(self, ty, "shufflevector {a}, {b}, {} <{}>", ty.with_int(32), List(&mask))
    }
}
