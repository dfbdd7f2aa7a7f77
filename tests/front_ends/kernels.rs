//! A kernel that uses slices, sorting, formatting and panics from the real `core`.

#![feature(abi_gpu_kernel, core_intrinsics)]
#![allow(internal_features)]
#![no_std]

use core::fmt::Write;

#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    core::intrinsics::abort()
}

struct Length(u32);

impl Write for Length {
    fn write_str(&mut self, text: &str) -> core::fmt::Result {
        self.0 += text.len() as u32;
        Ok(())
    }
}

/// Sorts the numbers, and replaces the last with the count of its digits.
#[unsafe(no_mangle)]
pub unsafe extern "gpu-kernel" fn sort_and_measure(numbers: *mut u32, count: u32) {
    let numbers = unsafe { core::slice::from_raw_parts_mut(numbers, count as usize) };
    numbers.sort_unstable();
    let (last, mut length) = (numbers.len() - 1, Length(0));
    write!(length, "{}", numbers[last]).unwrap();
    numbers[last] = length.0;
}
