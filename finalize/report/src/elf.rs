//! What code objects and cubins have in common.

use goblin::elf::section_header::SHN_UNDEF;
use goblin::elf::sym::STB_LOCAL;
use goblin::elf::{Elf, Sym, Symtab};
use goblin::strtab::Strtab;

use crate::{Error, Format};

/// How many times longer than the file its names may be, in all. String tables share tails, but not without end.
const MAX_NAME_SHARING: usize = 16;

/// Linkers write about ten, and each address is looked up in all of them.
const MAX_SEGMENTS: u16 = 256;

/// A parsed 64-bit little-endian ELF file.
pub(crate) struct File<'a> {
    pub format: Format,
    pub bytes: &'a [u8],
    pub elf: Elf<'a>,
}

pub(crate) struct Symbol<'a> {
    pub name: &'a str,
    pub entry: Sym,
}

impl Symbol<'_> {
    pub fn is_defined(&self) -> bool {
        self.entry.st_shndx != SHN_UNDEF as usize
    }

    pub fn is_export(&self) -> bool {
        self.is_defined() && self.entry.st_bind() != STB_LOCAL
    }

    pub fn is_import(&self) -> bool {
        !self.is_defined() && !self.name.is_empty()
    }
}

impl<'a> File<'a> {
    pub fn parse(bytes: &'a [u8], format: Format) -> Result<Self, Error> {
        if !bytes.starts_with(b"\x7fELF\x02\x01") {
            return Err(format.malformed("it is not a 64-bit little-endian ELF file"));
        }
        if Elf::parse_header(bytes).is_ok_and(|header| header.e_phnum > MAX_SEGMENTS) {
            return Err(format.malformed(format!("it has more than {MAX_SEGMENTS} segments")));
        }
        Ok(Self { format, bytes, elf: Elf::parse(bytes).map_err(|error| format.malformed(error))? })
    }

    pub fn symbols(&self, table: &Symtab<'a>, strings: &Strtab<'a>) -> Result<Vec<Symbol<'a>>, Error> {
        let names = self.names(table.iter().map(|entry| entry.st_name), strings)?;
        Ok(names.into_iter().zip(table.iter()).map(|(name, entry)| Symbol { name, entry }).collect())
    }

    pub fn names(&self, offsets: impl Iterator<Item = usize>, strings: &Strtab<'a>) -> Result<Vec<&'a str>, Error> {
        let name_at =
            |offset| strings.get_at(offset).ok_or_else(|| self.format.malformed("a name lies outside its table"));
        let names: Vec<_> = offsets.map(name_at).collect::<Result<_, _>>()?;
        let length = names.iter().fold(0, |length: usize, name| length.saturating_add(name.len()));
        if length / MAX_NAME_SHARING > self.bytes.len() {
            return Err(self.format.malformed("its names overlap"));
        }
        Ok(names)
    }

    /// Refuses parts that are larger together than the file, so that reading them all takes linear time.
    pub fn ensure_disjoint(&self, sizes: impl Iterator<Item = u64>, parts: &str) -> Result<(), Error> {
        if sizes.fold(0, u64::saturating_add) > self.bytes.len() as u64 {
            return Err(self.format.malformed(format!("its {parts} are larger than the file")));
        }
        Ok(())
    }
}

pub(crate) fn slice(bytes: &[u8], offset: u64, size: u64) -> Option<&[u8]> {
    bytes.get(usize::try_from(offset).ok()?..)?.get(..usize::try_from(size).ok()?)
}

/// `bytes` as little-endian words.
pub(crate) fn words(bytes: &[u8]) -> impl Iterator<Item = u32> + Clone {
    bytes.as_chunks().0.iter().map(|word| u32::from_le_bytes(*word))
}
