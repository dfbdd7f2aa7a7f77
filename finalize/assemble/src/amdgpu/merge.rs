//! Keeps one copy of each string and constant in `SHF_MERGE` sections.

use std::borrow::Cow;

use object::elf;
use rustc_hash::FxHashMap;

use super::Error;
use super::graph::{Graph, Section, State};
use super::layout::{MAX_FILE_SIZE, output_name, too_large};

/// Moves the pieces of mergeable sections into pools, which are new sections.
pub fn merge_constants(graph: &mut Graph) -> Result<(), Error> {
    let mut pools: Vec<Section> = Vec::new();
    let mut known = FxHashMap::default();
    let mut merged = Vec::new();
    for (number, section) in graph.sections.iter().enumerate().filter(|(_, section)| is_mergeable(section)) {
        let flags = section.flags & (elf::SHF_ALLOC | elf::SHF_MERGE | elf::SHF_STRINGS);
        let key = (output_name(section), flags, section.entry_size, section.align);
        let (pool_number, offsets) = known.entry(key).or_insert_with(|| {
            let mut pool = Section::new(key.0, elf::SHT_PROGBITS, flags);
            (pool.entry_size, pool.align, pool.object) = (section.entry_size, section.align, section.object);
            pool.state = State::Live;
            pools.push(pool);
            (pools.len() - 1, FxHashMap::<&[u8], u64>::default())
        });
        let pool = &mut pools[*pool_number];

        let mut pieces = Vec::new();
        let mut start = 0;
        while start < section.data.len() {
            let piece = first_piece(section, &section.data[start..]);
            let offset = *offsets.entry(piece).or_insert_with(|| {
                let offset = pool.size.next_multiple_of(pool.align);
                pool.size = offset + piece.len() as u64;
                offset
            });
            if pool.size > MAX_FILE_SIZE {
                return Err(too_large(graph, section));
            }
            pieces.push((start as u64, offset));
            start += piece.len();
        }
        merged.push((number, State::Merged { pool: graph.sections.len() + *pool_number, pieces }));
    }

    for (pool_number, offsets) in known.into_values() {
        let pool = &mut pools[pool_number];
        let mut data = vec![0; pool.size as usize];
        for (piece, offset) in offsets {
            data[offset as usize..][..piece.len()].copy_from_slice(piece);
        }
        pool.data = Cow::Owned(data);
    }
    for (number, state) in merged {
        graph.sections[number].state = state;
    }
    graph.sections.extend(pools);
    Ok(())
}

fn is_mergeable(section: &Section) -> bool {
    section.is_live()
        && section.has(elf::SHF_MERGE)
        && !section.has(elf::SHF_WRITE | elf::SHF_EXECINSTR)
        && section.relocations.is_empty()
        && !section.data.is_empty()
        && section.size.checked_rem(section.entry_size) == Some(0)
}

/// One constant, or one string with its terminator.
fn first_piece<'d>(section: &Section, rest: &'d [u8]) -> &'d [u8] {
    let width = section.entry_size as usize;
    if !section.has(elf::SHF_STRINGS) {
        return &rest[..width];
    }
    let terminator = rest.chunks_exact(width).position(|character| character.iter().all(|&byte| byte == 0));
    terminator.map_or(rest, |position| &rest[..(position + 1) * width])
}
