//! Tells two builds of one source file from the builds of two files.
//!
//! `ld -r` lays the device images of its inputs end to end. An image for sm_70 and one for sm_80 may then be two builds
//! of one file, of which the better is linked, or two files, which are both linked. Only their symbols tell: two files
//! of a program cannot have a strong definition of one name.

use std::collections::BTreeSet;

use object::LittleEndian;
use object::elf::{FileHeader64, SHT_SYMTAB, STB_GLOBAL};
use object::read::elf::{FileHeader, Sym};

use crate::{Kind, identify};

/// What an image says of the file that it was built from.
#[derive(Default)]
struct Origin<'a> {
    /// Bitcode has this.
    source_name: Option<&'a [u8]>,
    strong_definitions: BTreeSet<&'a [u8]>,
    /// A cubin has these. The host launches the same kernels on every GPU.
    kernels: BTreeSet<&'a [u8]>,
}

/// Whether two images are known to be of different files. A damaged image is reported when it is linked.
pub(crate) fn differs(first: &[u8], second: &[u8]) -> bool {
    let (Some(first), Some(second)) = (origin(first), origin(second)) else { return false };
    if !first.strong_definitions.is_empty() && !second.strong_definitions.is_empty() {
        return first.strong_definitions.is_disjoint(&second.strong_definitions);
    }
    first.source_name != second.source_name || first.kernels != second.kernels
}

fn origin(image: &[u8]) -> Option<Origin<'_>> {
    match identify(image) {
        Kind::Bitcode => of_bitcode(image),
        Kind::Cubin | Kind::AmdgpuObject => of_elf(image).ok(),
        _ => None,
    }
}

fn of_elf(image: &[u8]) -> object::Result<Origin<'_>> {
    const STO_CUDA_ENTRY: u8 = 0x10;
    let sections = FileHeader64::<LittleEndian>::parse(image)?.sections(LittleEndian, image)?;
    let symbols = sections.symbols(LittleEndian, image, SHT_SYMTAB)?;
    let mut origin = Origin::default();
    for symbol in symbols.iter().filter(|symbol| !symbol.is_undefined(LittleEndian)) {
        let name = symbols.symbol_name(LittleEndian, symbol)?;
        if symbol.st_bind() == STB_GLOBAL {
            origin.strong_definitions.insert(name);
        }
        if symbol.st_other().0 & STO_CUDA_ENTRY != 0 {
            origin.kernels.insert(name);
        }
    }
    Ok(origin)
}

/// Reads the symbol table that LLVM writes for linkers, which `llvm/Object/IRSymtab.h` lays out. Opening the module
/// instead would start LLVM for a link that the cache can answer.
fn of_bitcode(image: &[u8]) -> Option<Origin<'_>> {
    const STRTAB_BLOCK: u32 = 23;
    const SYMTAB_BLOCK: u32 = 25;
    // Offsets in the table's header, and in a symbol.
    const SYMBOLS: usize = 28;
    const SOURCE_NAME: usize = 52;
    const FLAGS: usize = 20;
    const SYMBOL_SIZE: usize = 24;
    const UNDEFINED: u32 = 1 << 3;
    const WEAK: u32 = 1 << 4;
    const COMMON: u32 = 1 << 5;
    const GLOBAL: u32 = 1 << 10;
    const FORMAT_SPECIFIC: u32 = 1 << 11;

    let (table, strings) = (blob(image, SYMTAB_BLOCK)?, blob(image, STRTAB_BLOCK)?);
    let string =
        |record, offset| strings.get(word(record, offset)? as usize..)?.get(..word(record, offset + 4)? as usize);
    let mut origin = Origin { source_name: Some(string(table, SOURCE_NAME)?), ..Origin::default() };
    let symbols = table.get(word(table, SYMBOLS)? as usize..)?.chunks_exact(SYMBOL_SIZE);
    for symbol in symbols.take(word(table, SYMBOLS + 4)? as usize) {
        if word(symbol, FLAGS)? & (GLOBAL | UNDEFINED | WEAK | COMMON | FORMAT_SPECIFIC) == GLOBAL {
            origin.strong_definitions.insert(string(symbol, 0)?);
        }
    }
    Some(origin)
}

/// The data of a top-level block whose only record is a blob, with the block's last word after it.
fn blob(bitcode: &[u8], block_id: u32) -> Option<&[u8]> {
    /// The blob's length starts at bit 24 of the block, and this bit says that it goes on into a second word.
    const LENGTH_GOES_ON: u32 = 1 << 29;
    let mut rest = bitcode.strip_prefix(b"BC\xc0\xde")?;
    loop {
        // A block starts with two bits of code and its id, and then a word with its length in words.
        let id = word(rest, 0)? >> 2 & 0xff;
        let (block, after) = rest.get(8..)?.split_at_checked(4 * word(rest, 4)? as usize)?;
        if id == block_id {
            return block.get(if word(block, 0)? & LENGTH_GOES_ON == 0 { 4 } else { 8 }..);
        }
        rest = after;
    }
}

fn word(bytes: &[u8], offset: usize) -> Option<u32> {
    Some(u32::from_le_bytes(*bytes.get(offset..)?.first_chunk()?))
}
