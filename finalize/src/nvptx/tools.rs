//! Finds CUDA's tools, which only cubins and fatbins need.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use offload_assemble::nvptx::{self as ptx, CubinOptions, FatbinEntry, Toolkit};
use offload_linker::{Error, ErrorKind, Libraries, Result, file_fingerprint};
use offload_targets::nvptx::{PtxVersion, Sm};
use offload_targets::{Vendor, demangle};

use crate::backend::Parts;
use crate::{Finalizer, Image, budget};

/// Every ptxas since CUDA 11.8 takes this, so there is no need to start one to ask.
const ALWAYS_TAKEN: PtxVersion = PtxVersion(78);

pub(crate) struct Tools {
    /// Or else the places that were searched.
    folder: Result<PathBuf, Vec<String>>,
    toolkit: Mutex<Option<Arc<Toolkit>>>,
}

impl Tools {
    pub fn find(libraries: &Libraries) -> Self {
        let probe = |folder: &Path| folder.join("ptxas").is_file().then(|| folder.to_owned());
        let on_path = || std::env::split_paths(&std::env::var_os("PATH")?).find_map(|folder| probe(&folder));
        let folder = libraries.find(Vendor::Nvidia, &["bin", "../../bin"], probe).or_else(on_path);
        Self { folder: folder.ok_or_else(|| libraries.roots(Vendor::Nvidia)), toolkit: Mutex::default() }
    }

    pub fn fingerprint(&self) -> String {
        self.folder
            .iter()
            .flat_map(|folder| ["ptxas", "nvlink"].map(|tool| file_fingerprint(&folder.join(tool))))
            .collect()
    }

    /// A failure is not remembered, since its cause may pass.
    pub fn toolkit(&self) -> Result<Arc<Toolkit>> {
        let folder = self.folder.as_ref().map_err(|roots| {
            ErrorKind::Tool.error(format!(
                "ptxas was not found; give --cuda-path or set CUDA_PATH. Looked in PATH and in:\n    {}",
                roots.join("\n    ")
            ))
        })?;
        // Nothing under this lock may use rayon: a thread that waits for rayon runs other tasks, which come here too.
        let mut known = self.toolkit.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(toolkit) = &*known {
            return Ok(toolkit.clone());
        }
        let toolkit = Arc::new(Toolkit::open(folder).map_err(tool_error)?);
        *known = Some(toolkit.clone());
        Ok(toolkit)
    }

    /// A warning if the installed ptxas could not take this PTX. Writing PTX needs no ptxas, so nothing is an error.
    pub fn complaint_about(&self, sm: Sm, version: PtxVersion) -> Option<String> {
        if version <= ALWAYS_TAKEN || self.folder.is_err() {
            return None;
        }
        match self.toolkit() {
            Ok(toolkit) => toolkit.check(sm, version).err().map(|error| error.to_string()),
            Err(error) => Some(format!("it is not known whether ptxas takes PTX {version}: {error}")),
        }
    }
}

pub(super) fn cubin_options<'a>(sm: Sm, parts: &Parts<'a>) -> CubinOptions<'a> {
    let options = parts.job.options;
    CubinOptions {
        sm,
        level: parts.linked.settings.level,
        max_registers: budget::for_ptxas(options),
        arguments: &options.ptxas_options,
    }
}

pub(super) fn tool_error(mut error: ptx::Error) -> Error {
    if let ptx::Error::Tool { diagnostics, .. } = &mut error {
        let names = diagnostics.iter_mut().flat_map(|it| it.kernel.iter_mut().chain(&mut it.function));
        names.for_each(|name| *name = demangle(name));
    }
    let kind = match error {
        ptx::Error::Cycle { .. } => ErrorKind::Unsupported,
        ptx::Error::BadArgument { .. } => ErrorKind::Options,
        _ => ErrorKind::Tool,
    };
    kind.error(error)
}

impl Finalizer {
    /// What nvdisasm shows of the kernels with these symbols, or of all the code in a cubin.
    pub fn disassemble_cubin(&self, cubin: &[u8], kernels: Option<&[&str]>) -> Result<String> {
        self.cuda().toolkit()?.disassemble(cubin, kernels).map_err(tool_error)
    }

    /// Packs cubins and PTX into a fatbin.
    pub fn fatbin(&self, images: &[&Image]) -> Result<Vec<u8>> {
        let entries = images.iter().map(|image| Ok(FatbinEntry { sm: super::sm(image.target)?, bytes: &image.data }));
        self.cuda().toolkit()?.fatbin(&entries.collect::<Result<Vec<_>>>()?).map_err(tool_error)
    }
}
