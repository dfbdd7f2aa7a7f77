//! The link map: where the sections and symbols of an output are, in lld's columns.

use std::fmt::Write;

use object::read::elf::ElfFile64;
use object::{LittleEndian, Object, ObjectSection, ObjectSymbol, SymbolKind};
use offload::{ErrorKind, Result, demangle};

const HEADING: &str = "             VMA              LMA     Size Align Out     In      Symbol\n";

/// The map of a code object or a cubin. It has no lines for input sections, since a unit mixes code of many inputs.
pub fn of_elf(bytes: &[u8]) -> Result<String> {
    list(bytes).map_err(|error| ErrorKind::Internal.error(format!("cannot make a map of the output: {error}")))
}

/// The map of an output that has no addresses yet.
pub fn empty() -> String {
    HEADING.into()
}

fn list(bytes: &[u8]) -> Result<String, Box<dyn std::error::Error>> {
    let file = ElfFile64::<LittleEndian>::parse(bytes)?;
    let mut symbols = Vec::new();
    for symbol in file.symbols().filter(|symbol| symbol.kind() != SymbolKind::Section) {
        if let Some(section) = symbol.section_index() {
            symbols.push((section.0, symbol.address(), String::from_utf8_lossy(symbol.name_bytes()?), symbol.size()));
        }
    }
    symbols.sort();
    let (mut map, mut symbols) = (empty(), symbols.into_iter().peekable());
    for section in file.sections() {
        let (address, name) = (section.address(), String::from_utf8_lossy(section.name_bytes()?));
        writeln!(map, "{address:16x} {address:16x} {:8x} {:5} {name}", section.size(), section.align())?;
        while let Some((_, address, name, size)) = symbols.next_if(|symbol| symbol.0 == section.index().0) {
            writeln!(map, "{address:16x} {address:16x} {size:8x}     1                 {}", demangle(&name))?;
        }
    }
    Ok(map)
}
