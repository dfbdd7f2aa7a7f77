//! The sections of host objects, executables and shared libraries that hold device code.

use object::Endianness;
use object::elf::{FileHeader32, FileHeader64, SHT_SYMTAB, STT_FILE};
use object::read::elf::{FileHeader, SectionHeader, Sym};

use crate::bytes::Fields;
use crate::entries::Entries;
use crate::{Error, Kind, bundle};

/// How the names of sections that hold whole containers start, and the format that belongs there.
const CONTAINER_SECTIONS: [(&[u8], Kind); 4] = [
    (b".llvm.offloading", Kind::OffloadBinary),
    (b".hip_fatbin\0", Kind::Bundle),
    (b".nv_fatbin\0", Kind::Fatbin),
    (b"__nv_relfatbin\0", Kind::Fatbin),
];

pub(crate) fn read<'a>(bytes: &'a [u8], entries: &mut Entries<'a>) -> Result<(), Error> {
    const EI_CLASS: usize = 4;
    match bytes.get(EI_CLASS) {
        Some(1) => read_sections::<FileHeader32<Endianness>>(bytes, entries),
        _ => read_sections::<FileHeader64<Endianness>>(bytes, entries),
    }
}

fn read_sections<'a, Elf: FileHeader>(bytes: &'a [u8], entries: &mut Entries<'a>) -> Result<(), Error> {
    let malformed = |error: object::Error| Error::malformed(Kind::HostObject, error);
    let header = Elf::parse(bytes).map_err(malformed)?;
    let endian = header.endian().map_err(malformed)?;
    let sections = header.section_headers(endian, bytes).map_err(malformed)?;
    if sections.is_empty() {
        return Ok(());
    }
    let names = sections.get(header.shstrndx(endian, bytes).map_err(malformed)? as usize);
    let names = names.ok_or_else(|| Error::malformed(Kind::HostObject, "the table of section names is missing"))?;
    let names = Fields { format: Kind::HostObject, bytes: names.data(endian, bytes).map_err(malformed)? };

    entries.may_be_joined = !is_one_compilation(header, bytes).map_err(malformed)?;

    let mut unread = bytes.len();
    let mut content_of = |section: &Elf::SectionHeader| {
        let data = section.data(endian, bytes).map_err(malformed)?;
        unread = unread.checked_sub(data.len()).ok_or_else(|| names.malformed("its sections overlap"))?;
        Ok::<_, Error>(data)
    };
    let mut bundled = Vec::new();
    for section in sections {
        let name = names.rest(section.sh_name(endian).into(), "a section's name")?;
        if name.bytes.starts_with(bundle::MAGIC) {
            bundled.push((name.c_string(bundle::MAGIC.len() as u64, "a section's name")?, content_of(section)?));
        } else if let Some(&(_, format)) = CONTAINER_SECTIONS.iter().find(|(start, _)| name.bytes.starts_with(start)) {
            entries.read_containers(Fields { format, bytes: content_of(section)? })?;
        }
    }
    entries.start_unit();
    for (id, data) in bundled {
        if entries.is_of_another_file(data) {
            entries.start_unit();
        }
        bundle::push(id, data.into(), entries)?;
    }
    Ok(())
}

/// Whether the symbol table shows that a compiler wrote the file. `ld -r` keeps the file symbol of each input.
fn is_one_compilation<Elf: FileHeader>(header: &Elf, bytes: &[u8]) -> object::Result<bool> {
    /// The name that link-time optimisation gives to all of its inputs together.
    const MERGED: &[u8] = b"ld-temp.o";
    let endian = header.endian()?;
    let symbols = header.sections(endian, bytes)?.symbols(endian, bytes, SHT_SYMTAB)?;
    let mut files = symbols.iter().filter(|symbol| symbol.st_type() == STT_FILE);
    match (files.next(), files.next()) {
        (Some(only), None) => Ok(symbols.symbol_name(endian, only)? != MERGED),
        _ => Ok(false),
    }
}
