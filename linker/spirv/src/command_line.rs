//! The compiler options embedded as `llvm.cmdline`, which tell what a producer dropped from the code.

use std::fmt::{self, Display, Formatter};

use crate::error::Result;
use crate::module::Module;
use crate::symbols::Symbols;
use crate::value::Quoted;

/// LLVM's fast-math flags. The bits are those of SPIR-V's FPFastMathMode, where it has one.
#[derive(Clone, Copy, Default)]
pub struct FastMath(u32);

impl FastMath {
    const NNAN: u32 = 0x1;
    const NINF: u32 = 0x2;
    const NSZ: u32 = 0x4;
    const ARCP: u32 = 0x8;
    const FAST: u32 = 0x10;
    const CONTRACT: u32 = 0x1_0000;
    const REASSOC: u32 = 0x2_0000;
    const AFN: u32 = 1 << 31;
    const NAMES: [(u32, &str); 7] = [
        (Self::REASSOC, "reassoc "),
        (Self::NNAN, "nnan "),
        (Self::NINF, "ninf "),
        (Self::NSZ, "nsz "),
        (Self::ARCP, "arcp "),
        (Self::CONTRACT, "contract "),
        (Self::AFN, "afn "),
    ];

    /// The flags that `#pragma clang fp` can take from a part of the code. Clang ignores other pragmas on this target.
    const UP_TO_PRAGMAS: u32 = Self::CONTRACT | Self::REASSOC | Self::ARCP;

    /// The flags that hold for an instruction whose decoration was dropped.
    pub fn undecorated(self) -> Self {
        Self(self.0 & !Self::UP_TO_PRAGMAS)
    }

    /// As [`Self::decorated`] for LLVM 22's backend, which writes `reassoc` as Fast.
    ///
    /// It also drops `contract`, so code under `#pragma clang fp contract(off)` looks like any other: none is fused.
    pub fn decorated_by_backend22(self, mode: u32) -> Self {
        let reassoc = if mode & Self::FAST == 0 { 0 } else { Self::REASSOC };
        Self(self.0 & !Self::CONTRACT).decorated(mode & !Self::FAST | reassoc)
    }

    /// The flags of an instruction with the decoration `mode`, in code compiled with `self`.
    pub fn decorated(self, mode: u32) -> Self {
        if mode & Self::FAST != 0 {
            return Self(u32::MAX);
        }
        // `afn` has no bit. It held wherever no pragma took the other flags away.
        let kept_the_rest = self.0 & !Self::AFN & !mode == 0;
        Self(mode & !Self::AFN | if kept_the_rest { self.0 } else { 0 })
    }
}

impl Display for FastMath {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        Self::NAMES.iter().filter(|(bit, _)| self.0 & bit != 0).try_for_each(|(_, name)| f.write_str(name))
    }
}

pub struct CommandLine {
    pub fast_math: FastMath,
    /// Single-precision division and square root need not be correctly rounded.
    pub approximate_divide_sqrt: bool,
    pub uniform_work_groups: bool,
    /// Loops end or have effects, as C++ promises.
    pub must_progress: bool,
    /// What clang puts on each function because of the options.
    pub function_attributes: Vec<String>,
    pub code_object_version: u32,
    pub printf_kind: Vec<u8>,
}

impl CommandLine {
    pub fn find(module: &Module, symbols: &Symbols) -> Result<Self> {
        let text = symbols.id_of(b"llvm.cmdline").map(|id| module.text_of(module.definition(id)?)).transpose()?;
        Ok(Self::parse(text.as_deref()))
    }

    fn parse(text: Option<&[u8]>) -> Self {
        let arguments: Vec<&[u8]> = text.unwrap_or_default().split(|&byte| byte == 0).collect();
        let has = |flag: &str| arguments.contains(&flag.as_bytes());
        let value = |prefix: &str| arguments.iter().rev().find_map(|argument| argument.strip_prefix(prefix.as_bytes()));

        let finite = has("-ffast-math") || has("-ffinite-math-only");
        let unsafe_math = has("-ffast-math") || has("-funsafe-math-optimizations");
        let flags = [
            (FastMath::NNAN, finite || has("-menable-no-nans")),
            (FastMath::NINF, finite || has("-menable-no-infs")),
            (FastMath::NSZ, unsafe_math || has("-fno-signed-zeros")),
            (FastMath::ARCP, unsafe_math || has("-freciprocal-math")),
            (FastMath::REASSOC, unsafe_math || has("-mreassociate")),
            (FastMath::AFN, unsafe_math || has("-fapprox-func")),
            // HIP contracts unless told otherwise.
            (FastMath::CONTRACT, value("-ffp-contract=").map_or(text.is_some(), |mode| mode.starts_with(b"fast"))),
        ];
        let fast_math = flags.iter().filter(|(_, on)| *on).fold(0, |all, (bit, _)| all | bit);

        let mut function_attributes = vec![r#""no-trapping-math"="true""#.to_owned()];
        if fast_math & FastMath::NSZ != 0 {
            function_attributes.push(r#""no-signed-zeros-fp-math"="true""#.to_owned());
        }
        for key in ["denormal-fp-math", "denormal-fp-math-f32"] {
            function_attributes.extend(value(&format!("-f{key}=")).map(|mode| format!("\"{key}\"={}", Quoted(mode))));
        }

        Self {
            fast_math: FastMath(fast_math),
            approximate_divide_sqrt: has("-fno-hip-fp32-correctly-rounded-divide-sqrt"),
            uniform_work_groups: text.is_some() && !has("-fno-offload-uniform-block"),
            must_progress: text.is_some() && !has("-fno-finite-loops"),
            function_attributes,
            code_object_version: match value("-mcode-object-version=") {
                Some(b"4") => 400,
                Some(b"5") => 500,
                _ => 600,
            },
            printf_kind: value("-mprintf-kind=").unwrap_or(b"hostcall").to_vec(),
        }
    }
}
