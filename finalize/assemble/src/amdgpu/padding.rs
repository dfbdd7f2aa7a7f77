//! LLVM pads the end of `.text` so that instruction prefetch stays in valid code. Only the last code needs that.

use std::borrow::Cow;

use object::elf;

use super::graph::{Graph, Section, State};

const S_CODE_END: [u8; 4] = 0xbf9f_0000_u32.to_le_bytes();
const S_NOP: [u8; 4] = 0xbf80_0000_u32.to_le_bytes();
/// The shortest padding is three cache lines.
const MIN_PADDING: usize = 3 * 64;

/// Takes the padding off each unit, and puts the longest in a new section after all others.
pub fn move_to_end(graph: &mut Graph) {
    let mut longest: Option<(&[u8], usize)> = None;
    for section in &mut graph.sections {
        let is_unit_text = section.name == b".text" && graph.sources[section.object].object.is_unit;
        let (true, &Cow::Borrowed(data)) = (is_unit_text, &section.data) else { continue };
        let (code, padding) = data.split_at(code_size(section));
        if padding.len() < MIN_PADDING {
            continue;
        }
        (section.data, section.size) = (Cow::Borrowed(code), code.len() as u64);
        if longest.is_none_or(|(longest, _)| padding.len() > longest.len()) {
            longest = Some((padding, section.object));
        }
    }
    if let Some((padding, object)) = longest {
        let mut section = Section::new(b".text", elf::SHT_PROGBITS, elf::SHF_ALLOC | elf::SHF_EXECINSTR);
        (section.data, section.size, section.align) = (Cow::Borrowed(padding), padding.len() as u64, 4);
        (section.object, section.state) = (object, State::Live);
        graph.sections.push(section);
    }
}

fn code_size(section: &Section) -> usize {
    let fillers = section.data.rchunks_exact(4).take_while(|word| *word == S_CODE_END || *word == S_NOP).count();
    let relocated = section.relocations.iter().map(|r| r.offset + r.kind.width() as u64).max().unwrap_or(0);
    let in_use = section.named_size.max(relocated).min(section.data.len() as u64) as usize;
    in_use.max(section.data.len() - 4 * fillers)
}
