//! AMDGPU code objects, v4 and later, and relocatable objects.

mod descriptor;
mod hash_tables;
mod loader;
mod metadata;
mod verify;

use goblin::elf::ProgramHeader;
use goblin::elf::header::EI_ABIVERSION;
use goblin::elf::program_header::{PT_LOAD, PT_NOTE};
use goblin::elf::section_header::SHT_NOTE;
use goblin::elf::sym::{STT_FUNC, STT_OBJECT};
use offload_targets::amdgpu::{MAX_WORK_GROUP_SIZE, TargetId, Usage};
use rustc_hash::FxHashMap;

use self::descriptor::Descriptor;
use self::metadata::{Kernel, Metadata};
pub(crate) use self::verify::verify;
use crate::elf::{File, Symbol, slice};
use crate::{Error, Format, ImageReport, KernelReport, MachineFunction, Variable};

const NT_AMDGPU_METADATA: u32 = 32;
const DESCRIPTOR_SUFFIX: &str = ".kd";

pub(crate) struct CodeObject<'a> {
    file: File<'a>,
    version: u32,
    /// `None` for a processor outside gfx9 to gfx13.
    target: Option<TargetId>,
    /// One for each metadata note. lld writes one for each object that it links.
    notes: Vec<Metadata<'a>>,
    /// What a loader, or for a relocatable object a linker, sees.
    visible: Vec<Symbol<'a>>,
    /// Those, and the local ones.
    defined: FxHashMap<&'a str, goblin::elf::Sym>,
}

impl<'a> CodeObject<'a> {
    pub fn parse(bytes: &'a [u8], format: Format) -> Result<Self, Error> {
        let file = File::parse(bytes, format)?;
        let elf = &file.elf;
        let version = u32::from(elf.header.e_ident[EI_ABIVERSION]) + 2;
        if version < 4 {
            return Err(Error::OldCodeObject(version));
        }
        let (visible, others) = match format {
            Format::AmdgpuObject => (file.symbols(&elf.syms, &elf.strtab)?, Vec::new()),
            _ => (file.symbols(&elf.dynsyms, &elf.dynstrtab)?, file.symbols(&elf.syms, &elf.strtab)?),
        };
        let defined = others.iter().chain(&visible).filter(|symbol| symbol.is_defined());
        let defined = defined.map(|symbol| (symbol.name, symbol.entry)).collect();
        let target = TargetId::from_elf_flags(elf.header.e_flags).ok();
        Ok(Self { notes: read_notes(&file)?, file, version, target, visible, defined })
    }

    pub fn report(&self) -> ImageReport {
        let target = match (self.target, self.notes.first().and_then(Metadata::target_id)) {
            (Some(id), _) => id.to_string(),
            (None, Some(id)) => id.to_owned(),
            (None, None) => format!("amdgcn-{:#x}", self.file.elf.header.e_flags),
        };
        let variables = self.exported_objects().filter(|symbol| !symbol.name.ends_with(DESCRIPTOR_SUFFIX));
        let imports: Vec<_> =
            self.visible.iter().filter(|symbol| symbol.is_import()).map(|symbol| symbol.name.into()).collect();
        let awaits_link = self.file.format == Format::AmdgpuObject && !imports.is_empty();
        ImageReport {
            target,
            format: self.file.format,
            version: Some(self.version.to_string()),
            size: self.file.bytes.len() as u64,
            kernels: self.kernels().map(|kernel| self.kernel_report(kernel, awaits_link)).collect(),
            variables: variables
                .map(|symbol| Variable { name: symbol.name.into(), size: symbol.entry.st_size })
                .collect(),
            imports,
        }
    }

    pub fn functions(&self) -> Result<Vec<MachineFunction<'a>>, Error> {
        let (file, elf) = (&self.file, &self.file.elf);
        // Local functions of several objects may have one name, so this does not go by `defined`.
        let mut symbols = file.symbols(&elf.syms, &elf.strtab)?;
        symbols.extend(file.symbols(&elf.dynsyms, &elf.dynstrtab)?);
        symbols.retain(|symbol| symbol.is_defined() && symbol.entry.st_type() == STT_FUNC);
        symbols.sort_by_key(|symbol| (symbol.entry.st_shndx, symbol.entry.st_value, symbol.name));
        symbols.dedup_by_key(|symbol| (symbol.entry.st_shndx, symbol.entry.st_value, symbol.name));
        let function = |Symbol { name, entry }: Symbol<'a>| {
            let code = self.content(&entry, entry.st_size);
            let code = code.ok_or_else(|| file.format.malformed(format!("the code of {name} is outside the file")))?;
            Ok(MachineFunction { name, address: entry.st_value, code })
        };
        symbols.into_iter().map(function).collect()
    }

    fn kernels(&self) -> impl Iterator<Item = &Kernel<'a>> {
        self.notes.iter().flat_map(|note| &note.kernels)
    }

    fn exported_objects(&self) -> impl Iterator<Item = &Symbol<'a>> {
        self.visible.iter().filter(|symbol| symbol.is_export() && symbol.entry.st_type() == STT_OBJECT)
    }

    fn kernel_report(&self, kernel: &Kernel, awaits_link: bool) -> KernelReport {
        KernelReport {
            code_size: self.defined.get(kernel.code_symbol()).map(|code| code.st_size),
            occupancy: self.occupancy(kernel),
            // The only trace of a call to an undefined function is the dynamic stack that LLVM assumes for it.
            calls_imports: awaits_link && kernel.report.dynamic_stack != Some(false),
            ..kernel.report.clone()
        }
    }

    fn occupancy(&self, kernel: &Kernel) -> Option<u32> {
        let (processor, report) = (self.target?.processor, &kernel.report);
        // A limit on waves makes LLVM allocate more registers than the code uses.
        let allocated = self.descriptor(kernel).map_or(0, |descriptor| descriptor.vgprs(processor));
        let largest = report.max_work_group_size.unwrap_or(MAX_WORK_GROUP_SIZE);
        Some(processor.occupancy(&Usage {
            vgprs: report.registers?.max(allocated),
            sgprs: report.scalar_registers?,
            lds: report.lds?.try_into().ok()?,
            wave_size: report.wave_size,
            work_group_sizes: kernel.required_work_group_size.map_or(1..=largest, |size| size..=size),
            cu_mode: kernel.cu_mode,
        }))
    }

    fn descriptor(&self, kernel: &Kernel) -> Option<Descriptor> {
        Descriptor::parse(self.content(self.defined.get(kernel.descriptor_symbol)?, Descriptor::SIZE)?)
    }

    /// The `size` bytes at a symbol.
    fn content(&self, symbol: &goblin::elf::Sym, size: u64) -> Option<&'a [u8]> {
        let offset = if self.file.format == Format::AmdgpuObject {
            self.file.elf.section_headers.get(symbol.st_shndx)?.sh_offset.checked_add(symbol.st_value)?
        } else {
            let segment = self.segment_with(symbol.st_value, size)?;
            segment.p_offset.checked_add(symbol.st_value - segment.p_vaddr)?
        };
        slice(self.file.bytes, offset, size)
    }

    /// The loaded segment whose bytes in the file cover these addresses.
    fn segment_with(&self, address: u64, size: u64) -> Option<&ProgramHeader> {
        self.file.elf.program_headers.iter().filter(|segment| segment.p_type == PT_LOAD).find(|segment| {
            let content = slice(self.file.bytes, segment.p_offset, segment.p_filesz);
            content.and_then(|content| slice(content, address.checked_sub(segment.p_vaddr)?, size)).is_some()
        })
    }
}

fn read_notes<'a>(file: &File<'a>) -> Result<Vec<Metadata<'a>>, Error> {
    let (elf, format) = (&file.elf, file.format);
    let notes = if format == Format::AmdgpuObject {
        let sections = elf.section_headers.iter().filter(|section| section.sh_type == SHT_NOTE);
        file.ensure_disjoint(sections.map(|section| section.sh_size), "notes")?;
        elf.iter_note_sections(file.bytes, None)
    } else {
        let segments = elf.program_headers.iter().filter(|segment| segment.p_type == PT_NOTE);
        file.ensure_disjoint(segments.map(|segment| segment.p_filesz), "notes")?;
        elf.iter_note_headers(file.bytes)
    };
    let mut found = Vec::new();
    for note in notes.into_iter().flatten() {
        let note = note.map_err(|error| format.malformed(format!("a note cannot be read: {error}")))?;
        if (note.name, note.n_type) == ("AMDGPU", NT_AMDGPU_METADATA) {
            found.push(Metadata::parse(note.desc).map_err(|problem| format.malformed(problem))?);
        }
    }
    Ok(found)
}
