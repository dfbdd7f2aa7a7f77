//! Builds objects with LLVM's tools, and loads code objects with a reader that shares no code with the linker.

use std::collections::BTreeSet;

use goblin::elf::{Elf, program_header};
use offload_assemble::amdgpu::{self, Error, LinkOptions, Object};
use rmpv::Value;

pub use crate::llvm::tool;

pub const BASE: u64 = 0x7000_0000_0000;

pub fn assemble_with(flags: &str, source: &str) -> Vec<u8> {
    tool(&format!("llvm-mc -triple=amdgcn-amd-amdhsa -filetype=obj {flags}"), &[source.as_bytes()])
}

pub fn assemble(source: &str) -> Vec<u8> {
    assemble_with("-mcpu=gfx942", source)
}

pub fn compile_with(flags: &str, ir: &str) -> Vec<u8> {
    tool(&format!("llc -mtriple=amdgcn-amd-amdhsa -mcpu=gfx942 -filetype=obj -o - {flags}"), &[ir.as_bytes()])
}

pub fn compile(ir: &str) -> Vec<u8> {
    compile_with("-function-sections -data-sections", ir)
}

pub fn try_link(objects: &[&[u8]], is_unit: bool, options: &LinkOptions) -> Result<Image, Error> {
    let named = objects.iter().zip(["a.o", "b.o", "c.o", "d.o"]);
    let objects: Vec<_> = named.map(|(bytes, name)| Object { name, bytes, is_unit }).collect();
    amdgpu::link(&objects, options).map(Image)
}

pub fn link(objects: &[&[u8]]) -> Image {
    try_link(objects, true, &LinkOptions::default()).unwrap()
}

pub fn link_error(objects: &[&[u8]]) -> String {
    try_link(objects, true, &LinkOptions::default()).err().expect("the link fails").to_string()
}

/// Our image and lld's, so that a test holds both to the same expectation.
pub fn link_both_ways(objects: &[&[u8]]) -> [Image; 2] {
    [link(objects), Image(tool("ld.lld -shared --no-undefined --gc-sections -o -", objects))]
}

pub struct Image(pub Vec<u8>);

impl Image {
    pub fn elf(&self) -> Elf<'_> {
        Elf::parse(&self.0).unwrap()
    }

    /// The memory that a loader makes at [`BASE`].
    pub fn memory(&self) -> Vec<u8> {
        let elf = self.elf();
        let mut memory = Vec::new();
        for segment in elf.program_headers.iter().filter(|segment| segment.p_type == program_header::PT_LOAD) {
            assert_eq!(segment.p_vaddr % segment.p_align, segment.p_offset % segment.p_align);
            assert!(memory.len() as u64 <= segment.p_vaddr);
            memory.resize(segment.p_vaddr as usize, 0);
            memory.extend(&self.0[segment.file_range()]);
            memory.resize(segment.vm_range().end, 0);
        }
        for relocation in &elf.dynrelas {
            let symbol = elf.dynsyms.get(relocation.r_sym).unwrap();
            let is_missing = relocation.r_sym != 0 && symbol.st_shndx == 0;
            let target = if is_missing { 0 } else { BASE + symbol.st_value };
            let value = target.wrapping_add_signed(relocation.r_addend.unwrap());
            memory[relocation.r_offset as usize..][..8].copy_from_slice(&value.to_le_bytes());
        }
        memory
    }

    pub fn bytes(&self, address: u64, count: usize) -> Vec<u8> {
        self.memory()[(address - BASE) as usize..][..count].to_vec()
    }

    pub fn word(&self, address: u64) -> u64 {
        u64::from_le_bytes(self.bytes(address, 8).try_into().unwrap())
    }

    /// The `index`th word of a variable.
    pub fn element(&self, name: &str, index: u64) -> u64 {
        self.word(self.address(name) + 8 * index)
    }

    pub fn addresses(&self, name: &str) -> Vec<u64> {
        let elf = self.elf();
        let named = elf.syms.iter().filter(|symbol| &elf.strtab[symbol.st_name] == name);
        named.map(|symbol| BASE + symbol.st_value).collect()
    }

    pub fn address(&self, name: &str) -> u64 {
        let addresses = self.addresses(name);
        assert_eq!(addresses.len(), 1, "{name}");
        addresses[0]
    }

    /// Each dynamic symbol's name, binding and type, visibility and size.
    pub fn exports(&self) -> BTreeSet<(String, u8, u8, u64)> {
        let elf = self.elf();
        let defined = elf.dynsyms.iter().filter(|symbol| symbol.st_shndx != 0);
        defined.map(|s| (elf.dynstrtab[s.st_name].to_owned(), s.st_info, s.st_other, s.st_size)).collect()
    }

    pub fn section(&self, name: &str) -> Option<&[u8]> {
        let elf = self.elf();
        let header = elf.section_headers.iter().find(|header| &elf.shdr_strtab[header.sh_name] == name)?;
        Some(&self.0[header.file_range()?])
    }

    pub fn metadata(&self) -> Value {
        let notes: Vec<_> = self.elf().iter_note_headers(&self.0).unwrap().map(Result::unwrap).collect();
        assert_eq!(notes.len(), 1);
        rmpv::decode::read_value(&mut { notes[0].desc }).unwrap()
    }

    pub fn kernels(&self) -> Vec<Value> {
        self.metadata()["amdhsa.kernels"].as_array().unwrap().clone()
    }
}
