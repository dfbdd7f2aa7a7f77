#![feature(no_core, abi_gpu_kernel)]
#![no_core]

extern crate tiny_core;

#[no_mangle]
pub unsafe extern "gpu-kernel" fn square(x: f32, out: *mut f32) {
    *out = tiny_core::square(x);
}
