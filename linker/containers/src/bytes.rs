//! Bounds-checked reading of little-endian fields.

use crate::{Error, Kind, MAX_NAME_LENGTH};

/// The bytes of one container. A failed read names the field.
#[derive(Clone, Copy)]
pub(crate) struct Fields<'a> {
    pub format: Kind,
    pub bytes: &'a [u8],
}

impl<'a> Fields<'a> {
    pub fn slice(self, offset: u64, size: u64, field: &str) -> Result<&'a [u8], Error> {
        let within = || self.bytes.get(usize::try_from(offset).ok()?..)?.get(..usize::try_from(size).ok()?);
        within().ok_or_else(|| self.malformed(format!("{field} lies past the end")))
    }

    pub fn part(self, offset: u64, size: u64, field: &str) -> Result<Self, Error> {
        Ok(Self { bytes: self.slice(offset, size, field)?, ..self })
    }

    /// Everything from `offset` on.
    pub fn rest(self, offset: u64, field: &str) -> Result<Self, Error> {
        self.part(offset, self.size().saturating_sub(offset), field)
    }

    /// An unsigned integer of `size` bytes, eight at most.
    pub fn integer(self, offset: u64, size: u64, field: &str) -> Result<u64, Error> {
        Ok(self.slice(offset, size, field)?.iter().rfold(0, |value, &byte| value << 8 | u64::from(byte)))
    }

    /// A name that ends with a NUL.
    pub fn c_string(self, offset: u64, field: &str) -> Result<String, Error> {
        let rest = self.rest(offset, field)?.bytes;
        let length = rest.iter().position(|&byte| byte == 0);
        name(self.slice(offset, length.map_or(u64::MAX, |length| length as u64), field)?)
    }

    pub fn size(self) -> u64 {
        self.bytes.len() as u64
    }

    pub fn malformed(self, problem: impl ToString) -> Error {
        Error::malformed(self.format, problem)
    }
}

pub(crate) fn name(bytes: &[u8]) -> Result<String, Error> {
    if bytes.len() > MAX_NAME_LENGTH {
        return Err(Error::TooLarge { what: "bytes in a name", limit: MAX_NAME_LENGTH as u64 });
    }
    Ok(String::from_utf8_lossy(bytes).into_owned())
}
