//! Images that LLVM, lld and ptxas wrote, whole and damaged.

mod amdgpu;
mod check;
mod nvptx;
mod rendering;
#[path = "../../../../linker/containers/tests/tools/mod.rs"]
mod tools;
mod validity;

use offload_report::{Detail, ImageReport, KernelReport, Policy, check, diff, read, table};
use offload_targets::Target;
use tools::Folder;

fn target(text: &str) -> Target {
    text.parse().unwrap()
}

/// A folder with `k.o` and `k.hsaco`.
fn amdgpu_folder(llc_options: &str) -> Folder {
    let folder = Folder::with(&[("k.ll", include_str!("../inputs/amdgpu.ll"))]);
    folder.run(&format!("llc {llc_options} -filetype=obj k.ll -o k.o; ld.lld -shared k.o -o k.hsaco"));
    folder
}

/// A folder with `k.ptx`.
fn nvptx_folder(sm: &str) -> Folder {
    let folder = Folder::with(&[("k.ll", include_str!("../inputs/nvptx.ll"))]);
    folder.run(&format!("llc -mcpu={sm} -mattr=+ptx88 k.ll -o k.ptx"));
    folder
}

fn only_image(bytes: &[u8]) -> ImageReport {
    let [image] = read(bytes).unwrap().try_into().unwrap();
    image
}

fn kernel<'a>(image: &'a ImageReport, name: &str) -> &'a KernelReport {
    image.kernels.iter().find(|kernel| kernel.name == name).unwrap()
}

fn layout(kernel: &KernelReport) -> Vec<(u64, u64)> {
    kernel.arguments.iter().map(|argument| (argument.offset, argument.size)).collect()
}

/// The number that `text` starts with.
fn leading_number(text: &str) -> u64 {
    text.trim_start().split(|c: char| !c.is_ascii_digit()).next().unwrap().parse().unwrap()
}

/// Whatever can still be read of a damaged image can be shown, stored, compared and checked.
fn survives_damage(bytes: &[u8], verify: impl Fn(&[u8])) {
    let policy = Policy { max_scratch: Some(0), min_occupancy: Some(4), ..Policy::default() };
    tools::damage(bytes, 600, |damaged| {
        verify(damaged);
        if let Ok(images) = read(damaged) {
            let kernels: usize = images.iter().map(|image| image.kernels.len()).sum();
            assert!(table(&images, Detail::Verbose).lines().count() > kernels);
            assert_eq!(diff(&images, &images).unchanged, kernels);
            assert_eq!(check(&policy, &images).verdicts.len(), kernels);
        }
    });
}
