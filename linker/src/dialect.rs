//! Whose GPUs a module is for, and what else its triple and its data layout say.

use offload_llvm::{Module, convention};
use offload_targets::Vendor;

use crate::{amdgpu, nvptx};

pub(crate) struct Dialect {
    pub vendor: Vendor,
    /// Whether it has amdgcnspirv's address spaces and conventions.
    pub needs_lift: bool,
    /// The processor that its triple names.
    pub processor: Option<String>,
    /// NVIDIA: whether its layout has short pointers, if it has a layout.
    pub short_pointers: Option<bool>,
}

impl Dialect {
    pub fn of(module: &Module) -> Result<Self, String> {
        let triple = module.triple();
        let amd = Self { vendor: Vendor::Amd, needs_lift: false, processor: None, short_pointers: None };
        match triple.split('-').collect::<Vec<_>>()[..] {
            ["amdgcn", _, "amdhsa" | "unknown" | "", ..] | ["amdgcn"] => Ok(amd),
            [arch, _, "amdhsa" | "unknown" | "", ..] | [arch] if arch.starts_with(amdgpu::triple::ARCHITECTURE) => {
                Ok(Self { processor: amdgpu::triple::processor(arch)?, ..amd })
            }
            ["spirv64", "amd", ..] => Ok(Self { needs_lift: true, ..amd }),
            ["nvptx64", ..] => {
                Ok(Self { vendor: Vendor::Nvidia, short_pointers: nvptx::layout::has_short_pointers(module)?, ..amd })
            }
            [""] => Err("it names no target triple".into()),
            _ => Err(format!("it is for {triple}, not for amdgcn-amd-amdhsa, spirv64-amd-amdhsa or nvptx64")),
        }
    }
}

/// The vendor that a module without a triple betrays by its kernels, its intrinsics or its layout.
pub(crate) fn evident_vendor(module: &Module) -> Option<Vendor> {
    for function in module.functions() {
        let name = function.name();
        if function.convention() == convention::PTX_KERNEL || name.starts_with("llvm.nvvm.") {
            return Some(Vendor::Nvidia);
        }
        if function.convention() == convention::AMDGPU_KERNEL || name.starts_with("llvm.amdgcn.") {
            return Some(Vendor::Amd);
        }
    }
    let layout = module.data_layout();
    if layout.ends_with("-n16:32:64") {
        return Some(Vendor::Nvidia);
    }
    layout.contains("-A5").then_some(Vendor::Amd)
}

/// Gives a vendor's triple to a module that has none, unless its layout is that of some other machine.
pub(crate) fn supply_triple(module: &Module, vendor: Vendor) -> Result<(), String> {
    let layout = module.data_layout();
    let is_foreign = layout.split('-').any(|part| part == "E" || part.starts_with("p:32") || part.starts_with("p0:32"));
    if is_foreign {
        return Err(format!("it names no target triple, and its data layout is not a GPU's: {layout}"));
    }
    module.set_triple(match vendor {
        Vendor::Amd => offload_targets::amdgpu::TRIPLE,
        Vendor::Nvidia => offload_targets::nvptx::TRIPLE,
    });
    Ok(())
}
