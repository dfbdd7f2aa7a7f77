//! Tests of the SPIR-V reader. Stock LLVM judges what it writes.

mod assembler;
mod bad_input;
mod compiled;
mod instructions;
mod llvm;
mod opencl;
mod probes;
mod spec_constants;

fn translate(bytes: &[u8]) -> String {
    offload_spirv::to_generic_ir(bytes, &Default::default()).unwrap_or_else(|error| panic!("{error}")).text
}

#[track_caller]
fn assert_contains(text: &str, part: &str) {
    assert!(text.contains(part), "no `{part}` in:\n{text}");
}
