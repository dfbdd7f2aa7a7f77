//! Why a module could not be read.

/// Why a SPIR-V module could not be translated.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// The module breaks SPIR-V's rules.
    #[error("malformed SPIR-V: {0}")]
    Malformed(String),
    /// An instruction that this reader does not translate.
    #[error("unsupported SPIR-V instruction {name} (opcode {opcode})")]
    UnknownOpcode {
        /// Its name in the specification, or `Op#N` if there is none.
        name: String,
        /// Its number.
        opcode: u32,
    },
    /// Valid SPIR-V that has no meaning in generic AMDGPU code.
    #[error("unsupported SPIR-V: {0}")]
    Unsupported(String),
    /// The module is past a limit of size or nesting.
    #[error("SPIR-V exceeds the limit of {limit} on {what}")]
    Limit {
        /// What is limited.
        what: &'static str,
        /// The largest value allowed.
        limit: u64,
    },
    /// The value given for a specialization constant does not suit its type.
    #[error("specialization constant {id} has the type {ty}, which cannot hold `{value}`")]
    SpecConstant {
        /// The SpecId.
        id: u32,
        /// Its LLVM type.
        ty: String,
        /// The value as given.
        value: String,
    },
    /// One of the other errors, within a function or variable.
    #[error("in `{symbol}`: {cause}")]
    InSymbol {
        /// The name of the function or variable.
        symbol: String,
        /// What went wrong.
        cause: Box<Error>,
    },
}

pub(crate) type Result<T> = std::result::Result<T, Error>;

macro_rules! malformed {
    ($($format:tt)*) => { $crate::Error::Malformed(format!($($format)*)) };
}
macro_rules! unsupported {
    ($($format:tt)*) => { $crate::Error::Unsupported(format!($($format)*)) };
}
pub(crate) use {malformed, unsupported};

pub(crate) fn check_limit(what: &'static str, value: u64, limit: u64) -> Result<()> {
    if value > limit { Err(Error::Limit { what, limit }) } else { Ok(()) }
}

pub(crate) fn unknown_opcode(op: spirv::Op) -> Error {
    Error::UnknownOpcode { name: format!("Op{op:?}"), opcode: op as u32 }
}
