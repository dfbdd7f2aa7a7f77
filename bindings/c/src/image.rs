//! Images. Whatever needs converting for C is converted when it is first asked for.

use std::ffi::{CString, c_char, c_void};
use std::ptr::null;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use offload::{Format, Image, Observer, Program, Request, Result};

use crate::arguments::c_string;

/// Code for one target, and what is known about it.
pub struct OffloadImage {
    image: Arc<Image>,
    units_compiled: usize,
    text: OnceLock<CString>,
    kernels: OnceLock<Vec<CString>>,
    warnings: OnceLock<Vec<CString>>,
    report: OnceLock<CString>,
}

#[derive(Default)]
struct UnitsCompiled(AtomicUsize);

impl Observer for UnitsCompiled {
    fn unit_done(&self, _kernels: &[&str], took: Option<Duration>) {
        self.0.fetch_add(took.is_some().into(), Ordering::Relaxed);
    }
}

impl OffloadImage {
    pub(crate) fn new(program: &Program, request: Request) -> Result<Self> {
        let count = UnitsCompiled::default();
        let image = program.finalize_with(&Request { observer: &count, ..request })?;
        let (text, kernels, warnings, report) = Default::default();
        Ok(Self { image, units_compiled: count.0.into_inner(), text, kernels, warnings, report })
    }
}

/// The bytes of the image. They do not end in a zero byte: for PTX, see `offload_image_text`.
#[unsafe(no_mangle)]
pub extern "C" fn offload_image_data(image: Option<&OffloadImage>) -> *const c_void {
    image.map_or(null(), |it| it.image.data.as_ptr().cast())
}

/// Their number.
#[unsafe(no_mangle)]
pub extern "C" fn offload_image_size(image: Option<&OffloadImage>) -> usize {
    image.map_or(0, |it| it.image.data.len())
}

/// The image as a string, which is how the CUDA driver takes PTX; NULL if its format is not text.
#[unsafe(no_mangle)]
pub extern "C" fn offload_image_text(image: Option<&OffloadImage>) -> *const c_char {
    let image = image.filter(|it| matches!(it.image.format, Format::Ptx | Format::Ir | Format::Assembly));
    image.map_or(null(), |it| it.text.get_or_init(|| c_string(&String::from_utf8_lossy(&it.image.data))).as_ptr())
}

/// The name of the kernel at `index`, or NULL past the last.
#[unsafe(no_mangle)]
pub extern "C" fn offload_image_kernel(image: Option<&OffloadImage>, index: usize) -> *const c_char {
    let names =
        image.map(|it| it.kernels.get_or_init(|| it.image.kernels().iter().map(|it| c_string(&it.name)).collect()));
    names.and_then(|names| names.get(index)).map_or(null(), |name| name.as_ptr())
}

/// The warning at `index`, or NULL past the last.
#[unsafe(no_mangle)]
pub extern "C" fn offload_image_warning(image: Option<&OffloadImage>, index: usize) -> *const c_char {
    let warnings =
        image.map(|it| it.warnings.get_or_init(|| it.image.warnings.iter().map(|it| c_string(it)).collect()));
    warnings.and_then(|warnings| warnings.get(index)).map_or(null(), |warning| warning.as_ptr())
}

/// Kernels, arguments, resources, variables and imports, as a JSON object; "null" if no driver could load the format.
#[unsafe(no_mangle)]
pub extern "C" fn offload_image_report(image: Option<&OffloadImage>) -> *const c_char {
    let json = |image: &Image| c_string(&serde_json::to_string(&image.report).unwrap_or_default());
    image.map_or(null(), |it| it.report.get_or_init(|| json(&it.image)).as_ptr())
}

/// How many units LLVM compiled for this request: 0 if all was cached or warm.
#[unsafe(no_mangle)]
pub extern "C" fn offload_image_units_compiled(image: Option<&OffloadImage>) -> usize {
    image.map_or(0, |it| it.units_compiled)
}

/// Frees an image.
#[unsafe(no_mangle)]
pub extern "C" fn offload_image_free(image: Option<Box<OffloadImage>>) {
    drop(image);
}
