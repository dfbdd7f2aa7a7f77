//! Builds small SPIR-V modules.

use std::collections::HashMap;

use spirv::{Decoration, LinkageType, Op, OpenclStd100Op, StorageClass};

use crate::{llvm, translate};

pub fn string(text: impl AsRef<[u8]>) -> Vec<u32> {
    let mut bytes = text.as_ref().to_vec();
    bytes.resize(bytes.len() / 4 * 4 + 4, 0);
    bytes.as_chunks().0.iter().map(|&word| u32::from_le_bytes(word)).collect()
}

/// An instruction of a test function: its opcode, result type (0 if it has no result) and operands.
pub type Step = (Op, u32, Vec<u32>);

pub struct Assembler {
    /// The reader does not mind the order of SPIR-V's sections, so everything goes in one list.
    pub words: Vec<u32>,
    last_id: u32,
    types: HashMap<(Op, Vec<u32>), u32>,
    opencl: u32,
    expectations: Vec<(String, String)>,
}

impl Assembler {
    pub fn new() -> Self {
        let header = vec![spirv::MAGIC_NUMBER, 0x10600, 0xffff, 0, 0];
        let mut this = Self { words: header, last_id: 1, types: HashMap::new(), opencl: 1, expectations: Vec::new() };
        this.add(Op::ExtInstImport, &[vec![this.opencl], string("OpenCL.std")].concat());
        this.add(Op::MemoryModel, &[2, 2]);
        this
    }

    pub fn id(&mut self) -> u32 {
        self.last_id += 1;
        self.last_id
    }

    pub fn add(&mut self, op: Op, operands: &[u32]) {
        self.words.push((operands.len() as u32 + 1) << 16 | op as u32);
        self.words.extend(operands);
    }

    pub fn value(&mut self, op: Op, ty: u32, operands: &[u32]) -> u32 {
        let id = self.id();
        self.add(op, &[&[ty, id], operands].concat());
        id
    }

    pub fn ty(&mut self, op: Op, operands: &[u32]) -> u32 {
        if let Some(&id) = self.types.get(&(op, operands.to_vec())) {
            return id;
        }
        let id = self.id();
        self.add(op, &[&[id], operands].concat());
        self.types.insert((op, operands.to_vec()), id);
        id
    }

    pub fn void(&mut self) -> u32 {
        self.ty(Op::TypeVoid, &[])
    }

    pub fn bool(&mut self) -> u32 {
        self.ty(Op::TypeBool, &[])
    }

    pub fn int(&mut self, bits: u32) -> u32 {
        self.ty(Op::TypeInt, &[bits, 0])
    }

    pub fn float(&mut self, bits: u32) -> u32 {
        self.ty(Op::TypeFloat, &[bits])
    }

    /// One lane gives the scalar.
    pub fn vector(&mut self, element: u32, lanes: u32) -> u32 {
        if lanes == 1 { element } else { self.ty(Op::TypeVector, &[element, lanes]) }
    }

    pub fn array(&mut self, element: u32, length: i32) -> u32 {
        let length = self.i32(length);
        self.ty(Op::TypeArray, &[element, length])
    }

    pub fn pointer(&mut self, class: StorageClass, pointee: u32) -> u32 {
        self.ty(Op::TypePointer, &[class as u32, pointee])
    }

    pub fn number(&mut self, bits: u32, value: i64) -> u32 {
        let ty = self.int(bits);
        self.value(Op::Constant, ty, &[value as u32, (value >> 32) as u32][..bits.div_ceil(32) as usize])
    }

    pub fn i32(&mut self, value: i32) -> u32 {
        self.number(32, value.into())
    }

    pub fn f32(&mut self, value: f32) -> u32 {
        let ty = self.float(32);
        self.value(Op::Constant, ty, &[value.to_bits()])
    }

    pub fn f32s(&mut self, values: &[f32]) -> u32 {
        let (element, lanes) = (self.float(32), values.iter().map(|&value| self.f32(value)).collect::<Vec<_>>());
        let ty = self.vector(element, lanes.len() as u32);
        self.value(Op::ConstantComposite, ty, &lanes)
    }

    pub fn i32s(&mut self, values: &[i32]) -> u32 {
        let (element, lanes) = (self.int(32), values.iter().map(|&value| self.i32(value)).collect::<Vec<_>>());
        let ty = self.vector(element, lanes.len() as u32);
        self.value(Op::ConstantComposite, ty, &lanes)
    }

    pub fn decorate(&mut self, id: u32, decoration: Decoration, operands: &[u32]) {
        self.add(Op::Decorate, &[&[id, decoration as u32], operands].concat());
    }

    pub fn link(&mut self, id: u32, name: impl AsRef<[u8]>, linkage: LinkageType) {
        self.decorate(id, Decoration::LinkageAttributes, &[string(name), vec![linkage as u32]].concat());
    }

    pub fn global(&mut self, name: impl AsRef<[u8]>, ty: u32, initializer: u32) -> u32 {
        let pointer = self.pointer(StorageClass::CrossWorkgroup, ty);
        let id = self.value(Op::Variable, pointer, &[StorageClass::CrossWorkgroup as u32, initializer]);
        self.link(id, name, LinkageType::Export);
        id
    }

    pub fn text(&mut self, name: &str, text: &str) -> u32 {
        let (byte, bytes) = (self.int(8), text.bytes().map(|byte| self.number(8, byte.into())).collect::<Vec<_>>());
        let ty = self.array(byte, bytes.len() as i32);
        let initializer = self.value(Op::ConstantComposite, ty, &bytes);
        self.global(name, ty, initializer)
    }

    fn begin(&mut self, name: &str, linkage: LinkageType, result: u32, parameters: &[u32]) -> (u32, Vec<u32>) {
        let ty = self.ty(Op::TypeFunction, &[&[result], parameters].concat());
        let id = self.value(Op::Function, result, &[0, ty]);
        self.link(id, name, linkage);
        (id, parameters.iter().map(|&ty| self.value(Op::FunctionParameter, ty, &[])).collect())
    }

    pub fn import(&mut self, name: &str, result: u32, parameters: &[u32]) -> u32 {
        let (id, _) = self.begin(name, LinkageType::Import, result, parameters);
        self.add(Op::FunctionEnd, &[]);
        id
    }

    /// `body` gets the parameters, and gives the value to return.
    pub fn function(
        &mut self,
        name: &str,
        result: u32,
        parameters: &[u32],
        body: impl FnOnce(&mut Self, &[u32]) -> u32,
    ) {
        let (_, parameters) = self.begin(name, LinkageType::Export, result, parameters);
        let label = self.id();
        self.add(Op::Label, &[label]);
        let value = body(self, &parameters);
        if result == self.void() {
            self.add(Op::Return, &[])
        } else {
            self.add(Op::ReturnValue, &[value])
        }
        self.add(Op::FunctionEnd, &[]);
    }

    pub fn opencl(&self, function: OpenclStd100Op, ty: u32, operands: &[u32]) -> Step {
        (Op::ExtInst, ty, [&[self.opencl, function as u32], operands].concat())
    }

    /// Adds a function that must fold to the LLVM constant `expected`.
    pub fn expect_body(&mut self, what: String, ty: u32, expected: &str, body: impl FnOnce(&mut Self) -> u32) {
        self.function(&format!("f{}", self.expectations.len()), ty, &[], |this, _| body(this));
        self.expectations.push((what, expected.to_owned()));
    }

    pub fn expect(&mut self, (op, ty, operands): Step, expected: &str) {
        self.expect_body(format!("{op:?} {operands:?}"), ty, expected, |this| this.value(op, ty, &operands));
    }

    pub fn check(self) {
        let module = llvm::optimized(translate(&self.bytes()));
        let wrong = self.expectations.iter().enumerate().filter_map(|(index, (what, expected))| {
            let actual = llvm::returned(&module, &format!("f{index}"));
            (actual.split_once(' ').filter(|_| !actual.starts_with(['<', '{'])).map_or(actual, |pair| pair.1)
                != expected)
                .then(|| format!("f{index}, {what}: {actual}, not {expected}"))
        });
        assert_eq!(wrong.collect::<Vec<_>>(), [""; 0]);
    }

    pub fn bytes(&self) -> Vec<u8> {
        let mut words = self.words.clone();
        words[3] = self.last_id + 1;
        words.iter().flat_map(|word| word.to_le_bytes()).collect()
    }
}
