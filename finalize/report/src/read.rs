//! Finds the images in a file, through whatever containers hold them.

use std::borrow::Cow;

use offload_containers::{Kind, MAX_DECOMPRESSED_SIZE, archive_members, device_entries, identify};

use crate::amdgpu::CodeObject;
use crate::{Error, Format, FoundImage, ImageReport, nvptx};

/// The most containers around an image. An archive of host objects with fatbins in offload binaries has three.
pub const MAX_NESTING: u32 = 8;

/// A report for each code object, AMDGPU object, cubin and PTX file in `bytes`.
///
/// They may lie in bundles, offload binaries, fatbins, host ELF files and archives. Entries that are still bitcode or
/// SPIR-V are passed over. It is an error if no image is found.
pub fn read(bytes: &[u8]) -> Result<Vec<ImageReport>, Error> {
    let mut reports = Vec::new();
    find(bytes, &mut |report, _| reports.push(report))?;
    Ok(reports)
}

/// As [`read`], with a copy of each image.
pub fn extract(bytes: &[u8]) -> Result<Vec<FoundImage>, Error> {
    let mut images = Vec::new();
    find(bytes, &mut |report, image| images.push(FoundImage { report, bytes: image.to_vec() }))?;
    Ok(images)
}

fn find(bytes: &[u8], take: &mut dyn FnMut(ImageReport, &[u8])) -> Result<(), Error> {
    let mut search = Search { take, found: 0, unfinished: Vec::new(), decompressed: 0 };
    search.visit(bytes, None, 0)?;
    if search.found == 0 {
        search.unfinished.sort();
        search.unfinished.dedup();
        return Err(Error::NoImage { kind: identify(bytes), entries: search.unfinished });
    }
    Ok(())
}

struct Search<'a> {
    take: &'a mut dyn FnMut(ImageReport, &[u8]),
    found: usize,
    unfinished: Vec<String>,
    decompressed: u64,
}

impl Search<'_> {
    fn add(&mut self, bytes: &[u8], report: ImageReport) {
        self.found += 1;
        (self.take)(report, bytes);
    }

    /// `arch` is what the enclosing container says that `bytes` are for.
    fn visit(&mut self, bytes: &[u8], arch: Option<&str>, depth: u32) -> Result<(), Error> {
        let too_large = |what, limit| Err(offload_containers::Error::TooLarge { what, limit }.into());
        if depth > MAX_NESTING {
            return too_large("nested containers", MAX_NESTING.into());
        }
        match identify(bytes) {
            Kind::CodeObject => self.add(bytes, CodeObject::parse(bytes, Format::CodeObject)?.report()),
            Kind::AmdgpuObject => self.add(bytes, CodeObject::parse(bytes, Format::AmdgpuObject)?.report()),
            Kind::Cubin => self.add(bytes, nvptx::read_cubin(bytes, arch.and_then(|arch| arch.parse().ok()))?),
            Kind::Ptx => self.add(bytes, nvptx::read_ptx(bytes)?),
            Kind::Archive => {
                for member in archive_members(bytes)? {
                    let data = member.data.ok_or(Error::ThinArchive)?;
                    self.visit(data, None, depth + 1).map_err(|cause| within(member.name, cause))?;
                }
            }
            Kind::Bundle | Kind::OffloadBinary | Kind::Fatbin | Kind::HostObject => {
                for entry in device_entries(bytes)? {
                    if let Cow::Owned(data) = &entry.data {
                        self.decompressed += data.len() as u64;
                    }
                    if self.decompressed > MAX_DECOMPRESSED_SIZE {
                        return too_large("decompressed bytes", MAX_DECOMPRESSED_SIZE);
                    }
                    let before = self.found;
                    self.visit(&entry.data, entry.arch.as_deref(), depth + 1)
                        .map_err(|cause| within(entry.id.clone(), cause))?;
                    if self.found == before {
                        self.unfinished.push(format!("{} for {}", identify(&entry.data), entry.id));
                    }
                }
            }
            Kind::Bitcode | Kind::Spirv | Kind::Text | Kind::Unknown => {}
        }
        Ok(())
    }
}

fn within(name: String, cause: Error) -> Error {
    Error::Within { name, cause: Box::new(cause) }
}
