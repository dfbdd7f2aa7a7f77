//! The result of finalizing.

use offload_linker::{ErrorKind, Extraction, Result};
use offload_report::{ImageReport, KernelReport};
use offload_targets::{Target, Vendor};
use serde::{Deserialize, Serialize};

use crate::backend::Parts;
use crate::{CallLeft, Remark};

/// The forms that one target's code can take.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Format {
    /// An HSA code object, for AMD.
    CodeObject,
    /// PTX text, for NVIDIA.
    Ptx,
    /// Machine code from ptxas, for NVIDIA.
    Cubin,
    /// The linked and optimised IR, as bitcode.
    #[serde(rename = "bc")]
    Bitcode,
    /// The same as text.
    #[serde(rename = "ll")]
    Ir,
    /// Assembly text.
    #[serde(rename = "asm")]
    Assembly,
}

impl Format {
    /// A code object or PTX.
    pub fn usual_for(target: Target) -> Self {
        if target.vendor() == Vendor::Amd { Self::CodeObject } else { Self::Ptx }
    }

    /// Whether a driver can load it.
    pub fn is_loadable(self) -> bool {
        matches!(self, Self::CodeObject | Self::Ptx | Self::Cubin)
    }

    pub(crate) fn checked_for(self, target: Target) -> Result<Self> {
        let what = match (self, target.vendor()) {
            (Self::CodeObject, Vendor::Nvidia) => "a code object is for AMD GPUs",
            (Self::Ptx | Self::Cubin, Vendor::Amd) => "PTX and cubins are for NVIDIA GPUs",
            _ => return Ok(self),
        };
        Err(ErrorKind::Options.error(format!("{what}, but the target is {target}")))
    }
}

/// Code for one target, and what is known about it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Image {
    /// The target, with any `xnack` or `sramecc` that the inputs were built for.
    pub target: Target,
    /// What `data` is.
    pub format: Format,
    /// The file.
    #[serde(with = "serde_bytes")]
    pub data: Vec<u8>,
    /// What was read back from a loadable image.
    pub report: Option<ImageReport>,
    /// What the user should know, though it stopped nothing.
    pub warnings: Vec<String>,
    /// The calls that were not inlined.
    pub calls_left: Vec<CallLeft>,
    /// Why each archive member was linked.
    pub extractions: Vec<Extraction>,
    /// The mutable variables that it holds.
    pub state: Vec<String>,
    /// Whether its kernels may pass each other addresses in it, so that they must run from one loaded copy.
    pub shares_addresses: bool,
    /// The remarks that the options select, unit by unit, each unit's in the order of its passes.
    pub remarks: Vec<Remark>,
    /// The optimisation record that the options select, as YAML in the same order.
    pub optimization_record: String,
    /// The debug info that the options keep apart. A debugger needs these files to be written.
    pub dwo_files: Vec<DwoFile>,
}

/// The split debug info of one unit.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct DwoFile {
    /// Where the image says that it is.
    pub path: String,
    /// The file.
    #[serde(with = "serde_bytes")]
    pub data: Vec<u8>,
}

impl Image {
    /// All but its data and its report.
    pub(crate) fn of_parts(parts: &Parts) -> Self {
        fn unique<T: Ord + Clone>(items: impl Iterator<Item = T>) -> Vec<T> {
            std::collections::BTreeSet::from_iter(items).into_iter().collect()
        }
        let mut warnings: Vec<_> = parts.units.iter().flat_map(|unit| unit.warnings.iter().cloned()).collect();
        for source in &parts.linked.modules {
            warnings.extend(source.summary.warnings.iter().map(|warning| format!("{}: {warning}", source.name)));
        }
        Self {
            target: parts.linked.settings.target,
            format: parts.job.format,
            data: Vec::new(),
            report: None,
            warnings: unique(warnings.into_iter()),
            calls_left: unique(parts.units.iter().flat_map(|unit| unit.calls_left.iter().cloned())),
            extractions: parts.linked.extractions.clone(),
            state: parts.selection.state(),
            shares_addresses: parts.selection.shares_addresses,
            remarks: parts.units.iter().flat_map(|unit| unit.remarks.iter().cloned()).collect(),
            optimization_record: parts.units.iter().map(|unit| unit.optimization_record.as_str()).collect(),
            dwo_files: parts.units.iter().filter_map(|unit| unit.dwo_file.clone()).collect(),
        }
    }

    /// Its kernels; none unless it is loadable.
    pub fn kernels(&self) -> &[KernelReport] {
        self.report.as_ref().map_or(&[], |report| &report.kernels)
    }
}
