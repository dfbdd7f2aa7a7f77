//! The `amdgpu` triples, whose sub-architecture names a processor or a family.

use offload_targets::amdgpu::TargetId;

pub(crate) const ARCHITECTURE: &str = "amdgpu";

/// The processor in a triple's first part: gfx942 for `amdgpu9.42`, and gfx9-4-generic for `amdgpu9.4`.
pub(crate) fn processor(architecture: &str) -> Result<Option<String>, String> {
    let version = architecture.strip_prefix(ARCHITECTURE).unwrap_or(architecture);
    let name = match version.split_once('.') {
        None if version.is_empty() => return Ok(None),
        None => format!("gfx{version}-generic"),
        Some((major, minor)) if minor.len() == 1 => format!("gfx{major}-{minor}-generic"),
        Some((major, minor)) => format!("gfx{major}{minor}"),
    };
    match name.parse::<TargetId>() {
        Ok(_) => Ok(Some(name)),
        Err(_) => {
            Err(format!("it is for {architecture}, which is none of the processors that `offload targets` lists"))
        }
    }
}
