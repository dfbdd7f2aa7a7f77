//! Finds CUDA's tools, which only cubins and fatbins need.

use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use offload_assemble::nvptx::{self as ptx, FatbinEntry, Toolkit};
use offload_linker::{Error, ErrorKind, Libraries, Result, file_fingerprint};
use offload_targets::nvptx::{PtxVersion, Sm};
use offload_targets::{Vendor, demangle};

use crate::{Finalizer, Image};

/// Every ptxas since CUDA 11.8 takes this, so there is no need to start one to ask.
const ALWAYS_TAKEN: PtxVersion = PtxVersion(78);

pub(crate) struct Tools {
    /// Or else the places that were searched.
    folder: Result<PathBuf, Vec<String>>,
    toolkit: OnceLock<Result<Toolkit>>,
}

impl Tools {
    pub fn find(libraries: &Libraries) -> Self {
        let probe = |folder: &Path| folder.join("ptxas").is_file().then(|| folder.to_owned());
        let on_path = || std::env::split_paths(&std::env::var_os("PATH")?).find_map(|folder| probe(&folder));
        let folder = libraries.find(Vendor::Nvidia, &["bin", "../../bin"], probe).or_else(on_path);
        Self { folder: folder.ok_or_else(|| libraries.roots(Vendor::Nvidia)), toolkit: OnceLock::new() }
    }

    pub fn fingerprint(&self) -> String {
        self.folder
            .iter()
            .flat_map(|folder| ["ptxas", "nvlink"].map(|tool| file_fingerprint(&folder.join(tool))))
            .collect()
    }

    pub fn toolkit(&self) -> Result<&Toolkit> {
        let open = || match &self.folder {
            Ok(folder) => Toolkit::open(folder).map_err(tool_error),
            Err(roots) => Err(ErrorKind::Tool.error(format!(
                "ptxas was not found; give --cuda-path or set CUDA_PATH. Looked in PATH and in:\n    {}",
                roots.join("\n    ")
            ))),
        };
        self.toolkit.get_or_init(open).as_ref().map_err(Clone::clone)
    }

    /// A warning if the installed ptxas could not take this PTX.
    pub fn complaint_about(&self, sm: Sm, version: PtxVersion) -> Option<String> {
        (version > ALWAYS_TAKEN)
            .then(|| self.toolkit().ok()?.check(sm, version).err().map(|error| error.to_string()))?
    }
}

pub(super) fn tool_error(mut error: ptx::Error) -> Error {
    if let ptx::Error::Tool { diagnostics, .. } = &mut error {
        let names = diagnostics.iter_mut().flat_map(|it| it.kernel.iter_mut().chain(&mut it.function));
        names.for_each(|name| *name = demangle(name));
    }
    let is_about_code = matches!(error, ptx::Error::Cycle { .. });
    (if is_about_code { ErrorKind::Unsupported } else { ErrorKind::Tool }).error(error)
}

impl Finalizer {
    /// Packs cubins and PTX into a fatbin.
    pub fn fatbin(&self, images: &[&Image]) -> Result<Vec<u8>> {
        let entries = images.iter().map(|image| Ok(FatbinEntry { sm: super::sm(image.target)?, bytes: &image.data }));
        self.cuda().toolkit()?.fatbin(&entries.collect::<Result<Vec<_>>>()?).map_err(tool_error)
    }
}
