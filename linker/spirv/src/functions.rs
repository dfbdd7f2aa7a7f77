//! Function signatures, declarations and headers.

use rustc_hash::FxHashMap;
use spirv::ExecutionMode;

use crate::attributes::{self, Role};
use crate::body::Body;
use crate::command_line::CommandLine;
use crate::constants::Constants;
use crate::error::{Result, malformed};
use crate::module::{Function, Module};
use crate::output::{Budget, Output};
use crate::symbols::{Linkage, Symbol, Symbols};
use crate::types::Types;
use crate::value::{CONSTANT, FLAT, List, PRIVATE, Type, append, word_if};

// These intrinsics have fixed pointer types, which keep their amdgcn numbers in generic IR. Some producers write those
// numbers, others the storage classes that are meant.
const RETURN_ADDRESS_SPACE_4: [&[u8]; 5] =
    [b"dispatch.ptr", b"implicitarg.ptr", b"queue.ptr", b"kernarg.segment.ptr", b"implicit.buffer.ptr"];
const TAKE_ADDRESS_SPACE_0: [&[u8]; 4] = [b"is.shared", b"is.private", b"flat.prefetch", b"flat.load.monitor."];

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Ordinary,
    Intrinsic,
    /// Stands for this `atomicrmw` operation.
    WrappingAtomic(&'static str),
}

pub struct Callee<'a> {
    pub symbol: &'a Symbol,
    pub kind: Kind,
    pub result: Type,
    pub parameters: Vec<Type>,
}

/// All that a function's body can refer to.
pub struct Functions<'a> {
    pub module: &'a Module<'a>,
    pub types: &'a Types,
    pub constants: &'a Constants<'a>,
    pub command_line: &'a CommandLine,
    pub budget: &'a Budget,
    symbols: &'a Symbols,
    callees: FxHashMap<u32, Callee<'a>>,
}

impl<'a> Functions<'a> {
    pub fn declare(
        module: &'a Module,
        symbols: &'a Symbols,
        types: &'a Types,
        constants: &'a Constants,
        command_line: &'a CommandLine,
        budget: &'a Budget,
    ) -> Result<Self> {
        let mut callees = FxHashMap::default();
        for function in &module.functions {
            let symbol = symbols.get(function.id)?;
            callees.insert(function.id, signature(function, symbol, module, types).map_err(|e| symbol.blame(e))?);
        }
        Ok(Self { module, types, constants, command_line, budget, symbols, callees })
    }

    pub fn callee(&self, id: u32) -> Result<&Callee<'a>> {
        self.callees.get(&id).ok_or_else(|| malformed!("%{id} is not a function"))
    }

    pub fn write_all(&self, output: &mut Output) -> Result<()> {
        for function in &self.module.functions {
            if let Some(symbol) = self.symbols.owned_by(function.id) {
                self.write(function, output).map_err(|error| symbol.blame(error))?;
            }
        }
        Ok(())
    }

    fn write(&self, function: &Function<'a>, output: &mut Output) -> Result<()> {
        let callee = self.callee(function.id)?;
        let Callee { symbol, result, parameters, .. } = callee;
        match callee.kind {
            Kind::WrappingAtomic(_) => {}
            Kind::Intrinsic => {
                let result =
                    self.types.struct_members(*result).map_or(result.to_string(), |m| format!("{{{}}}", List(m)));
                self.budget.spend(result.len())?;
                append!(output.text, "declare {result} {}({})\n", symbol.reference, List(parameters));
            }
            Kind::Ordinary => {
                self.write_header(function, callee, output)?;
                if !symbol.linkage.is_import() {
                    Body::write(self, function, callee, output)?;
                }
                output.text.push('\n');
            }
        }
        Ok(())
    }

    fn write_header(&self, function: &Function, callee: &Callee, output: &mut Output) -> Result<()> {
        let Callee { symbol, result, .. } = callee;
        let (is_kernel, is_import) = (symbol.entry_point.is_some(), symbol.linkage.is_import());
        let role = match (is_kernel, is_import) {
            (true, _) => Role::Kernel,
            (false, true) => Role::Import,
            (false, false) => Role::Definition,
        };
        append!(
            output.text,
            "{} {}{} {}{result} {}(",
            if is_import { "declare" } else { "define" },
            // Nothing in the module calls a kernel, so it must not be discardable.
            if is_kernel && symbol.linkage == Linkage::LinkOnceOdr { "weak_odr " } else { symbol.linkage.keyword() },
            if is_kernel { "spir_kernel" } else { "spir_func" },
            attributes::of_value(function.header, role, self.module, self.types)?,
            symbol.reference,
        );
        for (index, (ty, &parameter)) in callee.parameters.iter().zip(&function.parameters).enumerate() {
            let attributes = attributes::of_value(parameter, role, self.module, self.types)?;
            let noundef = word_if(is_kernel && ty.bits() != 0, "noundef ");
            append!(output.text, "{}{ty} {noundef}{attributes}%{index}", word_if(index != 0, ", "));
        }
        let attributes = attributes::of_function(function, is_kernel, self.module, self.command_line, self.budget)?;
        let group = output.attribute_group(attributes);
        append!(output.text, ") #{group}");

        for (mode, name) in [(ExecutionMode::MaxWorkgroupSizeINTEL, "max"), (ExecutionMode::LocalSize, "reqd")] {
            if let Some([x, y, z]) = symbol.entry_point.and_then(|id| self.module.execution_mode(id, mode)) {
                append!(output.text, " !{name}_work_group_size !{{i32 {x}, i32 {y}, i32 {z}}}");
            }
        }
        Ok(())
    }
}

fn signature<'a>(function: &Function, symbol: &'a Symbol, module: &Module, types: &Types) -> Result<Callee<'a>> {
    let mut result = types.get(function.header.word(0)?)?;
    let declared = module.expect(function.header.word(3)?, spirv::Op::TypeFunction)?.words_from(2);
    if declared.len() != function.parameters.len() {
        return Err(malformed!("the parameters do not match the function's type"));
    }
    let mut parameters = function.parameters.iter().map(|p| types.sized(p.word(0)?)).collect::<Result<Vec<_>>>()?;
    // A kernel's arguments are in constant memory, whatever the module says. The body works on a copy.
    for (ty, &parameter) in parameters.iter_mut().zip(&function.parameters) {
        if symbol.entry_point.is_some() && attributes::is_by_value(parameter, module) {
            *ty = Type::pointer(CONSTANT);
        }
    }
    if let Some(name) = symbol.name.strip_prefix(b"llvm.amdgcn.") {
        if RETURN_ADDRESS_SPACE_4.contains(&name) {
            result = Type::pointer(FLAT);
        }
        if let Some(pointer) =
            parameters.first_mut().filter(|_| TAKE_ADDRESS_SPACE_0.iter().any(|start| name.starts_with(start)))
        {
            *pointer = Type::pointer(PRIVATE);
        }
    }
    let kind = match &symbol.name {
        name if name.starts_with(b"llvm.") => Kind::Intrinsic,
        name if name.starts_with(b"__translate_spirv_atomic_uinc_wrap") => Kind::WrappingAtomic("uinc_wrap"),
        name if name.starts_with(b"__translate_spirv_atomic_udec_wrap") => Kind::WrappingAtomic("udec_wrap"),
        _ => Kind::Ordinary,
    };
    Ok(Callee { symbol, kind, result, parameters })
}
