//! The one interface through which the finalizer knows a vendor.

use std::borrow::Cow;

use offload_containers::Kind;
use offload_linker::{Error, ErrorKind, Linked, Object, ObjectSymbols, Result, Workspace};
use offload_llvm::Module;
use offload_report::ImageReport;
use offload_targets::Target;

use crate::fold::Folder;
use crate::select::Selection;
use crate::unit::{Compiled, Compiler, Failure};
use crate::{Finalizer, Image, Job, amdgpu, nvptx};

/// All that an image is made of.
pub(crate) struct Parts<'a> {
    pub linked: &'a Linked,
    pub selection: &'a Selection,
    pub units: &'a [Compiled],
    pub job: &'a Job<'a>,
}

pub(crate) trait Backend: Sync {
    /// A name as the image can have it.
    fn legal_name<'n>(&self, name: &'n str) -> Cow<'n, str> {
        name.into()
    }

    /// Whether the units' code could not be joined, so that there must be only one.
    fn must_stay_whole(&self, _linked: &Linked, _job: &Job) -> bool {
        false
    }

    /// Whether all callers of an undefined function must be compiled together.
    fn numbers_calls_to(&self, _name: &str) -> bool {
        false
    }

    /// Whether `inspect` and `emit` can give kernels what functions in other units need.
    fn covers_detached_callees(&self) -> bool {
        false
    }

    /// The newest version of code that the tools after `emit` take, where that decides what it writes.
    fn tool_limit(&self, _compiler: &Compiler) -> Result<Option<u32>> {
        Ok(None)
    }

    /// Whether the loader, or a later step, supplies a symbol.
    fn is_supplied(&self, linked: &Linked, name: &str) -> bool;

    /// Builds a block size into a kernel, which is the only one of its module.
    fn bind_block_size(&self, module: &Module, kernel: offload_llvm::Function, size: [u32; 3]);

    /// Answers the code's questions about the target.
    fn specialize(&self, compiler: &Compiler, folder: &mut Folder) -> Result<(), Failure>;

    /// The vendor's own passes, at the places where LLVM's pipelines have them.
    fn passes(&self) -> crate::pipeline::VendorPasses;

    /// Checks an optimised module against the target, and learns what the image must say of it.
    fn inspect(
        &self,
        compiler: &Compiler,
        module: &Module,
        workspace: &mut Workspace,
        unit: &mut Compiled,
    ) -> Result<(), Failure>;

    /// Generates code for an inspected module.
    fn emit(
        &self,
        compiler: &Compiler,
        module: &Module,
        workspace: &mut Workspace,
        unit: &mut Compiled,
    ) -> Result<(), Failure>;

    /// Joins the units, and any compiled objects, into the image's data.
    fn assemble(&self, finalizer: &Finalizer, parts: &Parts, image: &mut Image) -> Result<()>;

    /// The names of those that a compiled object defines.
    fn kernels_and_variables(&self, object: &Object) -> Result<(Vec<String>, Vec<String>)>;

    /// Reads an image back, and checks that it holds exactly these kernels.
    fn read_back(&self, image: &Image, kernels: &[&str]) -> Result<ImageReport, offload_report::Error>;

    fn verify(&self, parts: &Parts, image: &Image) -> Result<ImageReport> {
        let mut kernels: Vec<String> = parts.selection.kernels.iter().map(|kernel| kernel.name.to_string()).collect();
        kernels.extend(parts.linked.object_kernels.iter().cloned());
        // Hand-written assembly may define kernels that no symbol table of ours knows.
        if parts.linked.assembly.defines {
            kernels.extend(
                offload_report::read(&image.data).into_iter().flatten().flat_map(|it| it.kernels).map(|it| it.name),
            );
        }
        kernels.sort_unstable();
        kernels.dedup();
        self.read_back(image, &kernels.iter().map(String::as_str).collect::<Vec<_>>()).map_err(|error| {
            // Inline assembly, or a version that was asked for, can make PTX invalid through no fault of ours.
            let is_invalid_ptx = matches!(error, offload_report::Error::InvalidPtx { .. });
            let kind = if is_invalid_ptx { ErrorKind::Unsupported } else { ErrorKind::Internal };
            kind.error(format!("the image failed its check and was not written: {error}"))
        })
    }
}

pub(crate) fn of(target: Target) -> &'static dyn Backend {
    match target {
        Target::Amdgpu(_) => &amdgpu::Amdgpu,
        Target::Nvptx(_) => &nvptx::Nvptx,
    }
}

pub(crate) fn read_object(object: &Object) -> Result<ObjectSymbols> {
    let (symbols, backend): (_, &dyn Backend) = match object.kind {
        Kind::AmdgpuObject => (amdgpu::read_object(object)?, &amdgpu::Amdgpu),
        Kind::Ptx | Kind::Cubin => (nvptx::read_object(object)?, &nvptx::Nvptx),
        _ => {
            return Err(Error::input(
                &object.name,
                "this is a finished code object; compile with -fgpu-rdc to link it",
            ));
        }
    };
    let (kernels, variables) = backend.kernels_and_variables(object)?;
    Ok(ObjectSymbols { kernels, variables, ..symbols })
}
