//! The target in an ELF header, and the rules for uniting several.

use object::LittleEndian as LE;
use object::elf;
use offload_targets::amdgpu::TargetId;

use super::Error;
use super::input::Input;

pub const ELFOSABI_AMDGPU_HSA: elf::OsAbi = elf::OsAbi(64);
const EF_AMDGPU_GENERIC_VERSION: u32 = 0xff00_0000;

#[derive(Clone, Copy)]
pub struct Target {
    pub id: TargetId,
    pub abi_version: u8,
    /// In place, as in `e_flags`.
    generic_version: u32,
}

impl Target {
    pub fn read(header: &elf::FileHeader64<LE>) -> Result<Self, String> {
        let (flags, abi_version) = (header.e_flags.get(LE).0, header.e_ident.abi_version);
        if header.e_machine.get(LE) != elf::EM_AMDGPU {
            Err("it is for another machine".into())
        } else if header.e_type.get(LE) != elf::ET_REL {
            Err("it is not relocatable; a finished code object cannot be linked again".into())
        } else if header.e_ident.os_abi != ELFOSABI_AMDGPU_HSA {
            Err("it is not for amdhsa".into())
        } else if !(4..=6).contains(&code_object_version(abi_version)) {
            Err(format!("its code object version is {}, not 4, 5 or 6", code_object_version(abi_version)))
        } else {
            let id = TargetId::from_elf_flags(flags).map_err(|error| error.to_string())?;
            Ok(Self { id, abi_version, generic_version: flags & EF_AMDGPU_GENERIC_VERSION })
        }
    }

    pub fn elf_flags(self) -> u32 {
        self.id.elf_flags() & !EF_AMDGPU_GENERIC_VERSION | self.generic_version
    }

    /// Whether a descriptor can ask for a stack of the runtime's size.
    pub fn has_dynamic_stack(self) -> bool {
        code_object_version(self.abi_version) >= 5
    }

    fn describe(self) -> String {
        match self.generic_version >> 24 {
            0 => self.id.to_string(),
            version => format!("{} version {version}", self.id),
        }
    }
}

fn code_object_version(abi_version: u8) -> u32 {
    u32::from(abi_version) + 2
}

/// The one target that suits every input: a feature left as "any" gives way to one that is on or off.
pub fn unite(inputs: &[Input]) -> Result<Target, Error> {
    let first = inputs.first().ok_or(Error::NoObjects)?;
    let mut united = first.target;
    for input in inputs {
        if input.target.abi_version != united.abi_version {
            return Err(Error::VersionMismatch {
                first: first.object.name.to_owned(),
                first_version: code_object_version(united.abi_version),
                second: input.object.name.to_owned(),
                second_version: code_object_version(input.target.abi_version),
            });
        }
        if (input.target.id.processor, input.target.generic_version) != (united.id.processor, united.generic_version) {
            return Err(mismatch(first, input));
        }
    }
    united.id.xnack = unite_feature(inputs, |id| id.xnack)?;
    united.id.sramecc = unite_feature(inputs, |id| id.sramecc)?;
    Ok(united)
}

fn unite_feature(inputs: &[Input], feature: impl Fn(TargetId) -> Option<bool>) -> Result<Option<bool>, Error> {
    let mut settled = inputs.iter().filter(|input| feature(input.target.id).is_some());
    let Some(first) = settled.next() else { return Ok(None) };
    let setting = feature(first.target.id);
    settled.find(|input| feature(input.target.id) != setting).map_or(Ok(setting), |other| Err(mismatch(first, other)))
}

fn mismatch(first: &Input, second: &Input) -> Error {
    Error::TargetMismatch {
        first: first.object.name.to_owned(),
        first_target: first.target.describe(),
        second: second.object.name.to_owned(),
        second_target: second.target.describe(),
    }
}
