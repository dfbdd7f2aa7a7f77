//! Finds the sections that the output needs.

use object::elf;
use rustc_hash::FxHashSet;

use super::LinkOptions;
use super::custom_sections::is_custom;
use super::graph::{Graph, Place, Section, State};

/// Marks as live what exported symbols, constructors, retained sections and custom ones reach.
pub fn mark(graph: &mut Graph, options: &LinkOptions) {
    let mut pending = Vec::new();
    let mut iterated = FxHashSet::default();
    for symbol in &graph.symbols {
        match symbol.place {
            Place::Section(section) if symbol.is_exported() => pending.push(section),
            Place::Start(name) | Place::End(name) => _ = iterated.insert(name),
            _ => {}
        }
    }
    for (number, section) in graph.sections.iter_mut().enumerate() {
        let is_retained = options.retained.contains(&section.object) && !section.has(elf::SHF_EXECINSTR);
        if options.strip_debug && section.name.starts_with(b".debug") && !section.has(elf::SHF_ALLOC) {
            section.state = State::Discarded;
        } else if is_retained || is_root(section) || (!iterated.is_empty() && iterated.contains(section.name)) {
            pending.push(number);
        }
    }

    while let Some(number) = pending.pop() {
        let section = &mut graph.sections[number];
        if !matches!(section.state, State::Unreached) {
            continue;
        }
        section.state = State::Live;
        pending.extend(&section.companions);
        // Debug info describes code without keeping it.
        if section.has(elf::SHF_ALLOC) {
            for relocation in &section.relocations {
                if let Place::Section(target) = graph.symbols[relocation.symbol].place {
                    pending.push(target);
                }
            }
        }
    }
}

fn is_root(section: &Section) -> bool {
    matches!(section.kind, elf::SHT_INIT_ARRAY | elf::SHT_FINI_ARRAY | elf::SHT_PREINIT_ARRAY)
        || section.has(elf::SHF_GNU_RETAIN)
        || is_custom(section) && !section.has(elf::SHF_LINK_ORDER)
        || !(section.has(elf::SHF_ALLOC) || section.has(elf::SHF_LINK_ORDER))
}
