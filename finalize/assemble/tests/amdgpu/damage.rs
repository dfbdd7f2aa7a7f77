//! Damaged objects give a code object or an error that names them.

use offload_assemble::amdgpu::LinkOptions;
use offload_targets::amdgpu::HiddenArg;
use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::{Config, RngSeed, TestRunner};

use crate::support::*;

const PROGRAM: &str = r#"
$shared = comdat any
@text = private unnamed_addr addrspace(4) constant [4 x i8] c"abc\00"
@shared = weak_odr addrspace(1) global ptr addrspace(4) @text, comdat
@zeros = common addrspace(1) global [9 x i32] zeroinitializer
@llvm.global_ctors = appending global [1 x { i32, ptr, ptr }] [{ i32, ptr, ptr } { i32 7, ptr @recurse, ptr null }]
define internal void @recurse() noinline {
  call void @recurse()
  store volatile ptr addrspace(1) @shared, ptr addrspace(1) @zeros
  ret void
}
define weak amdgpu_kernel void @k() "amdgpu-no-implicitarg-ptr" {
  call void @recurse()
  ret void
}"#;

#[test]
fn no_damage_panics() {
    let whole = compile(PROGRAM);
    let options = LinkOptions {
        hidden_args: [("amdgcn.device.init".into(), HiddenArg::ALL.into())].into(),
        has_foreign_code: true,
        ..LinkOptions::default()
    };
    try_link(&[&whole, &whole], true, &options).unwrap();

    // The tables that hold indices and sizes are at the end of the file.
    let position = prop_oneof![0..whole.len(), whole.len() / 2..whole.len()];
    let edit =
        (position, prop_oneof![any::<u8>(), 0..32_u8, Just(0xff)], prop_oneof![4 => Just(1_usize), 1 => Just(8)]);
    let damage = (prop::collection::vec(edit, 1..4), prop::option::weighted(0.05, any::<Index>()), any::<bool>());
    let config = Config { cases: 4000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() };
    let outcome = TestRunner::new(config).run(&damage, |(edits, cut, is_unit)| {
        let mut damaged = whole.clone();
        for (position, byte, count) in edits {
            damaged[position..].iter_mut().take(count).for_each(|old| *old = byte);
        }
        damaged.truncate(cut.map_or(whole.len(), |cut| cut.index(whole.len())));
        match try_link(&[&damaged, &whole], is_unit, &options) {
            Ok(image) => prop_assert!(image.0.starts_with(b"\x7fELF")),
            Err(error) => prop_assert!([".o:", "a.o"].iter().any(|name| error.to_string().contains(name)), "{error}"),
        }
        Ok(())
    });
    outcome.unwrap();
}

#[test]
fn sizes_past_the_limits_are_refused() {
    let error = link_error(&[&assemble(".bss\n.globl x\nx: .zero 0x20000000000")]);
    assert_eq!(error, "a.o: with .bss, the code object is past the limit of 2 GiB in the file and 1 TiB in memory");
    let finished = link(&[&assemble("")]);
    assert!(link_error(&[&finished.0]).contains("a finished code object cannot be linked again"));
}
