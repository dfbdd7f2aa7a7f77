//! Resolves the common variables of relocatable cubins, before nvlink sees them.
//!
//! nvlink keeps the alignment of the first common, refuses a definition or a declaration of another size, and can crash
//! if a common meets a weak definition. So ELF's rules are applied here: one symbol of each such name stays, and the
//! others become references with no size, which nvlink binds to anything.

use object::read::elf::{FileHeader, SectionHeader, Sym};
use object::{LittleEndian as LE, elf, pod};
use rustc_hash::FxHashMap;

use super::{Cubin, Error};

type Header = elf::FileHeader64<LE>;

/// From sm_100 on, a cubin has a second symbol table, of this type.
const SHT_CUDA_MERCURY_SYMTAB: u32 = 0x7000_0085;

/// A symbol that is not local.
struct Entry {
    name: Vec<u8>,
    part: usize,
    /// Where it is in its file.
    offset: usize,
    symbol: elf::Sym64<LE>,
}

/// What becomes of a name that some part has as a common.
struct Outcome {
    /// The part whose symbol stays.
    owner: usize,
    size: u64,
    alignment: u64,
}

pub fn resolve(parts: &mut [(String, Cubin)]) -> Result<(), Error> {
    let mut entries = Vec::new();
    for (part, (name, cubin)) in parts.iter().enumerate() {
        let damaged = |_| Error::BadInput { input: name.clone(), reason: "its symbol table is damaged" };
        entries.extend(global_symbols(part, &cubin.bytes).map_err(damaged)?);
    }
    let mut outcomes = FxHashMap::default();
    for entry in entries.iter().filter(|entry| entry.symbol.is_common(LE)) {
        let outcome = outcomes.entry(&entry.name).or_insert(Outcome { owner: entry.part, size: 0, alignment: 1 });
        outcome.size = outcome.size.max(entry.symbol.st_size(LE));
        outcome.alignment = outcome.alignment.max(entry.symbol.st_value(LE));
    }
    for entry in entries.iter().filter(|entry| is_strong(&entry.symbol)) {
        if let Some(outcome) = outcomes.get_mut(&entry.name) {
            outcome.owner = entry.part;
        }
    }

    for &Entry { ref name, part, offset, mut symbol } in &entries {
        let Some(outcome) = outcomes.get(name).filter(|_| !is_strong(&symbol)) else { continue };
        if part == outcome.owner {
            symbol.st_size.set(LE, outcome.size);
            symbol.st_value.set(LE, outcome.alignment);
        } else {
            symbol.set_st_info(elf::STB_GLOBAL, symbol.st_type());
            symbol.st_shndx.set(LE, elf::SHN_UNDEF);
            symbol.st_size.set(LE, 0);
            symbol.st_value.set(LE, 0);
        }
        let bytes = pod::bytes_of(&symbol);
        parts[part].1.bytes[offset..offset + bytes.len()].copy_from_slice(bytes);
    }
    Ok(())
}

fn is_strong(symbol: &elf::Sym64<LE>) -> bool {
    !symbol.is_undefined(LE) && !symbol.is_common(LE) && !symbol.is_weak()
}

fn global_symbols(part: usize, cubin: &[u8]) -> object::Result<Vec<Entry>> {
    let sections = Header::parse(cubin)?.sections(LE, cubin)?;
    let mut entries = Vec::new();
    for section in sections.iter() {
        if section.sh_type(LE) != elf::SHT_SYMTAB && section.sh_type(LE).0 != SHT_CUDA_MERCURY_SYMTAB {
            continue;
        }
        let names = sections.strings(LE, cubin, section.link(LE))?;
        for (number, symbol) in section.data_as_array::<elf::Sym64<LE>, _>(LE, cubin)?.iter().enumerate() {
            if !symbol.is_local() {
                let offset = section.sh_offset(LE) as usize + number * size_of::<elf::Sym64<LE>>();
                entries.push(Entry { name: symbol.name(LE, names)?.to_vec(), part, offset, symbol: *symbol });
            }
        }
    }
    Ok(entries)
}
