//! LLVM types and operands that can be copied freely and print themselves.

use std::fmt::{self, Display, Formatter, Write};

// Address spaces, as generic IR numbers them.
pub const PRIVATE: u8 = 0;
pub const GLOBAL: u8 = 1;
pub const CONSTANT: u8 = 2;
pub const LDS: u8 = 3;
pub const FLAT: u8 = 4;

/// Brackets the id of a value whose number is not known yet. Strings are escaped, so it occurs nowhere else.
pub const FORWARD_MARK: char = '\u{1}';

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Element {
    Void,
    Int(u32),
    Half,
    BFloat,
    Float,
    Double,
    Pointer(u8),
    /// An array or struct, by its index in `Types`.
    Aggregate(u32),
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Type {
    pub element: Element,
    /// 0 unless this is a vector.
    pub lanes: u32,
}

impl Type {
    pub const VOID: Self = Self::of(Element::Void);
    pub const BOOL: Self = Self::int(1);
    pub const I32: Self = Self::int(32);
    pub const I64: Self = Self::int(64);

    pub const fn of(element: Element) -> Self {
        Self { element, lanes: 0 }
    }

    pub const fn int(bits: u32) -> Self {
        Self::of(Element::Int(bits))
    }

    pub const fn pointer(space: u8) -> Self {
        Self::of(Element::Pointer(space))
    }

    pub fn scalar(self) -> Self {
        Self::of(self.element)
    }

    /// The same number of lanes, of another element.
    pub fn with(self, element: Element) -> Self {
        Self { element, ..self }
    }

    pub fn with_int(self, bits: u32) -> Self {
        self.with(Element::Int(bits))
    }

    pub fn is_int(self) -> bool {
        matches!(self.element, Element::Int(_))
    }

    pub fn is_float(self) -> bool {
        matches!(self.element, Element::Half | Element::BFloat | Element::Float | Element::Double)
    }

    pub fn is_pointer(self) -> bool {
        matches!(self.element, Element::Pointer(_))
    }

    /// The width of one lane; 0 for void and aggregates.
    pub fn bits(self) -> u32 {
        match self.element {
            Element::Int(bits) => bits,
            Element::Half | Element::BFloat => 16,
            Element::Float => 32,
            Element::Double | Element::Pointer(_) => 64,
            Element::Void | Element::Aggregate(_) => 0,
        }
    }

    /// How a lane is spelled in the names of overloaded functions.
    pub fn suffix(self) -> String {
        let prefix = match self.element {
            Element::BFloat => "bf",
            Element::Int(_) => "i",
            _ => "f",
        };
        format!("{prefix}{}", self.bits())
    }
}

impl Display for Element {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        f.write_str(match *self {
            Self::Void => "void",
            Self::Int(32) => "i32",
            Self::Int(64) => "i64",
            Self::Half => "half",
            Self::BFloat => "bfloat",
            Self::Float => "float",
            Self::Double => "double",
            Self::Pointer(PRIVATE) => "ptr",
            Self::Pointer(FLAT) => "ptr addrspace(4)",
            Self::Pointer(space) => return write!(f, "ptr addrspace({space})"),
            Self::Int(bits) => return write!(f, "i{bits}"),
            Self::Aggregate(index) => return write!(f, "%t{index}"),
        })
    }
}

impl Display for Type {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        match self.lanes {
            0 => self.element.fmt(f),
            lanes => write!(f, "<{lanes} x {}>", self.element),
        }
    }
}

#[derive(Clone, Copy)]
pub enum Name<'a> {
    Local(u32),
    /// Defined at the top of the function. LLVM wants numbers to ascend, so these have a name.
    Hoisted(u32),
    /// A SPIR-V id that is defined further down.
    Forward(u32),
    Text(&'a str),
    /// The same integer in each lane.
    Int(i128),
    /// The same number in each lane.
    Float(f64),
}

/// Prints as `type name`.
#[derive(Clone, Copy)]
pub struct Value<'a> {
    pub ty: Type,
    pub name: Name<'a>,
}

impl<'a> Value<'a> {
    pub const VOID: Self = Self::poison(Type::VOID);
    pub const FALSE: Self = Self::int(Type::BOOL, 0);

    pub const fn int(ty: Type, value: i128) -> Self {
        Self { ty, name: Name::Int(value) }
    }

    pub fn index(value: u32) -> Self {
        Self::int(Type::I32, value.into())
    }

    pub fn float(ty: Type, value: f64) -> Self {
        Self { ty, name: Name::Float(value) }
    }

    pub const fn zero(ty: Type) -> Self {
        Self { ty, name: Name::Text("zeroinitializer") }
    }

    pub const fn poison(ty: Type) -> Self {
        Self { ty, name: Name::Text("poison") }
    }

    /// Prints without the type.
    pub fn bare(self) -> Bare<'a> {
        Bare(self)
    }
}

impl Display for Value<'_> {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        self.ty.fmt(f)?;
        f.write_char(' ')?;
        self.bare().fmt(f)
    }
}

pub struct Bare<'a>(Value<'a>);

impl Display for Bare<'_> {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        let Value { ty, name } = self.0;
        match name {
            Name::Local(number) => {
                f.write_char('%')?;
                number.fmt(f)
            }
            Name::Hoisted(number) => write!(f, "%h{number}"),
            Name::Forward(id) => write!(f, "{FORWARD_MARK}{id}{FORWARD_MARK}"),
            Name::Text(text) => f.write_str(text),
            Name::Int(_) | Name::Float(_) if ty.lanes != 0 => write!(f, "splat ({})", Value { ty: ty.scalar(), name }),
            Name::Int(value) => value.fmt(f),
            Name::Float(value) => Scalar(ty, float_bits(ty, value)).fmt(f),
        }
    }
}

/// A number of at most 128 bits, given by its type and bit pattern.
pub struct Scalar(pub Type, pub u128);

impl Display for Scalar {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        let Self(ty, bits) = *self;
        match ty.element {
            Element::Half => write!(f, "0xH{bits:04X}"),
            Element::BFloat => write!(f, "0xR{bits:04X}"),
            Element::Double => write!(f, "0x{bits:016X}"),
            // LLVM spells a float as the double of the same value. A cast could change a NaN's payload.
            Element::Float => match f32::from_bits(bits as u32) {
                nan if nan.is_nan() => {
                    write!(f, "0x{:016X}", bits >> 31 << 63 | 0x7ff << 52 | (bits & 0x7f_ffff) << 29)
                }
                number => write!(f, "0x{:016X}", f64::from(number).to_bits()),
            },
            Element::Int(1) => f.write_str(if bits == 0 { "false" } else { "true" }),
            _ => sign_extend(bits, ty.bits()).fmt(f),
        }
    }
}

pub fn float_bits(ty: Type, value: f64) -> u128 {
    match ty.element {
        Element::Half => half::f16::from_f64(value).to_bits().into(),
        Element::BFloat => half::bf16::from_f64(value).to_bits().into(),
        Element::Float => (value as f32).to_bits().into(),
        _ => value.to_bits().into(),
    }
}

pub fn truncate(bits: u128, width: u32) -> u128 {
    bits & u128::MAX >> (128 - width.clamp(1, 128))
}

pub fn sign_extend(bits: u128, width: u32) -> i128 {
    let unused = 128 - width.clamp(1, 128);
    (bits << unused) as i128 >> unused
}

/// Prints any bytes as an LLVM string.
pub struct Quoted<'a>(pub &'a [u8]);

impl Display for Quoted<'_> {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        f.write_char('"')?;
        for &byte in self.0 {
            match byte {
                b' '..=b'~' if byte != b'"' && byte != b'\\' => f.write_char(byte.into())?,
                _ => write!(f, "\\{byte:02X}")?,
            }
        }
        f.write_char('"')
    }
}

/// Prints items with commas between them.
pub struct List<'a, T>(pub &'a [T]);

impl<T: Display> Display for List<'_, T> {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        for (index, item) in self.0.iter().enumerate() {
            f.write_str(if index == 0 { "" } else { ", " })?;
            item.fmt(f)?;
        }
        Ok(())
    }
}

/// Prints its parts only when the value is present.
pub struct Optional<T>(pub &'static str, pub Option<T>);

impl<T: Display> Display for Optional<T> {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        self.1.as_ref().map_or(Ok(()), |value| write!(f, "{}{value}", self.0))
    }
}

pub fn word_if(condition: bool, word: &'static str) -> &'static str {
    if condition { word } else { "" }
}

/// `write!` to a `String`, which cannot fail.
macro_rules! append {
    ($text:expr, $($format:tt)*) => {{
        let _ = std::fmt::Write::write_fmt(&mut $text, format_args!($($format)*));
    }};
}
pub(crate) use append;
