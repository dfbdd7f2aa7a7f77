//! The OpenCL.std instructions.

use std::collections::BTreeSet;
use std::path::PathBuf;

use spirv::{Decoration, Op, OpenclStd100Op as Std, OpenclStd100Op::*, StorageClass};

use crate::assembler::Assembler;
use crate::instructions::IntegerCase;
use crate::{assert_contains, llvm, translate};

/// The result and operands of each instruction. `f` and `i` are floats and integers of the same shape, `n` is `i32`
/// lanes, `w` integers twice as wide, `s` a float scalar, `o` an offset, `h` a half; a capital is a pointer to one.
/// `v` is void, `#` the number of lanes and `r` a rounding mode.
fn shape(function: Std) -> &'static str {
    match function {
        fma | mad | fclamp | mix | smoothstep | bitselect => "ffff",
        atan2 | atan2pi | copysign | fdim | fmax | fmin | fmod | hypot | maxmag | minmag | nextafter | pow | powr
        | remainder | half_divide | half_powr | native_divide | native_powr | fmax_common | fmin_common | step
        | cross => "fff",
        fract | modf | sincos => "ffF",
        frexp | lgamma_r => "ffN",
        remquo => "fffN",
        ilogb => "nf",
        ldexp | pown | rootn => "ffn",
        nan => "fi",
        length | fast_length => "sf",
        distance | fast_distance => "sff",
        s_abs | u_abs | clz | ctz | popcount => "ii",
        s_clamp | u_clamp | s_mad_hi | u_mad_hi | s_mad_sat | u_mad_sat | s_mad24 | u_mad24 => "iiii",
        s_upsample | u_upsample => "wii",
        select | shuffle2 => "fffi",
        shuffle => "ffi",
        vloadn => "foS#",
        vstoren => "vfoS",
        vload_half | vload_halfn | vloada_halfn => "foH#",
        vstore_half | vstore_halfn | vstorea_halfn => "vfoH",
        vstore_half_r | vstore_halfn_r | vstorea_halfn_r => "vfoHr",
        prefetch => "vFo",
        _ if function == rotate || matches!(format!("{function:?}").as_bytes(), [b's' | b'u', b'_', ..]) => "iii",
        _ => "ff",
    }
}

fn add_use(m: &mut Assembler, function: Std, scalar: u32, bits: u32, lanes: u32) {
    let shape = shape(function);
    let mut types = Vec::new();
    for letter in shape.chars().filter(|letter| !"#r".contains(*letter)) {
        let (element, lanes) = match letter.to_ascii_lowercase() {
            'f' => (scalar, lanes),
            'i' => (m.int(bits), lanes),
            'n' => (m.int(32), lanes),
            'w' => (m.int(2 * bits), lanes),
            's' => (scalar, 1),
            'o' => (m.int(64), 1),
            'h' => (m.float(16), 1),
            _ => (m.void(), 1),
        };
        let ty = m.vector(element, lanes);
        types.push(if letter.is_uppercase() { m.pointer(StorageClass::CrossWorkgroup, ty) } else { ty });
    }
    m.function(&format!("use.{function:?}.{scalar}.{lanes}"), types[0], &types[1..], |m, parameters| {
        let literal =
            [('#', lanes), ('r', 1)].into_iter().find(|(letter, _)| shape.ends_with(*letter)).map(|pair| pair.1);
        let (op, ty, operands) = m.opencl(function, types[0], &[parameters, literal.as_slice()].concat());
        m.value(op, ty, &operands)
    });
}

/// The result and parameter types of the functions called `prefix...`, with private pointers as generic IR has them.
fn signatures(module: &str, start: &str, prefix: &str) -> BTreeSet<String> {
    let describe = |line: &str| {
        let (before, rest) = line.split_once(prefix)?;
        let (name, rest) = rest.split_once('(')?;
        let is_type = |word: &&str| ["half", "float", "double", "i16", "i32", "i64", "ptr"].contains(word);
        let parameters: Vec<_> = rest.split(" #").next()?.split([' ', ',', ')']).filter(is_type).collect();
        Some(format!("{} {name}{parameters:?}", before.split_whitespace().last()?))
    };
    module.lines().filter(|line| line.starts_with(start)).filter_map(describe).collect()
}

fn assert_defined_by_library(module: &str, library: &str) {
    let variable = |name| std::env::var_os(name).map(PathBuf::from);
    let cache = variable("XDG_CACHE_HOME").or_else(|| Some(variable("HOME")?.join(".cache")));
    let sdk = variable("OFFLOAD_SDK").or_else(|| Some(cache?.join("offload-sdk"))).unwrap();
    let prefix = format!("@__{library}_");
    let needed = signatures(module, "declare", &prefix);
    assert!(!needed.is_empty());
    for directory in ["rocm/amdgcn/bitcode", "ockl20"] {
        let bitcode = std::fs::read(sdk.join(directory).join(format!("{library}.bc"))).expect("the SDK is installed");
        let defined = signatures(&String::from_utf8(llvm::run("llvm-dis", &[], &bitcode)).unwrap(), "define", &prefix);
        assert_eq!(needed.difference(&defined).collect::<Vec<_>>(), [""; 0], "{directory}");
    }
}

#[test]
fn every_instruction_verifies_and_calls_only_what_ocml_has() {
    let mut m = Assembler::new();
    let functions: Vec<_> = (0..256).filter_map(Std::from_u32).filter(|&function| function != printf).collect();
    assert_eq!(functions.len(), 161);
    let scalars = [(m.float(16), 16), (m.ty(Op::TypeFloat, &[16, 0]), 16), (m.float(32), 32), (m.float(64), 64)];
    for (scalar, bits) in scalars {
        for &function in &functions {
            for lanes in [1, 3, 4].into_iter().skip(matches!(function, cross | shuffle | shuffle2).into()) {
                add_use(&mut m, function, scalar, bits, lanes);
            }
        }
    }
    // Directed rounding in conversions is ocml's work too.
    let floats = [16, 32, 64].map(|bits| m.float(bits));
    let integers = [8, 16, 32, 64].map(|bits| m.int(bits));
    for (op, sources) in [(Op::FConvert, &floats[..]), (Op::ConvertSToF, &integers), (Op::ConvertUToF, &integers)] {
        for (&from, to, mode) in
            sources.iter().flat_map(|from| (0..12).map(move |n| (from, floats[n / 4], n as u32 % 4)))
        {
            m.function(&format!("{op:?}.{from}.{to}.{mode}"), to, &[from], |m, parameters| {
                let id = m.value(op, to, parameters);
                m.decorate(id, Decoration::FPRoundingMode, &[mode]);
                id
            });
        }
    }
    assert_defined_by_library(&llvm::verified(translate(&m.bytes())), "ocml");
}

#[test]
fn integer_values() {
    fn wide(a: i32) -> i128 {
        a.into()
    }
    fn unsigned(a: i32) -> i128 {
        (a as u32).into()
    }
    const C: i32 = 100;
    let cases: [IntegerCase<Std>; 26] = [
        (s_abs, |a, _| a.wrapping_abs()),
        (u_abs, |a, _| a),
        (clz, |a, _| a.leading_zeros() as i32),
        (ctz, |a, _| a.trailing_zeros() as i32),
        (popcount, |a, _| a.count_ones() as i32),
        (s_abs_diff, |a, b| a.abs_diff(b) as i32),
        (u_abs_diff, |a, b| (a as u32).abs_diff(b as u32) as i32),
        (s_add_sat, i32::saturating_add),
        (u_add_sat, |a, b| (a as u32).saturating_add(b as u32) as i32),
        (s_sub_sat, i32::saturating_sub),
        (u_sub_sat, |a, b| (a as u32).saturating_sub(b as u32) as i32),
        (s_hadd, |a, b| ((wide(a) + wide(b)) >> 1) as i32),
        (u_hadd, |a, b| ((unsigned(a) + unsigned(b)) >> 1) as i32),
        (s_rhadd, |a, b| ((wide(a) + wide(b) + 1) >> 1) as i32),
        (u_rhadd, |a, b| ((unsigned(a) + unsigned(b) + 1) >> 1) as i32),
        (s_clamp, |a, b| a.max(b).min(C)),
        (u_clamp, |a, b| unsigned(a).max(unsigned(b)).min(C.into()) as i32),
        (s_max, i32::max),
        (u_min, |a, b| unsigned(a).min(unsigned(b)) as i32),
        (s_mul_hi, |a, b| ((wide(a) * wide(b)) >> 32) as i32),
        (u_mad_hi, |a, b| (((unsigned(a) * unsigned(b)) >> 32) as i32).wrapping_add(C)),
        (s_mad_sat, |a, b| (wide(a) * wide(b) + wide(C)).clamp(wide(i32::MIN), wide(i32::MAX)) as i32),
        (u_mad_sat, |a, b| (unsigned(a) * unsigned(b) + wide(C)).min(unsigned(-1)) as i32),
        (s_mad24, |a, b| (a << 8 >> 8).wrapping_mul(b << 8 >> 8).wrapping_add(C)),
        (rotate, |a, b| a.rotate_left(b as u32)),
        (bitselect, |a, b| a & !C | b & C),
    ];
    let mut m = Assembler::new();
    let int = m.int(32);
    for (function, compute) in cases {
        for (a, b) in [(0, 5), (7, -3), (-8, 37), (i32::MAX, i32::MAX), (i32::MIN, 3), (-1, -1)] {
            let operands = [a, b, C].map(|value| m.i32(value));
            m.expect(m.opencl(function, int, &operands), &compute(a, b).to_string());
        }
    }
    let bytes = [m.number(8, -2), m.number(8, -1)];
    let (short, int2) = (m.int(16), m.vector(int, 2));
    m.expect(m.opencl(s_upsample, short, &bytes), "-257");
    let scalars = [1, 2, 3].map(|value| m.i32(value));
    m.expect(m.opencl(select, int, &scalars), "2");
    let vectors = [[1, 2], [3, 4], [1, -2]].map(|lanes| m.i32s(&lanes));
    m.expect(m.opencl(select, int2, &vectors), "<2 x i32> <i32 1, i32 4>");
    m.expect(m.opencl(shuffle2, int2, &vectors), "<2 x i32> <i32 2, i32 3>");
    m.expect(m.opencl(shuffle, int2, &vectors[1..]), "<2 x i32> <i32 4, i32 3>");
    m.check();
}

#[test]
fn floating_point_values() {
    let mut m = Assembler::new();
    let float = m.float(32);
    let cases: [(Std, &[f32], &str); 19] = [
        (ceil, &[1.5], "2.000000e+00"),
        (floor, &[-1.5], "-2.000000e+00"),
        (trunc, &[-1.5], "-1.000000e+00"),
        (rint, &[2.5], "2.000000e+00"),
        (round, &[2.5], "3.000000e+00"),
        (copysign, &[2.0, -1.0], "-2.000000e+00"),
        (fmax, &[f32::NAN, 1.0], "1.000000e+00"),
        (mad, &[2.0, 3.0, 1.0], "7.000000e+00"),
        (half_sqrt, &[9.0], "3.000000e+00"),
        (native_exp2, &[3.0], "8.000000e+00"),
        (half_recip, &[4.0], "2.500000e-01"),
        (native_divide, &[1.0, 2.0], "5.000000e-01"),
        (fclamp, &[5.0, 1.0, 3.0], "3.000000e+00"),
        (degrees, &[std::f32::consts::PI], "1.800000e+02"),
        (mix, &[2.0, 6.0, 0.25], "3.000000e+00"),
        (step, &[1.0, 1.0], "1.000000e+00"),
        (smoothstep, &[0.0, 4.0, 1.0], "1.562500e-01"),
        (sign, &[-0.0], "-0.000000e+00"),
        (sign, &[f32::NAN], "0.000000e+00"),
    ];
    for (function, operands, expected) in cases {
        let operands: Vec<_> = operands.iter().map(|&value| m.f32(value)).collect();
        m.expect(m.opencl(function, float, &operands), expected);
    }
    let float3 = m.vector(float, 3);
    let factors = [[1.0, 2.0, 3.0], [4.0, 5.0, 7.0]].map(|lanes| m.f32s(&lanes));
    let product = "<3 x float> <float -1.000000e+00, float 5.000000e+00, float -3.000000e+00>";
    m.expect(m.opencl(cross, float3, &factors), product);
    // The square of this overflows.
    let huge = m.f32(-(2.0f32.powi(100)));
    m.expect(m.opencl(length, float, &[huge]), "f0x71800000");
    m.expect(m.opencl(normalize, float, &[huge]), "-1.000000e+00");
    m.check();
}

#[test]
fn values_through_pointers() {
    let mut m = Assembler::new();
    let (int, half, float) = (m.int(32), m.float(16), m.float(32));
    let halves = m.array(half, 8);
    let [to_int, to_halves] = [int, halves].map(|ty| m.pointer(StorageClass::Function, ty));
    let (twelve, one, stored) = (m.f32(12.0), m.number(64, 1), m.f32s(&[1.0, 2.0, 3.0]));
    let call = |m: &mut Assembler, function, ty, operands: &[u32]| {
        let (op, ty, operands) = m.opencl(function, ty, operands);
        m.value(op, ty, &operands)
    };
    m.expect_body("frexp".into(), int, "4", |m| {
        let exponent = m.value(Op::Variable, to_int, &[7]);
        call(m, frexp, float, &[twelve, exponent]);
        m.value(Op::Load, int, &[exponent])
    });
    // Vector 1 of three halves starts at element 4 if aligned, and at element 3 if packed.
    for (store, expected) in [(vstorea_halfn, "2.000000e+00"), (vstore_halfn, "3.000000e+00")] {
        m.expect_body(format!("{store:?}"), float, expected, |m| {
            let (array, void, five) = (m.value(Op::Variable, to_halves, &[7]), m.void(), m.number(64, 5));
            call(m, store, void, &[stored, one, array]);
            call(m, vload_half, float, &[five, array])
        });
    }
    m.check();
}

#[test]
fn printf_becomes_hostcalls() {
    let mut m = Assembler::new();
    let int = m.int(32);
    let operands = [m.text("format", "%% %5.2f %s\n\0"), m.f32(2.0), m.text("word", "hi\0")];
    let (op, ty, operands) = m.opencl(printf, int, &operands);
    m.function("f", int, &[], |m, _| m.value(op, ty, &operands));
    let module = llvm::optimized(translate(&m.bytes()));
    assert_contains(&module, "@format to ptr addrspace(4)), i64 13, i32 0)");
    assert_contains(&module, &format!("i32 1, i64 {}, i64 0", 2.0f64.to_bits()));
    assert_contains(&module, "@word to ptr addrspace(4)), i64 3, i32 1)");
    assert_defined_by_library(&module, "ockl");
}
