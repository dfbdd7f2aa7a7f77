//! Relocations: which ones need a GOT slot or the loader, and the values of the others.

use object::elf;
use object::write::elf::Rel;
use rustc_hash::{FxHashMap, FxHashSet};

use super::graph::{Binding, Graph, Place, Relocation, Section, State};
use super::layout::Layout;
use super::{Error, LinkOptions, text};

const R_AMDGPU_ABS64: elf::RelocationType = elf::RelocationType(3);
const R_AMDGPU_RELATIVE64: elf::RelocationType = elf::RelocationType(13);

/// What a relocation's value is measured from, and to.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Base {
    Absolute,
    Relative,
    GotRelative,
}

/// Which part of the value is stored.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Field {
    Low32,
    High32,
    Word32,
    Word64,
    /// A signed count of dwords from the end of a branch.
    Branch16,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Kind {
    base: Base,
    field: Field,
}

const KINDS: [(u32, &str, Base, Field); 12] = [
    (1, "R_AMDGPU_ABS32_LO", Base::Absolute, Field::Low32),
    (2, "R_AMDGPU_ABS32_HI", Base::Absolute, Field::High32),
    (3, "R_AMDGPU_ABS64", Base::Absolute, Field::Word64),
    (4, "R_AMDGPU_REL32", Base::Relative, Field::Word32),
    (5, "R_AMDGPU_REL64", Base::Relative, Field::Word64),
    (6, "R_AMDGPU_ABS32", Base::Absolute, Field::Word32),
    (7, "R_AMDGPU_GOTPCREL", Base::GotRelative, Field::Word32),
    (8, "R_AMDGPU_GOTPCREL32_LO", Base::GotRelative, Field::Low32),
    (9, "R_AMDGPU_GOTPCREL32_HI", Base::GotRelative, Field::High32),
    (10, "R_AMDGPU_REL32_LO", Base::Relative, Field::Low32),
    (11, "R_AMDGPU_REL32_HI", Base::Relative, Field::High32),
    (14, "R_AMDGPU_REL16", Base::Relative, Field::Branch16),
];

impl Kind {
    pub fn from_number(number: u32) -> Option<Self> {
        KINDS.iter().find(|kind| kind.0 == number).map(|&(_, _, base, field)| Self { base, field })
    }

    fn name(self) -> &'static str {
        KINDS.iter().find(|kind| (kind.2, kind.3) == (self.base, self.field)).map_or("", |kind| kind.1)
    }

    pub fn width(self) -> usize {
        match self.field {
            Field::Branch16 => 2,
            Field::Low32 | Field::High32 | Field::Word32 => 4,
            Field::Word64 => 8,
        }
    }

    pub fn uses_got(self) -> bool {
        self.base == Base::GotRelative
    }

    /// The bits to store, if the value fits.
    fn encode(self, value: u64) -> Option<u64> {
        let fits_signed = i32::try_from(value as i64).is_ok();
        match self.field {
            Field::Low32 | Field::Word64 => Some(value),
            Field::High32 => Some(value >> 32),
            Field::Word32 => (fits_signed || (self.base == Base::Absolute && value >> 32 == 0)).then_some(value),
            Field::Branch16 => i16::try_from(value.wrapping_sub(4) as i64 / 4).ok().map(|dwords| dwords as u64),
        }
    }
}

/// When a symbol's address is known.
#[derive(Clone, Copy, PartialEq)]
enum Address {
    /// Now: it is absolute, or an undefined weak symbol's 0.
    Fixed,
    /// Once the image has a base address.
    InImage,
    Imported,
}

/// What the loader has to finish.
#[derive(Default)]
pub struct Dynamic {
    /// The symbol in each GOT slot.
    pub got: Vec<usize>,
    got_slots: FxHashMap<usize, u64>,
    pub imports: Vec<usize>,
    imported: FxHashSet<usize>,
    /// Pointers in data, by section and position among its relocations.
    pointers: Vec<(usize, usize)>,
}

/// Checks the relocations of all loaded sections, and collects those that need a GOT slot or the loader.
pub fn scan(graph: &Graph, options: &LinkOptions) -> Result<Dynamic, Error> {
    let mut dynamic = Dynamic::default();
    for (number, section) in graph.sections.iter().enumerate().filter(|(_, s)| s.is_live() && s.has(elf::SHF_ALLOC)) {
        for (position, relocation) in section.relocations.iter().enumerate() {
            let refuse = |reason| Err(failure(graph, section, relocation, reason));
            let symbol = &graph.symbols[relocation.symbol];
            match symbol.place {
                Place::Undefined => dynamic.import(graph, relocation.symbol, options)?,
                Place::Section(target) if !is_loaded(graph, target) => {
                    return refuse("its section is discarded, or is not loaded");
                }
                _ => {}
            }
            let Kind { base, field } = relocation.kind;
            match (base, dynamic.address(graph, relocation.symbol)) {
                (Base::GotRelative, _) => {
                    dynamic.got_slots.entry(relocation.symbol).or_insert_with(|| {
                        dynamic.got.push(relocation.symbol);
                        dynamic.got.len() as u64 - 1
                    });
                }
                (Base::Absolute, Address::Fixed) | (Base::Relative, Address::InImage) => {}
                // A call to a missing weak function is guarded by a test of its address.
                (Base::Relative, Address::Fixed) if symbol.place == Place::Undefined => {}
                (Base::Relative, _) => {
                    return refuse("the symbol is not in the code object, so its distance is unknown");
                }
                (Base::Absolute, _) if field != Field::Word64 => return refuse("an address needs 64 bits"),
                (Base::Absolute, _) if !section.has(elf::SHF_WRITE) => {
                    return refuse("the loader cannot write an address into a read-only section");
                }
                (Base::Absolute, _) => dynamic.pointers.push((number, position)),
            }
        }
    }
    Ok(dynamic)
}

fn is_loaded(graph: &Graph, section: usize) -> bool {
    graph.sections[section].has(elf::SHF_ALLOC) && graph.locate(section, 0).is_some()
}

fn failure(graph: &Graph, section: &Section, relocation: &Relocation, reason: &'static str) -> Error {
    Error::Relocation {
        object: graph.object_name(section.object),
        section: text(section.name),
        relocation: relocation.kind.name(),
        symbol: text(graph.symbols[relocation.symbol].name),
        reason,
    }
}

impl Dynamic {
    fn import(&mut self, graph: &Graph, number: usize, options: &LinkOptions) -> Result<(), Error> {
        let symbol = &graph.symbols[number];
        let is_weak = symbol.binding == Binding::Weak;
        let is_listed = str::from_utf8(symbol.name).is_ok_and(|name| options.imports.contains(name));
        if is_listed || (options.allow_undefined && !is_weak && symbol.visibility == elf::STV_DEFAULT) {
            self.imports.extend(self.imported.insert(number).then_some(number));
        } else if !is_weak {
            let uses = |section: &&Section| section.is_live() && section.relocations.iter().any(|r| r.symbol == number);
            let mut objects: Vec<_> = graph.sections.iter().filter(uses).map(|section| section.object).collect();
            objects.dedup();
            let objects = objects.into_iter().map(|object| graph.object_name(object)).collect();
            return Err(Error::Undefined { symbol: text(symbol.name), objects });
        }
        Ok(())
    }

    fn address(&self, graph: &Graph, symbol: usize) -> Address {
        match graph.symbols[symbol].place {
            Place::Undefined if self.imported.contains(&symbol) => Address::Imported,
            Place::Undefined | Place::Absolute => Address::Fixed,
            Place::Section(_) | Place::Start(_) | Place::End(_) => Address::InImage,
        }
    }

    pub fn relocation_count(&self, graph: &Graph) -> usize {
        self.pointers.len() + self.got.iter().filter(|&&symbol| self.address(graph, symbol) != Address::Fixed).count()
    }

    /// The contents of `.got`. The loader fills the slots that are not fixed.
    pub fn got_values(&self, graph: &Graph) -> impl Iterator<Item = u64> {
        self.got
            .iter()
            .map(|&symbol| &graph.symbols[symbol])
            .map(|s| if s.place == Place::Absolute { s.value } else { 0 })
    }

    /// The contents of `.rela.dyn`. Imports are the first dynamic symbols.
    pub fn relocations(&self, graph: &Graph, layout: &Layout) -> Vec<Rel> {
        let import_numbers: FxHashMap<_, _> = self.imports.iter().copied().zip(1..).collect();
        let entry = |r_offset, symbol, addend, address: Option<u64>| match import_numbers.get(&symbol) {
            Some(&r_sym) => Rel { r_offset, r_sym, r_type: R_AMDGPU_ABS64, r_addend: addend },
            None => Rel { r_offset, r_sym: 0, r_type: R_AMDGPU_RELATIVE64, r_addend: address.unwrap_or(0) as i64 },
        };
        let slots = self.got.iter().zip((layout.got_address..).step_by(8));
        let slots = slots.filter(|&(&symbol, _)| self.address(graph, symbol) != Address::Fixed);
        let slots = slots.map(|(&symbol, at)| entry(at, symbol, 0, layout.symbol_address(graph, symbol)));
        let pointers = self.pointers.iter().map(|&(section, position)| {
            let relocation = &graph.sections[section].relocations[position];
            let at = layout.section_address(section) + relocation.offset;
            entry(at, relocation.symbol, relocation.addend, layout.target_address(graph, relocation))
        });
        slots.chain(pointers).collect()
    }

    /// Applies a section's relocations to `bytes`, its place in the output.
    pub fn apply(&self, graph: &Graph, layout: &Layout, number: usize, bytes: &mut [u8]) -> Result<(), Error> {
        let section = &graph.sections[number];
        for relocation in &section.relocations {
            let kind = relocation.kind;
            let here = layout.section_address(number) + relocation.offset;
            let target = layout.target_address(graph, relocation);
            let value = match (kind.base, target) {
                (Base::GotRelative, _) => {
                    let slot = self.got_slots.get(&relocation.symbol);
                    let slot = slot.ok_or_else(|| failure(graph, section, relocation, "the section is not loaded"))?;
                    (layout.got_address + 8 * slot).wrapping_add_signed(relocation.addend).wrapping_sub(here)
                }
                (_, None) => tombstone(section),
                _ if describes_a_copy(graph, section, relocation) => tombstone(section),
                (Base::Absolute, Some(target)) => target,
                (Base::Relative, Some(target)) => target.wrapping_sub(here),
            };
            let bits = kind.encode(value).ok_or_else(|| failure(graph, section, relocation, "it is out of range"))?;
            let width = kind.width();
            bytes[relocation.offset as usize..][..width].copy_from_slice(&bits.to_le_bytes()[..width]);
        }
        Ok(())
    }
}

/// Only one compile unit may claim an address range, but each copy's line table still helps to set breakpoints.
fn describes_a_copy(graph: &Graph, section: &Section, relocation: &Relocation) -> bool {
    let Place::Section(target) = graph.symbols[relocation.symbol].place else { return false };
    let target = &graph.sections[target];
    matches!(target.state, State::Folded(_))
        && target.has(elf::SHF_EXECINSTR)
        && section.name.starts_with(b".debug_")
        && section.name != b".debug_line"
}

/// The address that debug info gives to code that is not in the output.
fn tombstone(section: &Section) -> u64 {
    match section.name {
        // In these lists 0 marks the end, and all ones a new base address.
        b".debug_loc" | b".debug_ranges" => 1,
        // A range from 0 could overlap real code, which starts at a low address.
        name if name.starts_with(b".debug_") => u64::MAX,
        _ => 0,
    }
}
