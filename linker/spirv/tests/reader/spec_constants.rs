//! Specialization constants stay open unless a type or an initializer needs them.

use offload_spirv::{Error, GenericIr, to_generic_ir};
use spirv::{Decoration, Op};

use crate::assembler::Assembler;
use crate::instructions::{INTEGER_OPERATIONS, operand_pairs};
use crate::{assert_contains, llvm};

fn spec(m: &mut Assembler, spec_id: u32, op: Op, ty: u32, default: &[u32]) -> u32 {
    let id = m.value(op, ty, default);
    m.decorate(id, Decoration::SpecId, &[spec_id]);
    id
}

fn translate(m: &Assembler, values: &[(u32, &str)]) -> Result<GenericIr, Error> {
    to_generic_ir(&m.bytes(), &values.iter().map(|&(id, text)| (id, text.to_owned())).collect())
}

#[test]
fn constants_in_functions_stay_open() {
    let mut m = Assembler::new();
    let (int, float, bool) = (m.int(32), m.float(32), m.bool());
    let pair = m.ty(Op::TypeStruct, &[int, float, bool]);
    let count = spec(&mut m, 1, Op::SpecConstant, int, &[5]);
    let scale = spec(&mut m, 2, Op::SpecConstant, float, &[1.5f32.to_bits()]);
    let flag = spec(&mut m, 3, Op::SpecConstantTrue, bool, &[]);
    let square = m.value(Op::SpecConstantOp, int, &[Op::IMul as u32, count, count]);
    let all = m.value(Op::SpecConstantComposite, pair, &[square, scale, flag]);
    m.function("f", pair, &[], |_, _| all);
    m.function("g", int, &[], |_, _| count);

    let ir = translate(&m, &[(1, "9")]).unwrap();
    assert_eq!(ir.fixed_spec_constants, []);
    let module = llvm::verified(ir.text);
    let call = "call spir_func addrspace(4)";
    assert_eq!(module.matches(&format!("{call} i32 @offload.spec.constant.i32(i32 1, i32 5)")).count(), 2);
    assert_contains(&module, &format!("{call} float @offload.spec.constant.f32(i32 2, float 1.500000e+00)"));
    assert_contains(&module, &format!("{call} i1 @offload.spec.constant.i1(i32 3, i1 true)"));
    assert_contains(&module, "mul i32");
}

#[test]
fn lengths_and_initializers_fix_their_constants_everywhere() {
    let mut m = Assembler::new();
    let (int, float) = (m.int(32), m.float(32));
    let [length, twin] = [(); 2].map(|()| spec(&mut m, 7, Op::SpecConstant, int, &[4]));
    let scale = spec(&mut m, 2, Op::SpecConstant, float, &[1.5f32.to_bits()]);
    let doubled = m.value(Op::SpecConstantOp, int, &[Op::IAdd as u32, length, length]);
    let array = m.ty(Op::TypeArray, &[int, doubled]);
    let zeros = m.value(Op::ConstantNull, array, &[]);
    m.global("table", array, zeros);
    m.global("scale", float, scale);
    m.function("f", int, &[], |_, _| twin);

    for (values, length, scale) in [(&[][..], 4, "1.5"), (&[(7, "0x10"), (2, "2.5")], 16, "2.5")] {
        let ir = translate(&m, values).unwrap();
        assert_eq!(ir.fixed_spec_constants, [2, 7]);
        let module = llvm::verified(ir.text);
        assert_contains(&module, &format!("global [{} x i32]", 2 * length));
        assert_contains(&module, &format!("global float {scale}"));
        assert_eq!(llvm::returned(&module, "f"), format!("i32 {length}"));
    }
}

#[test]
fn a_value_must_fit_its_type() {
    let mut m = Assembler::new();
    let byte = m.int(8);
    let value = spec(&mut m, 0, Op::SpecConstant, byte, &[1]);
    m.global("g", byte, value);
    for (text, expected) in [("255", -1), ("-128", -128), (" 0X7f", 127), ("-0", 0)] {
        assert_contains(&translate(&m, &[(0, text)]).unwrap().text, &format!("global i8 {expected}\n"));
    }
    for text in ["256", "-129", "-256", "1.5", "true", "", "1\n@x"] {
        assert_eq!(
            translate(&m, &[(0, text)]),
            Err(Error::SpecConstant { id: 0, ty: "i8".into(), value: text.into() })
        );
    }
}

#[test]
fn a_number_is_not_rounded_to_infinity_or_zero() {
    let mut m = Assembler::new();
    let float = m.float(32);
    let value = spec(&mut m, 0, Op::SpecConstant, float, &[0]);
    m.global("g", float, value);
    for (text, fits) in [("0.1", true), ("-inf", true), ("nan", true), ("1e300", false), ("1e-300", false)] {
        assert_eq!(translate(&m, &[(0, text)]).is_ok(), fits, "{text}");
    }
}

#[test]
fn operations_in_initializers_are_folded() {
    let mut m = Assembler::new();
    let int = m.int(32);
    let mut expected = Vec::new();
    for (op, compute) in INTEGER_OPERATIONS {
        for (a, b) in operand_pairs(op) {
            let operands = [op as u32, m.i32(a), m.i32(b)];
            let value = m.value(Op::SpecConstantOp, int, &operands);
            m.global(format!("g{value}"), int, value);
            expected.push(format!("@g{value} = addrspace(1) externally_initialized global i32 {}\n", compute(a, b)));
        }
    }
    let module = llvm::verified(translate(&m, &[]).unwrap().text);
    expected.iter().for_each(|line| assert_contains(&module, line));
}

#[test]
fn a_predicate_cannot_be_fixed() {
    let mut m = Assembler::new();
    let bool = m.bool();
    m.text("llvm.amdgcn.feature.predicate.ids", "is.gfx942 3\0");
    let predicate = spec(&mut m, 3, Op::SpecConstantFalse, bool, &[]);
    m.global("g", bool, predicate);
    assert_contains(&translate(&m, &[]).unwrap_err().to_string(), "in `g`: unsupported SPIR-V: a target predicate");
}
