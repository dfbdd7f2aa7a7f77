//! Core instructions, checked by what LLVM folds them to.

use spirv::{Decoration, FPRoundingMode, Op, Op::*, StorageClass};

use crate::assembler::{Assembler, string};
use crate::{assert_contains, llvm, translate};

/// An operation on two `i32`, and what Rust makes of it.
pub type IntegerCase<T> = (T, fn(i32, i32) -> i32);

pub const INTEGER_OPERATIONS: [IntegerCase<Op>; 14] = [
    (IAdd, i32::wrapping_add),
    (ISub, i32::wrapping_sub),
    (IMul, i32::wrapping_mul),
    (UDiv, |a, b| (a as u32 / b as u32) as i32),
    (SDiv, |a, b| a / b),
    (UMod, |a, b| (a as u32 % b as u32) as i32),
    (SRem, |a, b| a % b),
    (SMod, |a, b| (i64::from(a) - i64::from(b) * (f64::from(a) / f64::from(b)).floor() as i64) as i32),
    (BitwiseAnd, |a, b| a & b),
    (BitwiseOr, |a, b| a | b),
    (BitwiseXor, |a, b| a ^ b),
    (ShiftLeftLogical, |a, b| a << b),
    (ShiftRightLogical, |a, b| (a as u32 >> b) as i32),
    (ShiftRightArithmetic, |a, b| a >> b),
];

pub fn operand_pairs(op: Op) -> Vec<(i32, i32)> {
    let is_shift = matches!(op, ShiftLeftLogical | ShiftRightLogical | ShiftRightArithmetic);
    let pairs = [(7, 3), (-7, 3), (i32::MAX, 31), (7, -3), (-7, -3), (6, -3)];
    pairs.into_iter().filter(|&(_, b)| !is_shift || b >= 0).collect()
}

#[test]
fn integer_arithmetic() {
    let mut m = Assembler::new();
    let (int, byte) = (m.int(32), m.int(8));
    for (op, compute) in INTEGER_OPERATIONS {
        for (a, b) in operand_pairs(op) {
            let operands = vec![m.i32(a), m.i32(b)];
            m.expect((op, int, operands), &compute(a, b).to_string());
        }
    }
    let [zero, four, eight, all, minus_two, pattern] = [0, 4, 8, 32, -2, 0x1234_5f78].map(|value| m.i32(value));
    let long_four = m.number(64, 4);
    m.expect((ShiftLeftLogical, int, vec![four, long_four]), "64");
    m.expect((SNegate, int, vec![four]), "-4");
    m.expect((Not, int, vec![four]), "-5");
    m.expect((BitReverse, int, vec![minus_two]), "2147483647");
    m.expect((BitCount, byte, vec![minus_two]), "31");
    m.expect((BitFieldUExtract, int, vec![pattern, four, eight]), "247");
    m.expect((BitFieldSExtract, int, vec![pattern, four, eight]), "-9");
    m.expect((BitFieldSExtract, int, vec![pattern, all, zero]), "0");
    m.expect((BitFieldSExtract, int, vec![minus_two, zero, all]), "-2");
    m.expect((BitFieldInsert, int, vec![pattern, minus_two, eight, eight]), &0x1234_fe78.to_string());
    m.expect((ExpectKHR, int, vec![four, eight]), "4");
    let pair = m.ty(TypeStruct, &[int, int]);
    m.expect((IAddCarry, pair, vec![minus_two, four]), "{ i32 2, i32 1 }");
    m.expect((ISubBorrow, pair, vec![four, eight]), "{ i32 -4, i32 1 }");
    m.expect((UMulExtended, pair, vec![minus_two, four]), "{ i32 -8, i32 3 }");
    m.expect((SMulExtended, pair, vec![minus_two, four]), "{ i32 -8, i32 -1 }");
    let wide = m.int(160);
    let huge = m.value(Constant, wide, &[1, 0, 0, 0, 1]);
    m.expect((CopyObject, wide, vec![huge]), "340282366920938463463374607431768211457");
    m.check();
}

#[test]
fn comparisons() {
    let mut m = Assembler::new();
    let bool = m.bool();
    let mut table = |pairs: &dyn Fn(&mut Assembler) -> Vec<[u32; 2]>, rows: &[(Op, &str)]| {
        let pairs = pairs(&mut m);
        for (op, results) in rows {
            for (pair, result) in pairs.iter().zip(results.chars()) {
                m.expect((*op, bool, pair.to_vec()), if result == '1' { "true" } else { "false" });
            }
        }
    };
    #[rustfmt::skip]
    table(&|m| [[1, 2], [2, 2], [-1, 2]].map(|pair| pair.map(|value| m.i32(value))).to_vec(), &[
        (IEqual, "010"), (INotEqual, "101"), (ULessThan, "100"), (SLessThan, "101"), (ULessThanEqual, "110"),
        (SLessThanEqual, "111"), (UGreaterThan, "001"), (SGreaterThan, "000"), (UGreaterThanEqual, "011"),
        (SGreaterThanEqual, "010"),
    ]);
    #[rustfmt::skip]
    table(&|m| [1.0, 2.0, 3.0, f32::NAN].map(|value| [m.f32(value), m.f32(2.0)]).to_vec(), &[
        (FOrdEqual, "0100"), (FUnordEqual, "0101"), (FOrdNotEqual, "1010"), (FUnordNotEqual, "1011"),
        (FOrdLessThan, "1000"), (FUnordLessThan, "1001"), (FOrdGreaterThan, "0010"), (FUnordGreaterThan, "0011"),
        (FOrdLessThanEqual, "1100"), (FUnordLessThanEqual, "1101"), (FOrdGreaterThanEqual, "0110"),
        (FUnordGreaterThanEqual, "0111"), (LessOrGreater, "1010"), (Ordered, "1110"), (Unordered, "0001"),
    ]);
    #[rustfmt::skip]
    table(&|m| [1.0, -0.0, 1e-40, f32::NEG_INFINITY, f32::NAN].map(|value| [m.f32(value); 2]).to_vec(), &[
        (IsNan, "00001"), (IsInf, "00010"), (IsFinite, "11100"), (IsNormal, "10000"), (SignBitSet, "01010"),
    ]);
    let truths = |m: &mut Assembler| {
        let [no, yes] = [ConstantFalse, ConstantTrue].map(|op| m.value(op, bool, &[]));
        vec![[no, no], [no, yes], [yes, yes]]
    };
    table(
        &truths,
        &[
            (LogicalAnd, "001"),
            (LogicalOr, "011"),
            (LogicalEqual, "101"),
            (LogicalNotEqual, "010"),
            (LogicalNot, "110"),
        ],
    );
    let vectors = |m: &mut Assembler| {
        let ty = m.vector(bool, 2);
        truths(m).iter().map(|lanes| [m.value(ConstantComposite, ty, lanes); 2]).collect()
    };
    table(&vectors, &[(Any, "011"), (All, "001")]);
    m.check();
}

#[test]
fn floating_point_and_conversions() {
    let mut m = Assembler::new();
    let (float, half, int, byte, short) = (m.float(32), m.float(16), m.int(32), m.int(8), m.int(16));
    let bfloat = m.ty(TypeFloat, &[16, 0]);
    let [a, b, big, odd] = [-7.5, 2.0, 1e10, 1.0001].map(|value| m.f32(value));
    for (op, expected) in [
        (FAdd, "-5.500000e+00"),
        (FSub, "-9.500000e+00"),
        (FMul, "-1.500000e+01"),
        (FDiv, "-3.750000e+00"),
        (FRem, "-1.500000e+00"),
        (FMod, "5.000000e-01"),
        (FNegate, "7.500000e+00"),
        (FmaKHR, "-1.300000e+01"),
    ] {
        m.expect((op, float, vec![a, b, b]), expected);
    }
    let [minus, large, signalling] = [-200, 200, 0x7f80_0001].map(|value| m.i32(value));
    let (minus_byte, one_half) = (m.number(8, -1), m.value(Constant, half, &[0x3c00]));
    let nan = m.value(Constant, float, &[0x7f80_0001]);
    m.expect((Bitcast, int, vec![nan]), "2139095041");
    m.expect((Bitcast, float, vec![signalling]), "+snan(0x1)");
    m.expect((ConvertFToS, int, vec![a]), "-7");
    m.expect((ConvertFToU, int, vec![b]), "2");
    m.expect((ConvertSToF, float, vec![minus_byte]), "-1.000000e+00");
    m.expect((ConvertUToF, float, vec![minus_byte]), "2.550000e+02");
    m.expect((SConvert, int, vec![minus_byte]), "-1");
    m.expect((UConvert, int, vec![minus_byte]), "255");
    m.expect((UConvert, byte, vec![minus]), "56");
    m.expect((SatConvertSToU, byte, vec![minus]), "0");
    m.expect((SatConvertSToU, byte, vec![large]), "-56");
    m.expect((SatConvertUToS, byte, vec![large]), "127");
    m.expect((SatConvertUToS, int, vec![minus]), "2147483647");
    m.expect((FConvert, half, vec![b]), "2.000000e+00");
    m.expect((FConvert, bfloat, vec![one_half]), "1.000000e+00");
    m.expect((QuantizeToF16, float, vec![odd]), "1.000000e+00");
    m.expect((ConvertFToBF16INTEL, short, vec![b]), "16384");
    let rounding = |mode: FPRoundingMode| (Decoration::FPRoundingMode, vec![mode as u32]);
    let saturated = || (Decoration::SaturatedConversion, vec![]);
    for (op, ty, operand, (decoration, words), expected) in [
        (ConvertFToS, int, a, rounding(FPRoundingMode::RTE), "-8"),
        (ConvertFToS, int, a, rounding(FPRoundingMode::RTP), "-7"),
        (ConvertFToS, int, a, rounding(FPRoundingMode::RTN), "-8"),
        (ConvertFToS, int, big, saturated(), "2147483647"),
        (ConvertFToU, int, a, saturated(), "0"),
        (SConvert, byte, minus, saturated(), "-128"),
        (UConvert, byte, minus, saturated(), "-1"),
    ] {
        m.expect_body(format!("{op:?} {decoration:?}"), ty, expected, |m| {
            let id = m.value(op, ty, &[operand]);
            m.decorate(id, decoration, &words);
            id
        });
    }
    m.check();
}

#[test]
fn composites() {
    let mut m = Assembler::new();
    let (int, float) = (m.int(32), m.float(32));
    let (int3, float2) = (m.vector(int, 3), m.vector(float, 2));
    let (two, three, one, nine) = (m.i32s(&[1, 2]), m.i32s(&[3, 4, 5]), m.i32(1), m.i32(9));
    m.expect((VectorShuffle, int3, vec![two, three, 4, 1, 2]), "<3 x i32> <i32 5, i32 2, i32 3>");
    m.expect((VectorShuffle, int3, vec![three, two, 4, u32::MAX, 2]), "<3 x i32> <i32 2, i32 undef, i32 5>");
    m.expect((CompositeConstruct, int3, vec![nine, two]), "<3 x i32> <i32 9, i32 1, i32 2>");
    m.expect((VectorExtractDynamic, int, vec![three, one]), "4");
    m.expect((VectorInsertDynamic, int3, vec![three, nine, one]), "<3 x i32> <i32 3, i32 9, i32 5>");
    let outer = m.ty(TypeStruct, &[int, int3]);
    let nested = m.value(ConstantComposite, outer, &[one, three]);
    m.expect((CompositeExtract, int, vec![nested, 1, 2]), "5");
    m.expect((CompositeInsert, outer, vec![nine, nested, 1, 0]), "{ i32 1, <3 x i32> <i32 9, i32 4, i32 5> }");
    let (pair, scale) = (m.f32s(&[1.0, 2.0]), m.f32(3.0));
    m.expect((VectorTimesScalar, float2, vec![pair, scale]), "<2 x float> <float 3.000000e+00, float 6.000000e+00>");

    // A long constant goes on in further instructions.
    let array = m.array(int, 2);
    let long = m.value(ConstantComposite, array, &[one]);
    m.add(ConstantCompositeContinuedINTEL, &[nine]);
    m.expect((CompositeExtract, int, vec![long, 1]), "9");
    m.check();
}

#[test]
fn memory_and_addresses() {
    let mut m = Assembler::new();
    let (int, long, byte) = (m.int(32), m.int(64), m.int(8));
    let array = m.array(int, 3);
    let record = m.ty(TypeStruct, &[byte, array]);
    let [to_record, to_int] = [record, int].map(|ty| m.pointer(StorageClass::Function, ty));
    let [zero, one, two] = [0, 1, 2].map(|value| m.number(64, value));
    let elements = [10, 20, 30].map(|value| m.i32(value));
    let members = [m.number(8, 1), m.value(ConstantComposite, array, &elements)];
    let contents = m.value(ConstantComposite, record, &members);
    let variable = |m: &mut Assembler| m.value(Variable, to_record, &[7, contents]);
    for op in [AccessChain, InBoundsAccessChain, PtrAccessChain, InBoundsPtrAccessChain].into_iter().chain([
        UntypedAccessChainKHR,
        UntypedInBoundsAccessChainKHR,
        UntypedPtrAccessChainKHR,
        UntypedInBoundsPtrAccessChainKHR,
    ]) {
        let name = format!("{op:?}");
        m.expect_body(name.clone(), int, "30", |m| {
            let (source, copy) = (variable(m), m.value(Variable, to_record, &[7]));
            m.add(CopyMemory, &[copy, source, 2, 4, 2, 4]);
            let (ty, element) = (name.contains("Untyped").then_some(record), name.contains("Ptr").then_some(zero));
            let operands: Vec<_> = [ty, Some(copy), element, Some(one), Some(two)].into_iter().flatten().collect();
            let address = m.value(op, to_int, &operands);
            m.value(Load, int, &[address])
        });
    }
    m.expect_body("SizeOf".into(), int, "16", |m| {
        let pointer = variable(m);
        m.value(SizeOf, int, &[pointer])
    });
    m.expect_body("PtrDiff".into(), long, "-2", |m| {
        let pointer = variable(m);
        let ends = [zero, two].map(|index| m.value(InBoundsAccessChain, to_int, &[pointer, one, index]));
        m.value(PtrDiff, long, &ends)
    });
    m.expect_body("VariableLengthArray".into(), int, "20", |m| {
        let saved = m.value(SaveMemoryINTEL, to_int, &[]);
        let pointer = m.value(VariableLengthArrayINTEL, to_int, &[two]);
        m.add(Store, &[pointer, elements[1]]);
        let value = m.value(Load, int, &[pointer]);
        m.add(RestoreMemoryINTEL, &[saved]);
        value
    });
    m.check();
}

#[test]
fn a_phi_gets_an_entry_for_each_edge() {
    let mut m = Assembler::new();
    let int = m.int(32);
    for (selector, expected) in [(1 << 40, "10"), (2, "10"), (0, "20")] {
        m.expect_body(format!("switch {selector}"), int, expected, |m| {
            let [start, other, join] = [(); 3].map(|()| m.id());
            let (selector, ten, twenty) = (m.number(64, selector), m.i32(10), m.i32(20));
            m.add(Branch, &[start]);
            m.add(Label, &[start]);
            m.add(Switch, &[selector, other, 0, 1 << 8, join, 2, 0, join]);
            m.add(Label, &[other]);
            m.add(Branch, &[join]);
            m.add(Label, &[join]);
            m.value(Phi, int, &[ten, start, twenty, other])
        });
    }
    m.check();
}

#[test]
fn atomics_and_barriers() {
    let mut m = Assembler::new();
    let (int, float, bool, void) = (m.int(32), m.float(32), m.bool(), m.void());
    let pointer = m.pointer(StorageClass::Generic, int);
    let (device, group, order, relaxed, five, half) =
        (m.i32(1), m.i32(2), m.i32(0x208), m.i32(0), m.i32(5), m.f32(0.5));
    let wrap = m.import("__translate_spirv_atomic_udec_wrap_p4_i32", int, &[pointer, int, int, int]);
    let mut expected = Vec::new();
    m.function("f", void, &[pointer], |m, parameters| {
        let start = [parameters[0], device, order];
        #[rustfmt::skip]
        let updates = [
            (AtomicExchange, "xchg"), (AtomicIAdd, "add"), (AtomicISub, "sub"), (AtomicSMin, "min"), (AtomicUMin, "umin"),
            (AtomicSMax, "max"), (AtomicUMax, "umax"), (AtomicAnd, "and"), (AtomicOr, "or"), (AtomicXor, "xor"),
            (AtomicFAddEXT, "fadd"), (AtomicFMinEXT, "fmin"), (AtomicFMaxEXT, "fmax"),
        ];
        for (op, name) in updates {
            let (ty, value, text) = if name.starts_with('f') { (float, half, "float 5.000000e-01") } else { (int, five, "i32 5") };
            m.value(op, ty, &[&start[..], &[value]].concat());
            expected.push(format!("atomicrmw {name} ptr addrspace(4) %0, {text} syncscope(\"device\") acq_rel"));
        }
        m.value(AtomicIIncrement, int, &start);
        m.value(AtomicIDecrement, int, &start);
        m.value(AtomicLoad, float, &start);
        m.value(AtomicFlagTestAndSet, bool, &start);
        m.add(AtomicFlagClear, &start);
        m.value(AtomicCompareExchangeWeak, int, &[parameters[0], group, order, order, five, device]);
        m.value(FunctionCall, int, &[wrap, parameters[0], group, relaxed, five]);
        m.add(MemoryBarrier, &[device, relaxed]);
        m.add(ControlBarrier, &[group, group, order]);
        0
    });
    let module = llvm::verified(translate(&m.bytes()));
    expected.iter().for_each(|line| assert_contains(&module, line));
    for line in [
        "atomicrmw add ptr addrspace(4) %0, i32 1 ",
        "atomicrmw sub ptr addrspace(4) %0, i32 1 ",
        "atomicrmw xchg ptr addrspace(4) %0, i32 1 ",
        "load atomic float, ptr addrspace(4) %0 syncscope(\"device\") acquire, align 4",
        "store atomic i32 0, ptr addrspace(4) %0 syncscope(\"device\") release, align 4",
        "cmpxchg ptr addrspace(4) %0, i32 1, i32 5 syncscope(\"workgroup\") acq_rel acquire",
        "atomicrmw udec_wrap ptr addrspace(4) %0, i32 5 syncscope(\"workgroup\") monotonic",
        "release\n  call addrspace(4) void @llvm.amdgcn.s.barrier()\n  fence syncscope(\"workgroup\") acquire",
    ] {
        assert_contains(&module, line);
    }
    assert_eq!(module.matches("fence ").count(), 2);
}

#[test]
fn true_storage_classes_give_the_signatures_of_bitcode() {
    let mut m = Assembler::new();
    let (byte, int, bool) = (m.int(8), m.int(32), m.bool());
    let [flat, constant, lds] = [StorageClass::Generic, StorageClass::UniformConstant, StorageClass::Workgroup]
        .map(|class| m.pointer(class, byte));
    let dispatch = m.import("llvm.amdgcn.dispatch.ptr", constant, &[]);
    let is_shared = m.import("llvm.amdgcn.is.shared", bool, &[flat]);
    m.function("f", constant, &[flat], |m, parameters| {
        m.value(FunctionCall, bool, &[is_shared, parameters[0]]);
        m.value(GenericCastToPtrExplicit, lds, &[parameters[0], 4]);
        m.value(GenericPtrMemSemantics, int, parameters);
        m.value(FunctionCall, constant, &[dispatch])
    });
    let module = llvm::verified(translate(&m.bytes()));
    assert_contains(&module, "ptr addrspace(4) @llvm.amdgcn.dispatch.ptr()");
    assert_contains(&module, "declare i1 @llvm.amdgcn.is.shared(ptr)");
}

#[test]
fn assembly_operands_in_memory_have_a_type() {
    let mut m = Assembler::new();
    let int = m.int(32);
    let pointer = m.pointer(StorageClass::Generic, int);
    let asm = m.value(AsmINTEL, int, &[vec![0, 0], string("op \"$0\""), string("=v,v,*m,~{vcc}")].concat());
    m.function("f", int, &[pointer], |m, p| m.value(AsmCallINTEL, int, &[asm, p[0], p[0]]));
    let expected = r#"asm "op \22$0\22", "=v,v,*m,~{vcc}"(ptr addrspace(4) %0, ptr addrspace(4) elementtype(i32) %0)"#;
    assert_contains(&llvm::verified(translate(&m.bytes())), expected);
}

#[test]
fn kept_flags_win_over_the_command_line() {
    let mut m = Assembler::new();
    let float = m.float(32);
    let line = m.text("llvm.cmdline", "-cc1\0-ffast-math\0-ffp-contract=fast\0");
    // Only producers that keep flags write this decoration.
    m.decorate(line, Decoration::HostAccessINTEL, &[3, 0]);
    m.function("f", float, &[float], |m, p| {
        let [_, product, quotient] = [FAdd, FMul, FDiv].map(|op| m.value(op, float, &[p[0], p[0]]));
        m.decorate(product, Decoration::FPFastMathMode, &[0x1_0000]);
        m.decorate(quotient, Decoration::FPFastMathMode, &[0x7_000f]);
        product
    });
    let module = llvm::verified(translate(&m.bytes()));
    ["fadd float", "fmul contract float", "fdiv fast float"].iter().for_each(|part| assert_contains(&module, part));
}

#[test]
fn doubts_are_settled_on_the_safe_side() {
    let mut m = Assembler::new();
    let (byte, int, void) = (m.int(8), m.int(32), m.void());
    let [flat, lds] = [StorageClass::Generic, StorageClass::Workgroup].map(|class| m.pointer(class, int));
    let (group, only_memory, five) = (m.i32(2), m.i32(0x100), m.i32(5));
    let wrap = m.import("__translate_spirv_atomic_uinc_wrap_p4_i32", int, &[flat, int, int, int]);
    m.function("f", void, &[flat, byte], |m, parameters| {
        m.add(ControlBarrier, &[group, group, only_memory]);
        m.value(FunctionCall, int, &[wrap, parameters[0], group, only_memory, five]);
        m.value(GenericCastToPtrExplicit, lds, &[parameters[0], 4]);
        let call = m.value(FunctionPointerCallINTEL, int, &[parameters[0], parameters[1], parameters[1]]);
        // ArgumentAttributeINTEL: the first argument is Zext, and the second Sext.
        m.add(Decorate, &[call, 6409, 0, 0]);
        m.add(Decorate, &[call, 6409, 1, 1]);
        0
    });
    let module = llvm::verified(translate(&m.bytes()));
    assert_contains(&module, "release\n  call addrspace(4) void @llvm.amdgcn.s.barrier()\n  fence");
    assert_contains(&module, "addrspacecast ptr addrspace(4) null to ptr addrspace(3)");
    assert_contains(&module, "(i8 zeroext %1, i8 signext %1)");
    assert!(!module.contains("no.fine.grained.memory") && !module.contains("mustprogress"), "{module}");
}
