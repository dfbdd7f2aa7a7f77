//! Sections that have names of the user's choosing.
//!
//! Code may walk such a section from its start to its end, and a tool may look for it by name. So it is kept though
//! nothing refers to it, and all its parts make one section of the output.

use object::elf;
use rustc_hash::FxHashMap;

use super::graph::{Graph, Section, State};
use super::layout::standard_name;
use super::{Error, text};

/// Whether a section is loaded, and is no part of `.text`, `.data` or the like.
pub fn is_custom(section: &Section) -> bool {
    section.has(elf::SHF_ALLOC) && !matches!(section.state, State::Discarded) && standard_name(section.name).is_none()
}

/// Gives the parts of each section the same type and access: the most that any of them needs.
pub fn unite(graph: &mut Graph) -> Result<(), Error> {
    let mut united: FxHashMap<&[u8], (elf::SectionFlags, bool)> = FxHashMap::default();
    for section in graph.sections.iter().filter(|section| is_custom(section)) {
        let access = section.flags & (elf::SHF_WRITE | elf::SHF_EXECINSTR);
        let (all_access, has_bytes) = united.entry(section.name).or_insert((access, false));
        *all_access |= access;
        *has_bytes |= section.kind != elf::SHT_NOBITS;
        if *all_access == elf::SHF_WRITE | elf::SHF_EXECINSTR {
            let reason = format!("{} would hold both code and variables", text(section.name));
            return Err(Error::malformed(&graph.object_name(section.object), reason));
        }
    }
    for section in graph.sections.iter_mut().filter(|section| is_custom(section)) {
        let (access, has_bytes) = united[section.name];
        section.flags |= access;
        if has_bytes && section.kind == elf::SHT_NOBITS {
            section.kind = elf::SHT_PROGBITS;
        }
    }
    Ok(())
}
