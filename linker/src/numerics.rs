//! Applies the math options to functions and their instructions.

use offload_llvm::{Attribute, Context, FastMath, Function, Instruction, TypeKind};

use crate::Numerics;

/// The function attribute that says what happens to single-precision denormals.
pub(crate) const DENORMAL_F32: &str = "denormal-fp-math-f32";
/// The same for all other types.
pub(crate) const DENORMAL: &str = "denormal-fp-math";

impl Numerics {
    /// Whether to assume that all values are finite, which fast math implies.
    pub fn is_finite_only(self) -> Option<bool> {
        self.finite_only.or(self.fast_math)
    }

    /// The modes of a user's function that the options override.
    pub(crate) fn attributes(self, context: &Context) -> Vec<Attribute> {
        let flush = self.flush_denormals.map(|on| if on { "preserve-sign,preserve-sign" } else { "ieee,ieee" });
        let word = |choice: Option<bool>| choice.map(|on| if on { "true" } else { "false" });
        let finite = word(self.is_finite_only());
        let modes = [
            (DENORMAL_F32, flush),
            ("no-nans-fp-math", finite),
            ("no-infs-fp-math", finite),
            ("no-signed-zeros-fp-math", word(self.fast_math)),
        ];
        modes.into_iter().filter_map(|(key, value)| Some(context.string_attribute(key, value?))).collect()
    }

    /// Overrides the fast-math flags of an instruction in a user's function.
    pub(crate) fn apply(self, instruction: Instruction) {
        let Some(before) = instruction.fast_math() else { return };
        let is_sqrt = || {
            let name = instruction.as_call().and_then(|call| call.callee()?.intrinsic_name());
            name.is_some_and(|name| name == "llvm.sqrt") && matches!(instruction.ty().scalar().kind(), TypeKind::Float)
        };
        let choices = [
            (self.fast_math, FastMath::ALL & !FastMath::CONTRACT),
            (self.fast_math.filter(|&on| on), FastMath::CONTRACT),
            (self.finite_only, FastMath::FINITE),
            (self.approx_sqrt.filter(|_| is_sqrt()), FastMath::APPROXIMATE),
        ];
        let after = choices.into_iter().fold(before, |flags, (choice, bits)| match choice {
            Some(true) => flags | bits,
            Some(false) => flags & !bits,
            None => flags,
        });
        if after != before {
            instruction.set_fast_math(after);
        }
    }
}

/// Whether a function runs with single-precision denormals flushed.
pub(crate) fn flushes_denormals(function: Function) -> bool {
    let mode = function.attributes().string(DENORMAL_F32).or_else(|| function.attributes().string(DENORMAL));
    mode.is_some_and(|mode| mode.starts_with("preserve-sign") || mode.starts_with("positive-zero"))
}
