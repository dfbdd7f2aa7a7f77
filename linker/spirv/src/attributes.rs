//! The attributes of functions and their parameters.

use std::collections::BTreeSet;

use rustc_hash::FxHashSet;
use spirv::{Decoration, FunctionControl, FunctionParameterAttribute, Op};

use crate::binary::Instruction;
use crate::command_line::CommandLine;
use crate::error::Result;
use crate::module::{Function, Module, Producer};
use crate::output::Budget;
use crate::types::Types;
use crate::value::{Quoted, Type, append, word_if};

const AUX_FUNCTION_ATTRIBUTE: u32 = 1;
const UNIFORM_WORK_GROUPS: &str = r#""uniform-work-group-size"="#;

/// The keywords that are taken from AuxData. Others are hints that are safe to lose, and may be unknown to LLVM.
const KEYWORDS: [&str; 22] = [
    "alwaysinline",
    "cold",
    "convergent",
    "hot",
    "inlinehint",
    "memory(none)",
    "memory(read)",
    "minsize",
    "mustprogress",
    "nocallback",
    "noduplicate",
    "nofree",
    "noinline",
    "nomerge",
    "norecurse",
    "noreturn",
    "nosync",
    "nounwind",
    "optnone",
    "optsize",
    "strictfp",
    "willreturn",
];

/// What a function is to its module.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    Kernel,
    /// A device function with a body.
    Definition,
    Import,
}

pub fn of_function(
    function: &Function,
    is_kernel: bool,
    module: &Module,
    command_line: &CommandLine,
    budget: &Budget,
) -> Result<String> {
    let control = FunctionControl::from_bits_retain(function.header.word(2)?);
    let mut attributes = from_aux_data(function.id, module, budget)?;
    if attributes.is_empty() {
        attributes.extend(["convergent", "nounwind"].map(String::from));
        attributes.extend(command_line.function_attributes.iter().cloned());
        if command_line.must_progress && !function.body.is_empty() && !may_spin_forever(function, module) {
            attributes.insert("mustprogress".into());
        }
        // The backends swap the meanings of these two, so only what both promise holds.
        if control.intersects(FunctionControl::PURE | FunctionControl::CONST) {
            attributes.insert("memory(read)".into());
        }
    }
    if control.contains(FunctionControl::OPT_NONE_EXT) {
        attributes.insert("optnone".into());
    }
    if control.contains(FunctionControl::DONT_INLINE) || attributes.contains("optnone") {
        attributes.insert("noinline".into());
    } else if control.contains(FunctionControl::INLINE) {
        attributes.insert("alwaysinline".into());
    }
    if is_kernel && !attributes.iter().any(|attribute| attribute.starts_with(UNIFORM_WORK_GROUPS)) {
        attributes.insert(format!("{UNIFORM_WORK_GROUPS}\"{}\"", command_line.uniform_work_groups));
    }
    let text = Vec::from_iter(attributes).join(" ");
    budget.spend(text.len())?;
    Ok(text)
}

fn from_aux_data(id: u32, module: &Module, budget: &Budget) -> Result<BTreeSet<String>> {
    let string = |id| -> Result<Vec<u8>> {
        let text = module.expect(id, Op::String)?.string(1)?.0;
        budget.spend(text.len())?;
        Ok(text)
    };
    let mut attributes = BTreeSet::new();
    for record in module.annotations(id).filter(|a| a.op == Op::ExtInst && a.word(3) == Ok(AUX_FUNCTION_ATTRIBUTE)) {
        let key = string(record.word(5)?)?;
        match (&key[..], record.operands.get(6)) {
            // They name no real GPU, and are most of the text.
            (b"target-features" | b"target-cpu", _) => {}
            (b"uniform-work-group-size", None) => _ = attributes.insert(format!("{UNIFORM_WORK_GROUPS}\"true\"")),
            (_, Some(&value)) => _ = attributes.insert(format!("{}={}", Quoted(&key), Quoted(&string(value)?))),
            (_, None) if KEYWORDS.iter().any(|keyword| keyword.as_bytes() == key) => {
                attributes.insert(key.escape_ascii().to_string());
            }
            // A string attribute without a value is told from a keyword by its hyphen.
            (_, None) => attributes.extend(key.contains(&b'-').then(|| Quoted(&key).to_string())),
        }
    }
    Ok(attributes)
}

/// Whether there may be a loop such as `while (true) {}`, the one kind that C++ lets run forever with no effect.
fn may_spin_forever(function: &Function, module: &Module) -> bool {
    let mut empty_blocks = FxHashSet::default();
    function.body.windows(2).any(|pair| match pair {
        [label, branch] if label.op == Op::Label => match branch.op {
            Op::Branch => {
                empty_blocks.insert(label.operands);
                empty_blocks.contains(branch.operands)
            }
            Op::BranchConditional => branch.word(0).and_then(|id| module.expect(id, Op::ConstantTrue)).is_ok(),
            _ => false,
        },
        _ => false,
    })
}

fn stated<'a>(id: u32, module: &Module<'a>) -> impl Iterator<Item = FunctionParameterAttribute> {
    let numbers =
        module.decorations(id, Decoration::FuncParamAttr).filter_map(|decoration| decoration.operands.first());
    numbers.filter_map(|&number| FunctionParameterAttribute::from_u32(number))
}

pub fn is_by_value(parameter: Instruction, module: &Module) -> bool {
    parameter.word(1).is_ok_and(|id| stated(id, module).any(|attribute| attribute == FunctionParameterAttribute::ByVal))
}

/// How a small integer is widened for a call, given what the module states. It is empty or ends in a space.
pub fn extension(ty: Type, stated: impl IntoIterator<Item = FunctionParameterAttribute>) -> &'static str {
    for attribute in stated {
        match attribute {
            FunctionParameterAttribute::Zext if ty.is_int() => return "zeroext ",
            FunctionParameterAttribute::Sext if ty.is_int() => return "signext ",
            _ => {}
        }
    }
    word_if(ty == Type::BOOL, "zeroext ")
}

/// The attributes of a parameter, or of the result if given the OpFunction. Each ends in a space.
pub fn of_value(value: Instruction, role: Role, module: &Module, types: &Types) -> Result<String> {
    use FunctionParameterAttribute::*;
    let (type_id, id) = (value.word(0)?, value.word(1)?);
    let ty = types.get(type_id)?;
    let is_parameter = value.op == Op::FunctionParameter;
    let mut text = String::new();
    // LLVM 22's backend writes Zext on a parameter, but drops Sext. Clang gives each small integer one of the two.
    let may_lack_sext =
        is_parameter && module.producer != Producer::Translator && ty.lanes == 0 && matches!(ty.bits(), 8 | 16);
    text.push_str(match role {
        // An indirect call may not say how to extend its arguments, so a device function must not count on it.
        Role::Definition if is_parameter => "",
        // With the results of imports it is the same: they may be SPIR-V's, which lost how to extend them.
        Role::Import if !is_parameter => "",
        Role::Import => extension(ty, stated(id, module).chain(may_lack_sext.then_some(Sext))),
        Role::Definition | Role::Kernel => extension(ty, stated(id, module)),
    });
    for attribute in stated(id, module) {
        match attribute {
            NoAlias if ty.is_pointer() => text.push_str("noalias "),
            ByVal if is_parameter => append!(text, "byref({}) ", types.pointee(type_id)?),
            Sret if is_parameter => append!(text, "sret({}) ", types.pointee(type_id)?),
            NoCapture if is_parameter && ty.is_pointer() => text.push_str("captures(none) "),
            NoWrite | NoReadWrite if is_parameter && ty.is_pointer() => text.push_str("readonly "),
            _ => {}
        }
    }
    if is_parameter && ty.is_pointer() {
        if let Some(alignment) = module.decoration_word(id, Decoration::Alignment) {
            append!(text, "align {alignment} ");
        }
        if let Some(bytes @ 1..) = module.decoration_word(id, Decoration::MaxByteOffset) {
            append!(text, "dereferenceable({bytes}) ");
        }
    }
    Ok(text)
}
