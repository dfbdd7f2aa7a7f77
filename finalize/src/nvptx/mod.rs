//! What the finalizer knows about NVIDIA's GPUs.

mod cycles;
mod names;
mod probe;
mod reflect;
mod tools;
mod version;

use std::borrow::Cow;
use std::collections::BTreeSet;

use offload_assemble::nvptx::{self as ptx, CubinOptions, LinkInput};
use offload_linker::{Error, ErrorKind, Linked, Object, ObjectSymbols, Result, Workspace};
use offload_llvm::{Function, Module, Output};
use offload_report::ImageReport;
use offload_targets::Target;
use offload_targets::nvptx::{PtxVersion, Sm};

pub(crate) use self::tools::Tools;
use self::tools::tool_error;
use crate::backend::{Backend, Parts};
use crate::fold::Folder;
use crate::pipeline::VendorPasses;
use crate::unit::{Compiled, Compiler, Failure};
use crate::{Finalizer, Format, Image, Job, codegen};

/// The functions that the driver supplies: the system calls of the PTX interoperability guide, and those that
/// CUDA's headers declare for the device and no library of the toolkit defines.
const DRIVER_FUNCTIONS: [&str; 11] = [
    "vprintf",
    "malloc",
    "free",
    "__assertfail",
    "__profile",
    "cudaGraphLaunch",
    "cudaGraphSetConditional",
    "cudaGraphKernelNodeSetEnabled",
    "cudaGraphKernelNodeSetGridDim",
    "cudaGraphKernelNodeSetParam",
    "cudaGraphKernelNodeUpdatesApply",
];

pub(crate) struct Nvptx;

fn sm(target: Target) -> Result<Sm> {
    if let Target::Nvptx(sm) = target { Ok(sm) } else { Err(ErrorKind::Internal.error("not an NVIDIA target")) }
}

impl Backend for Nvptx {
    fn legal_name<'n>(&self, name: &'n str) -> Cow<'n, str> {
        names::legal(name)
    }

    /// Debug sections in PTX refer to labels and file numbers of their own module.
    fn must_stay_whole(&self, linked: &Linked, job: &Job) -> bool {
        !job.options.strip_debug && linked.modules.iter().any(|source| source.summary.has_debug_info)
    }

    fn is_supplied(&self, _linked: &Linked, name: &str) -> bool {
        DRIVER_FUNCTIONS.contains(&name) || name.starts_with("__cuda_syscall")
    }

    fn bind_block_size(&self, module: &Module, kernel: Function, size: [u32; 3]) {
        let [x, y, z] = size;
        let is_limit = |it: offload_llvm::Attribute| it.as_string().is_some_and(|(key, _)| key == "nvvm.maxntid");
        kernel
            .attributes()
            .edit(|it| !is_limit(it), &[module.context().string_attribute("nvvm.reqntid", &format!("{x},{y},{z}"))]);
        let is_alone = module.definitions().filter(|function| function.is_kernel()).count() == 1;
        for (axis, side) in ["x", "y", "z"].into_iter().zip(size) {
            let reads = module
                .function(&format!("llvm.nvvm.read.ptx.sreg.ntid.{axis}"))
                .into_iter()
                .flat_map(Function::call_sites);
            reads
                .filter(|read| is_alone || read.function() == kernel)
                .for_each(|read| read.replace(read.ty().int(side.into())));
        }
    }

    fn specialize(&self, compiler: &Compiler, folder: &mut Folder) -> Result<(), Failure> {
        folder.warnings.extend(names::resolve_variable_aliases(folder.module));
        version::label_assembly(folder.module);
        reflect::answer_all(compiler, folder)
    }

    fn passes(&self) -> VendorPasses {
        VendorPasses { after_inlining: "nvvm-intr-range", last: "no-op-module" }
    }

    fn inspect(
        &self,
        compiler: &Compiler,
        module: &Module,
        workspace: &mut Workspace,
        unit: &mut Compiled,
    ) -> Result<(), Failure> {
        let is_internal = |it: &offload_llvm::Variable| !it.is_declaration() && it.is_hidden();
        unit.internal = module.variables().filter(is_internal).map(|variable| variable.name().into()).collect();
        cycles::refuse(module)?;
        unit.ptx_version = version::choose(compiler, module, workspace)?.0;
        Ok(())
    }

    fn emit(
        &self,
        compiler: &Compiler,
        module: &Module,
        workspace: &mut Workspace,
        unit: &mut Compiled,
    ) -> Result<(), Failure> {
        let machine = probe::machine(
            workspace,
            sm(compiler.job.target)?,
            PtxVersion(unit.ptx_version),
            compiler.linked.settings.level,
        );
        names::legalize_locals(module);
        let code = codegen::emit(module, machine, Output::Assembly, |_| None)?;
        unit.code = names::forget_call_numbers(&String::from_utf8_lossy(&code)).into();
        Ok(())
    }

    fn assemble(&self, finalizer: &Finalizer, parts: &Parts, image: &mut Image) -> Result<()> {
        let (sm, objects) = (sm(image.target)?, &parts.linked.objects);
        let version =
            PtxVersion(parts.units.iter().map(|unit| unit.ptx_version).max().unwrap_or(sm.min_ptx_version().0));
        let raise = |unit: &Compiled| {
            let (from, to) = (format!(".version {}", PtxVersion(unit.ptx_version)), format!(".version {version}"));
            String::from_utf8_lossy(&unit.code).replacen(&from, &to, 1)
        };
        let units: Vec<_> = parts.units.iter().map(raise).collect();
        let units: Vec<_> = units.iter().map(String::as_str).collect();
        let internal: BTreeSet<_> = parts.units.iter().flat_map(|unit| unit.internal.iter().cloned()).collect();
        if image.format == Format::Ptx {
            if let Some(object) = objects.first() {
                return Err(Error::input(
                    &object.name,
                    "this is compiled already, so the output must be a cubin or a fatbin",
                ));
            }
            image.data = ptx::merge_ptx(&units, &internal).map_err(tool_error)?.into_bytes();
            image.warnings.extend(finalizer.cuda().complaint_about(sm, version));
            return Ok(());
        }

        let (toolkit, options) = (finalizer.cuda().toolkit()?, CubinOptions { sm, level: parts.linked.settings.level });
        toolkit.check(sm, version).map_err(tool_error)?;
        let cubin = if objects.is_empty() {
            toolkit.cubin(&units, &internal, options)
        } else {
            let own = (!units.is_empty()).then(|| ptx::merge_ptx(&units, &internal)).transpose().map_err(tool_error)?;
            let own = own.iter().map(|text| LinkInput { name: "the linked bitcode", bytes: text.as_bytes() });
            toolkit.link(
                &own.chain(objects.iter().map(|it| LinkInput { name: &it.name, bytes: &it.bytes })).collect::<Vec<_>>(),
                options,
            )
        };
        let cubin = cubin.map_err(tool_error)?;
        image.warnings.extend(cubin.warnings.iter().map(ToString::to_string));
        image.data = cubin.bytes;
        Ok(())
    }

    fn kernels_and_variables(&self, object: &Object) -> Result<(Vec<String>, Vec<String>)> {
        let reports = offload_report::read(&object.bytes).map_err(|error| Error::input(&object.name, error))?;
        let kernels = reports.iter().flat_map(|report| &report.kernels).map(|it| it.name.clone()).collect();
        Ok((kernels, reports.into_iter().flat_map(|report| report.variables).map(|it| it.name).collect()))
    }

    fn read_back(&self, image: &Image, kernels: &[&str]) -> Result<ImageReport, offload_report::Error> {
        match image.format {
            Format::Cubin => offload_report::verify_cubin(&image.data, &image.target, kernels),
            _ => offload_report::verify_ptx(&image.data, &image.target, kernels),
        }
    }
}

pub(crate) fn read_object(object: &Object) -> Result<ObjectSymbols> {
    let symbols = offload_report::nvptx_symbols(&object.bytes).map_err(|error| Error::input(&object.name, error))?;
    let target = symbols.target.parse().map_err(|error| Error::input(&object.name, error))?;
    // If the bitcode's definition beats a weak one here, it must be exported, or else the object would use its own.
    let undefined = [symbols.undefined, symbols.weak.clone()].concat();
    Ok(ObjectSymbols {
        target: Some(target),
        strong: symbols.strong,
        weak: symbols.weak,
        undefined,
        ..ObjectSymbols::default()
    })
}
