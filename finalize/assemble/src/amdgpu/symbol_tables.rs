//! Chooses and writes the symbols of `.symtab` and `.dynsym`, and the hash tables that find the latter.

use object::write::elf::{GnuHashTable, Sym};
use object::{LittleEndian as LE, elf};
use rustc_hash::FxHashSet;

use super::graph::{Binding, Graph, Place};
use super::layout::Layout;

pub type Encoder = object::write::elf::Encoder<LE>;

/// A symbol table without its null entry, and its string table.
pub struct SymbolTable {
    /// Each symbol and the offset of its name.
    entries: Vec<(usize, u32)>,
    pub names: Vec<u8>,
    /// The number of the first global entry.
    pub first_global: u32,
}

impl SymbolTable {
    fn new(graph: &Graph, locals: &[usize], globals: impl Iterator<Item = usize>) -> Self {
        let mut names = vec![0];
        let entries = locals.iter().copied().chain(globals).map(|symbol| {
            let offset = names.len() as u32;
            names.extend_from_slice(graph.symbols[symbol].name);
            names.push(0);
            (symbol, offset)
        });
        Self { entries: entries.collect(), names, first_global: locals.len() as u32 + 1 }
    }

    /// The number of entries, with the null one.
    pub fn count(&self) -> u32 {
        self.entries.len() as u32 + 1
    }

    pub fn write(&self, encoder: Encoder, graph: &Graph, layout: &Layout, file: &mut Vec<u8>) {
        encoder.null_symbol(file);
        for (number, &(symbol, st_name)) in (1..).zip(&self.entries) {
            let section = layout.symbol_section(graph, symbol);
            let st_value = layout.symbol_address(graph, symbol).unwrap_or(0);
            let symbol = &graph.symbols[symbol];
            let binding = match symbol.binding {
                _ if number < self.first_global => elf::STB_LOCAL,
                Binding::Weak => elf::STB_WEAK,
                _ => elf::STB_GLOBAL,
            };
            // AMD's loader looks a symbol up by name only if it has no type.
            let (kind, visibility) = match symbol.place {
                Place::Undefined => (elf::STT_NOTYPE, elf::STV_DEFAULT),
                _ => (symbol.kind, symbol.visibility),
            };
            let st_shndx = if symbol.place == Place::Absolute { elf::SHN_ABS } else { elf::SHN_UNDEF };
            let (st_info, st_other, st_size) = (binding | kind, visibility.into(), symbol.size);
            encoder.symbol(file, &Sym { section, st_name, st_info, st_other, st_shndx, st_value, st_size });
        }
    }
}

pub struct SymbolTables {
    pub all: SymbolTable,
    /// The imports, then the exports in the order of their GNU hash buckets.
    pub dynamic: SymbolTable,
    pub hash: Vec<u8>,
    pub gnu_hash: Vec<u8>,
}

impl SymbolTables {
    pub fn new(encoder: Encoder, graph: &Graph, imports: &[usize]) -> Self {
        let (mut locals, mut exports) = (Vec::new(), Vec::new());
        let mut seen = FxHashSet::default();
        for (number, symbol) in graph.symbols.iter().enumerate() {
            let place = match symbol.place {
                Place::Undefined => continue,
                Place::Section(section) => match graph.locate(section, symbol.value) {
                    None => continue,
                    place => place,
                },
                _ => None,
            };
            let is_label = symbol.name.is_empty() || symbol.name.starts_with(b".L") || symbol.kind == elf::STT_SECTION;
            if symbol.is_exported() {
                exports.push(number);
            } else if !is_label && seen.insert((symbol.name, place)) {
                locals.push(number);
            }
        }
        let all = SymbolTable::new(graph, &locals, imports.iter().chain(&exports).copied());

        let symbol_count = exports.len() as u32;
        let shape = GnuHashTable {
            bucket_count: (symbol_count / 4).max(1),
            bloom_count: (symbol_count / 8).next_power_of_two(),
            bloom_shift: 26,
            symbol_base: imports.len() as u32 + 1,
            symbol_count,
        };
        let mut hashed: Vec<_> = exports.iter().map(|&s| (elf::gnu_hash(graph.symbols[s].name), s)).collect();
        hashed.sort_by_key(|(hash, _)| hash % shape.bucket_count);
        let dynamic = SymbolTable::new(graph, &[], imports.iter().copied().chain(hashed.iter().map(|entry| entry.1)));

        let (mut hash, mut gnu_hash) = (Vec::new(), Vec::new());
        encoder.gnu_hash_table(&mut gnu_hash, &shape, |export| hashed[export as usize].0);
        encoder.hash_table(&mut hash, dynamic.count(), dynamic.count(), |number| {
            let (symbol, _) = dynamic.entries.get(number.checked_sub(1)? as usize)?;
            Some(elf::hash(graph.symbols[*symbol].name))
        });
        Self { all, dynamic, hash, gnu_hash }
    }
}
