//! Casts between numbers and pointers.

use spirv::{Decoration, FPRoundingMode, Op};

use super::{Body, Operation};
use crate::command_line::FastMath;
use crate::error::{Result, malformed, unsupported};
use crate::value::{Element, Type, Value};

impl<'a> Body<'a, '_> {
    pub(super) fn bitcast(&mut self, operation: Operation<'a>) -> Result<Value<'a>> {
        let ([value], ty) = (self.operands(operation)?, operation.ty);
        Ok(match (value.ty.is_pointer(), ty.is_pointer()) {
            (true, true) => self.cast("addrspacecast", value, ty),
            (true, false) => {
                let address = self.cast("ptrtoint", value, value.ty.with_int(64));
                self.cast("bitcast", address, ty)
            }
            (false, true) => {
                let address = self.cast("bitcast", value, ty.with_int(64));
                self.cast("inttoptr", address, ty)
            }
            (false, false) => self.cast("bitcast", value, ty),
        })
    }

    pub(super) fn conversion(&mut self, operation: Operation<'a>) -> Result<Value<'a>> {
        use Op::*;
        let ([value], ty) = (self.operands(operation)?, operation.ty);
        let module = self.scope.module;
        let saturates = module.has_decoration(operation.id, Decoration::SaturatedConversion);
        let rounding =
            module.decoration_word(operation.id, Decoration::FPRoundingMode).map(rounding_mode).transpose()?;
        let signed = matches!(operation.op, SConvert | ConvertFToS | ConvertSToF);
        let exact = FastMath::default();
        Ok(match operation.op {
            UConvert | SConvert if saturates => self.saturate(value, signed, ty.bits(), signed),
            UConvert | SConvert => self.resize(value, ty.bits(), signed),
            SatConvertSToU => self.saturate(value, true, ty.bits(), false),
            SatConvertUToS => self.saturate(value, false, ty.bits(), true),
            ConvertFToU | ConvertFToS => {
                let value = match rounding {
                    Some(FPRoundingMode::RTE) => self.intrinsic("roundeven", value.ty, &[value]),
                    Some(FPRoundingMode::RTP) => self.intrinsic("ceil", value.ty, &[value]),
                    Some(FPRoundingMode::RTN) => self.intrinsic("floor", value.ty, &[value]),
                    Some(FPRoundingMode::RTZ) | None => value,
                };
                let name = if signed { "fptosi" } else { "fptoui" };
                if saturates {
                    self.intrinsic(&format!("{name}.sat"), ty, &[value])
                } else {
                    self.cast(name, value, ty)
                }
            }
            ConvertSToF | ConvertUToF => self.integer_to_float(value, signed, ty, rounding)?,
            FConvert => self.round_float(value, ty, rounding, self.fast_math(operation))?,
            QuantizeToF16 => {
                let half = self.convert_float(value, Element::Half, exact);
                self.convert_float(half, ty.element, exact)
            }
            ConvertFToBF16INTEL => {
                let rounded = self.convert_float(value, Element::BFloat, exact);
                self.cast("bitcast", rounded, ty)
            }
            ConvertBF16ToFINTEL => {
                let number = self.cast("bitcast", value, ty.with(Element::BFloat));
                self.convert_float(number, ty.element, exact)
            }
            ConvertPtrToU => self.cast("ptrtoint", value, ty),
            _ => self.cast("inttoptr", value, ty),
        })
    }

    /// The nearest integer that `bits` bits can hold.
    pub(super) fn saturate(
        &mut self,
        mut value: Value<'a>,
        from_signed: bool,
        bits: u32,
        to_signed: bool,
    ) -> Value<'a> {
        let ty = value.ty;
        let magnitude_bits = bits.saturating_sub(to_signed.into());
        if from_signed && !to_signed {
            value = self.intrinsic("smax", ty, &[value, Value::int(ty, 0)]);
        }
        if magnitude_bits < ty.bits().saturating_sub(from_signed.into()) {
            let least = self.with_int("shl", Value::int(ty, -1), magnitude_bits.into());
            let greatest = self.with_int("xor", least, -1);
            value = self.intrinsic(if from_signed { "smin" } else { "umin" }, ty, &[value, greatest]);
            if from_signed && to_signed {
                value = self.intrinsic("smax", ty, &[value, least]);
            }
        }
        self.resize(value, bits, from_signed)
    }

    pub(super) fn round_float(
        &mut self,
        value: Value<'a>,
        ty: Type,
        rounding: Option<FPRoundingMode>,
        flags: FastMath,
    ) -> Result<Value<'a>> {
        match directed(rounding) {
            Some(_) if ty.element == Element::BFloat => Err(unsupported!("directed rounding to bfloat")),
            Some(mode) if ty.bits() < value.ty.bits() => Ok(self.round_in_library(mode, value, &value.ty.suffix(), ty)),
            _ => Ok(self.convert_float(value, ty.element, flags)),
        }
    }

    fn integer_to_float(
        &mut self,
        value: Value<'a>,
        signed: bool,
        ty: Type,
        rounding: Option<FPRoundingMode>,
    ) -> Result<Value<'a>> {
        let is_exact = value.ty.bits() <= ty.bits() / 2;
        let Some(mode) = directed(rounding).filter(|_| !is_exact) else {
            return Ok(self.cast(if signed { "sitofp" } else { "uitofp" }, value, ty));
        };
        if value.ty.bits() > 64 {
            return Err(unsupported!("directed rounding of {}", value.ty));
        }
        // Without a sign, towards zero is downwards.
        let mode = if !signed && mode == "rtz" { "rtn" } else { mode };
        // Rounding twice in one direction is the same as rounding once.
        let bits = if value.ty.bits() <= 32 && ty.bits() <= 32 { 32 } else { 64 };
        let value = self.resize(value, bits, signed);
        let wide = if ty.bits() < 32 { ty.with(Element::Float) } else { ty };
        let rounded = self.round_in_library(mode, value, &format!("{}{bits}", if signed { 's' } else { 'u' }), wide);
        self.round_float(rounded, ty, rounding, FastMath::default())
    }

    fn round_in_library(&mut self, mode: &str, value: Value<'a>, source: &str, ty: Type) -> Value<'a> {
        let name = format!("__ocml_cvt{mode}_{}_{source}", ty.suffix());
        self.per_lane(ty, &[value], |body, _, lane| body.library(&name, FastMath::default(), ty.scalar(), lane))
    }
}

pub fn rounding_mode(word: u32) -> Result<FPRoundingMode> {
    FPRoundingMode::from_u32(word).ok_or_else(|| malformed!("the rounding mode {word}"))
}

fn directed(rounding: Option<FPRoundingMode>) -> Option<&'static str> {
    match rounding? {
        FPRoundingMode::RTE => None,
        FPRoundingMode::RTZ => Some("rtz"),
        FPRoundingMode::RTP => Some("rtp"),
        FPRoundingMode::RTN => Some("rtn"),
    }
}
