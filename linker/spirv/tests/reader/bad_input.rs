//! Whatever the bytes, the reader returns, soon, and names the cause of a failure.

use offload_spirv::{Error, to_generic_ir};
use spirv::Op;

use crate::assembler::Assembler;
use crate::{assert_contains, llvm, probes, translate};

fn error_of(bytes: &[u8]) -> Error {
    to_generic_ir(bytes, &Default::default()).unwrap_err()
}

/// SplitMix64.
struct Random(u64);

impl Random {
    fn below(&mut self, limit: usize) -> usize {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ self.0 >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        ((mixed ^ mixed >> 27).wrapping_mul(0x94d0_49bb_1331_11eb) >> 24) as usize % limit
    }

    fn mutate(&mut self, bytes: &mut [u8]) {
        let words = bytes.as_chunks_mut::<4>().0;
        let index = self.below(words.len());
        let old = u32::from_le_bytes(words[index]);
        let new = match self.below(6) {
            0 => old ^ 1 << self.below(32),
            1 => [0, 1, u32::MAX, 1 << 31, 0xffff][self.below(5)],
            2 => old & !0xffff | self.below(410) as u32,
            3 => u32::from_le_bytes(words[self.below(words.len())]),
            _ => old.wrapping_add(self.below(9) as u32).wrapping_sub(4),
        };
        words[index] = new.to_le_bytes();
    }
}

#[test]
fn mutants_crash_neither_the_reader_nor_llvm() {
    let rounds = std::env::var("OFFLOAD_MUTATION_ROUNDS").map_or(12, |rounds| rounds.parse().unwrap());
    let mut random = Random(1);
    let (mut accepted, mut refused) = (0, 0);
    for name in probes::names() {
        let original = probes::read(&name);
        for _ in 0..rounds {
            let mut bytes = original.clone();
            (0..=random.below(2)).for_each(|_| random.mutate(&mut bytes));
            let Ok(ir) = to_generic_ir(&bytes, &Default::default()) else {
                refused += 1;
                continue;
            };
            accepted += 1;
            if accepted % (rounds / 2) == 0 {
                let status = llvm::try_run("opt", &["-passes=verify", "-disable-output"], ir.text.as_bytes()).status;
                assert!(matches!(status.code(), Some(0 | 1)), "{name}: {status}\n{}", ir.text);
            }
        }
    }
    assert!(accepted > 50 && refused > 50, "{accepted} accepted, {refused} refused");
}

#[test]
fn a_module_that_is_cut_short_is_refused() {
    let mut random = Random(2);
    for name in ["saxpy.backend22.spv", "saxpy.backend23.spv", "saxpy.translator.spv"] {
        let bytes = probes::read(name);
        // The cuts that look most complete are those after a function, and before any content.
        let function_end = (1 << 16 | Op::FunctionEnd as u32).to_le_bytes();
        let ends =
            bytes.chunks(4).enumerate().filter(|(_, word)| *word == function_end).map(|(index, _)| 4 * index + 4);
        let cuts: Vec<_> = ends.chain(0..400).chain((0..100).map(|_| 4 * random.below(bytes.len() / 4))).collect();
        for cut in cuts.into_iter().filter(|&cut| cut < bytes.len()) {
            assert!(to_generic_ir(&bytes[..cut], &Default::default()).is_err(), "{name} cut at {cut}");
        }
    }
}

#[test]
fn an_unknown_opcode_is_named() {
    let with = |add: fn(&mut Assembler)| {
        let mut m = Assembler::new();
        let void = m.void();
        m.function("k", void, &[], |m, _| {
            add(m);
            0
        });
        error_of(&m.bytes()).to_string()
    };
    assert_eq!(
        with(|m| m.add(Op::EmitVertex, &[])),
        "in `k`: unsupported SPIR-V instruction OpEmitVertex (opcode 218)"
    );
    assert_contains(&with(|m| m.words.push(1 << 16 | 60000)), "opcode 60000");
    assert_contains(&with(|m| _ = m.value(Op::ExtInst, 2, &[1, 999])), "OpenCL.std #999");
}

#[test]
fn names_stay_text() {
    let mut m = Assembler::new();
    let (int, one) = (m.int(32), m.i32(1));
    let variable = m.global(b"a\"\n@b = global i8 0 ;\\41\x01\xff", int, one);
    m.function("f", int, &[], |m, _| m.value(Op::Load, int, &[variable]));
    let module = llvm::verified(translate(&m.bytes()));
    assert_contains(&module, r#"load i32, ptr addrspace(1) @"a\22\0A@b = global i8 0 ;\\41\01\FF""#);
}

fn limit_of(m: &Assembler) -> &'static str {
    match error_of(&m.bytes()) {
        Error::Limit { what, .. } => what,
        other => panic!("{other}"),
    }
}

#[test]
fn nesting_and_expansion_are_limited() {
    let mut m = Assembler::new();
    (0..300).fold(m.int(8), |ty, _| m.ty(Op::TypeStruct, &[ty]));
    assert_eq!(limit_of(&m), "the nesting of types");

    let mut m = Assembler::new();
    (0..3).fold(m.int(8), |ty, _| m.array(ty, 1 << 30));
    assert_eq!(limit_of(&m), "the elements of a type");

    let mut m = Assembler::new();
    let int = m.int(32);
    (0..300).fold(m.i32(1), |value, _| m.value(Op::SpecConstantOp, int, &[Op::Not as u32, value]));
    assert_eq!(limit_of(&m), "the nesting of constants");

    let mut m = Assembler::new();
    (0..36).fold((m.int(32), m.i32(1)), |(ty, value), _| {
        let pair = m.ty(Op::TypeStruct, &[ty, ty]);
        (pair, m.value(Op::ConstantComposite, pair, &[value, value]))
    });
    assert_eq!(limit_of(&m), "the bytes of IR that it expands to");
}

#[test]
fn the_deepest_open_constant_translates() {
    let mut m = Assembler::new();
    let int = m.int(32);
    let open = m.value(Op::SpecConstant, int, &[1]);
    m.decorate(open, spirv::Decoration::SpecId, &[0]);
    let deepest = (0..64).fold(open, |value, _| m.value(Op::SpecConstantOp, int, &[Op::IAdd as u32, value, open]));
    m.function("f", int, &[], |_, _| deepest);
    assert_contains(&llvm::optimized(translate(&m.bytes())), ", 65");
}

#[test]
fn a_value_that_is_its_own_copy_is_refused() {
    let mut m = Assembler::new();
    let int = m.int(32);
    m.function("f", int, &[], |m, _| {
        let id = m.id();
        m.add(Op::CopyObject, &[int, id, id]);
        id
    });
    assert_contains(&error_of(&m.bytes()).to_string(), "is not a value of this function");
}
