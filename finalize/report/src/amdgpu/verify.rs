//! Whether a code object's headers, symbols, descriptors and metadata agree.

use goblin::elf::header::{EI_OSABI, EM_AMDGPU, ET_DYN};
use goblin::elf::sym::STT_FUNC;
use offload_targets::amdgpu::{Processor, TargetId};
use rustc_hash::FxHashSet;

use super::descriptor::Descriptor;
use super::metadata::Kernel;
use super::{CodeObject, DESCRIPTOR_SUFFIX, hash_tables, loader};
use crate::{Error, Format, KernelReport};

const ELFOSABI_AMDGPU_HSA: u8 = 64;
const CODE_ALIGNMENT: u64 = 256;

/// Returns from the function with this problem unless the condition holds.
macro_rules! ensure {
    ($condition:expr, $($problem:tt)+) => {
        let holds: bool = $condition;
        if !holds {
            return Err(format!($($problem)+));
        }
    };
}
pub(super) use ensure;

pub(crate) fn verify(object: &CodeObject) -> Result<(), Error> {
    let malformed = |problem: String| Format::CodeObject.malformed(problem);
    let target = verify_headers(object).map_err(malformed)?;
    verify_exports(object).map_err(malformed)?;
    loader::verify(object).map_err(malformed)?;
    let mut unclaimed: FxHashSet<_> = object.exported_objects().map(|symbol| symbol.name).collect();
    for kernel in object.kernels() {
        let outcome = match unclaimed.remove(kernel.descriptor_symbol) {
            true => verify_kernel(object, kernel, target.processor),
            false => Err(format!("it has no exported descriptor `{}` of its own", kernel.descriptor_symbol)),
        };
        outcome.map_err(|problem| Error::BrokenKernel { kernel: kernel.report.name.clone(), problem })?;
    }
    match unclaimed.into_iter().filter_map(|name| name.strip_suffix(DESCRIPTOR_SUFFIX)).min() {
        Some(kernel) => {
            Err(Error::BrokenKernel { kernel: kernel.to_owned(), problem: "it has no metadata".to_owned() })
        }
        None => Ok(()),
    }
}

fn verify_headers(object: &CodeObject) -> Result<TargetId, String> {
    let header = &object.file.elf.header;
    let identity = (header.e_type, header.e_machine, header.e_ident[EI_OSABI]);
    ensure!(identity == (ET_DYN, EM_AMDGPU, ELFOSABI_AMDGPU_HSA), "it is not a shared object for AMD's HSA runtime");
    let target = object.target.ok_or("its ELF flags name no known processor")?;
    let flags = target.elf_flags();
    ensure!(header.e_flags == flags, "its ELF flags are {:#x}, but {target} needs {flags:#x}", header.e_flags);
    ensure!(object.version >= 6 || !target.processor.is_generic(), "{target} needs code object v6");
    let [note] = object.notes.as_slice() else {
        return Err(format!("it has {} metadata notes instead of one", object.notes.len()));
    };
    let stated = note.target_id().unwrap_or("no target");
    ensure!(stated.parse() == Ok(target), "its metadata is for {stated}, but its ELF flags are for {target}");
    Ok(target)
}

fn verify_exports(object: &CodeObject) -> Result<(), String> {
    let findable =
        hash_tables::findable(&object.file, &object.visible).ok_or("its hash tables are missing or damaged")?;
    for (symbol, findable) in object.visible.iter().zip(findable) {
        ensure!(findable || !symbol.is_export(), "its hash tables do not lead to `{}`", symbol.name);
    }
    Ok(())
}

fn verify_kernel(object: &CodeObject, kernel: &Kernel, processor: &Processor) -> Result<(), String> {
    let place = object.defined.get(kernel.descriptor_symbol).ok_or("it has no descriptor")?;
    ensure!(place.st_size == Descriptor::SIZE, "its descriptor has {} bytes", place.st_size);
    ensure!(place.st_value % Descriptor::SIZE == 0, "its descriptor is not aligned to {} bytes", Descriptor::SIZE);
    let descriptor = object.descriptor(kernel).ok_or("its descriptor is not in a loaded segment")?;

    // A kernel that is all `unreachable` is empty.
    let code = object.defined.get(kernel.code_symbol()).filter(|code| code.st_type() == STT_FUNC);
    let code = code.ok_or("it has no code")?;
    let entry = place.st_value.wrapping_add(descriptor.kernel_code_entry_byte_offset);
    ensure!(entry == code.st_value, "its descriptor leads to {entry:#x}, but its code is at {:#x}", code.st_value);
    ensure!(entry % CODE_ALIGNMENT == 0, "its code is not aligned to {CODE_ALIGNMENT} bytes");
    let segment = object.segment_with(entry, code.st_size);
    ensure!(segment.is_some_and(|segment| segment.is_executable()), "its code is not in an executable segment");

    verify_resources(&kernel.report, &descriptor, processor)?;
    verify_arguments(&kernel.report)
}

fn verify_resources(metadata: &KernelReport, descriptor: &Descriptor, processor: &Processor) -> Result<(), String> {
    for (what, described, stated) in [
        ("LDS size", descriptor.group_segment_fixed_size, metadata.lds),
        ("scratch size", descriptor.private_segment_fixed_size, metadata.scratch),
        ("argument size", descriptor.kernarg_size, Some(metadata.argument_size)),
        ("wave size", descriptor.wave_size(), Some(metadata.wave_size.into())),
        ("dynamic stack flag", descriptor.uses_dynamic_stack().into(), metadata.dynamic_stack.map(u64::from)),
    ] {
        let stated = stated.unwrap_or(described.into());
        ensure!(
            stated == u64::from(described),
            "its {what} is {described} in the descriptor and {stated} in the metadata"
        );
    }
    for (what, given, used) in [
        ("VGPRs", Some(descriptor.vgprs(processor)), metadata.registers),
        ("SGPRs", descriptor.sgprs(processor), metadata.scalar_registers),
    ] {
        if let Some((given, used)) = given.zip(used) {
            ensure!(used <= given, "it uses {used} {what}, but its descriptor asks for {given}");
        }
    }
    let (lds, wave_size, name) = (descriptor.group_segment_fixed_size, descriptor.wave_size(), processor.name);
    ensure!(lds <= processor.max_lds(), "it uses {lds} bytes of LDS, but {name} has {}", processor.max_lds());
    ensure!(processor.supports_wave_size(wave_size), "{name} cannot run waves of {wave_size}");
    let needs_scratch = descriptor.private_segment_fixed_size > 0 || descriptor.uses_dynamic_stack();
    ensure!(descriptor.enables_private_segment() || !needs_scratch, "it uses scratch, which its descriptor leaves off");
    Ok(())
}

fn verify_arguments(metadata: &KernelReport) -> Result<(), String> {
    let mut end = 0;
    for argument in &metadata.arguments {
        let (kind, offset) = (&argument.kind, argument.offset);
        ensure!(offset >= end, "its {kind} argument at {offset} overlaps the one before");
        end = offset.saturating_add(argument.size);
        let size = metadata.argument_size;
        ensure!(end <= size, "its {kind} argument at {offset} lies past the {size} bytes that a launch passes");
    }
    Ok(())
}
