//! The last step of a link: the image is read back and held against what it should contain.

use offload_targets::Target;
use rustc_hash::FxHashSet;

use crate::amdgpu::{self, CodeObject};
use crate::{Error, Format, ImageReport, nvptx};

/// The kernels that LLVM adds to run constructors and destructors.
const GENERATED_KERNELS: [&str; 4] =
    ["amdgcn.device.init", "amdgcn.device.fini", "nvptx$device$init", "nvptx$device$fini"];

/// Reads a linked code object, and checks that it is for `target` and that a loader can run exactly these kernels.
///
/// Each kernel must be found through the hash tables, have code in an executable segment, and have a descriptor that
/// agrees with its entry in the one metadata note.
pub fn verify_code_object(bytes: &[u8], target: &Target, expected_kernels: &[&str]) -> Result<ImageReport, Error> {
    let object = CodeObject::parse(bytes, Format::CodeObject)?;
    let report = verify_contents(object.report(), target, expected_kernels)?;
    amdgpu::verify(&object)?;
    Ok(report)
}

/// Reads PTX, and checks that it is for `target` and defines exactly these kernels.
///
/// Each name must be declared before its use and defined once, and the version and the sm must have the features used.
pub fn verify_ptx(bytes: &[u8], target: &Target, expected_kernels: &[&str]) -> Result<ImageReport, Error> {
    let report = verify_contents(nvptx::read_ptx(bytes)?, target, expected_kernels)?;
    if let (Target::Nvptx(sm), Some(version)) = (target, &report.version) {
        nvptx::validate(bytes, version.parse().map_err(|error| Format::Ptx.malformed(error))?, *sm)?;
    }
    Ok(report)
}

/// Reads a cubin, and checks that it is for `target` and defines exactly these kernels.
pub fn verify_cubin(bytes: &[u8], target: &Target, expected_kernels: &[&str]) -> Result<ImageReport, Error> {
    let sm = if let Target::Nvptx(sm) = target { Some(*sm) } else { None };
    verify_contents(nvptx::read_cubin(bytes, sm)?, target, expected_kernels)
}

fn verify_contents(report: ImageReport, target: &Target, expected_kernels: &[&str]) -> Result<ImageReport, Error> {
    if report.known_target() != Some(*target) {
        return Err(Error::WrongTarget { expected: target.to_string(), found: report.target });
    }
    let mut found = FxHashSet::default();
    if let Some(twice) = report.kernels.iter().find(|kernel| !found.insert(kernel.name.as_str())) {
        return Err(Error::BrokenKernel { kernel: twice.name.clone(), problem: "it is there twice".to_owned() });
    }
    if let Some(&missing) = expected_kernels.iter().find(|name| !found.contains(*name)) {
        return Err(Error::MissingKernel(missing.to_owned()));
    }
    let allowed: FxHashSet<_> = expected_kernels.iter().copied().chain(GENERATED_KERNELS).collect();
    match report.kernels.iter().find(|kernel| !allowed.contains(kernel.name.as_str())) {
        Some(extra) => Err(Error::UnexpectedKernel(extra.name.clone())),
        None => Ok(report),
    }
}
