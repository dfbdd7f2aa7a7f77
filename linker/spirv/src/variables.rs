//! Module-level variables.

use spirv::{Decoration, Op};

use crate::binary::Instruction;
use crate::constants::{Constants, PREDICATE_MAP};
use crate::error::{Result, malformed};
use crate::module::{Module, Producer, initializer};
use crate::output::Output;
use crate::symbols::{Linkage, Symbol, Symbols};
use crate::types::Types;
use crate::value::{CONSTANT, Element, FLAT, GLOBAL, LDS, List, Optional, Type, append, word_if};

pub fn write_all(
    module: &Module,
    symbols: &Symbols,
    types: &Types,
    constants: &mut Constants,
    output: &mut Output,
) -> Result<()> {
    let mut kept = Vec::new();
    for &variable in &module.variables {
        let id = variable.word(1)?;
        let Some(symbol) = symbols.owned_by(id).filter(|symbol| symbol.name != PREDICATE_MAP) else { continue };
        let pointer = types.get(variable.word(0)?)?;
        let is_external = pointer == Type::pointer(GLOBAL) && is_externally_initialized(module, id, symbol);
        write(variable, symbol, is_external, module, types, constants, &mut output.text)
            .map_err(|e| symbol.blame(e))?;
        if is_external && !symbol.linkage.is_import() || symbol.name == b"llvm.cmdline" {
            let flat = Type::pointer(FLAT);
            kept.push(format!("{flat} addrspacecast ({pointer} {} to {flat})", symbol.reference));
        }
    }
    // The backends drop the list by which clang keeps the variables that only the host uses.
    if !kept.is_empty() && symbols.id_of(b"llvm.compiler.used").is_none() {
        append!(
            output.text,
            "@llvm.compiler.used = appending addrspace(1) global [{} x ptr addrspace(4)] [{}], section \"llvm.metadata\"\n",
            kept.len(),
            List(&kept)
        );
    }
    Ok(())
}

fn write(
    variable: Instruction,
    symbol: &Symbol,
    is_externally_initialized: bool,
    module: &Module,
    types: &Types,
    constants: &mut Constants,
    text: &mut String,
) -> Result<()> {
    let id = variable.word(1)?;
    let Type { element: Element::Pointer(space), lanes: 0 } = types.get(variable.word(0)?)? else {
        return Err(malformed!("the variable's type is not a pointer"));
    };
    let ty = types.held_by(variable)?;
    let is_constant = space == CONSTANT || module.has_decoration(id, Decoration::Constant);
    let is_literal = [&b".str"[..], b"__const."].iter().any(|prefix| symbol.name.starts_with(prefix));

    let (linkage, section) = match &symbol.name[..] {
        b"llvm.used" | b"llvm.compiler.used" => ("appending ", Some("\"llvm.metadata\"")),
        b"llvm.global_ctors" | b"llvm.global_dtors" => ("appending ", None),
        b"llvm.global.annotations" => ("appending ", Some("\"llvm.metadata\"")),
        b"llvm.cmdline" => ("private ", Some("\".llvmcmd\"")),
        b"llvm.embedded.module" => ("private ", Some("\".llvmbc\"")),
        _ if symbol.linkage == Linkage::Internal && is_constant && is_literal => ("private unnamed_addr ", None),
        _ => (symbol.linkage.keyword(), None),
    };
    // LLVM 22's backend drops the alignment of dynamic LDS, which may be used as any vector type.
    let is_dynamic_lds = space == LDS && symbol.linkage.is_import();
    let alignment = module.decoration_word(id, Decoration::Alignment).or(is_dynamic_lds.then_some(16));
    let value = match initializer(variable) {
        _ if symbol.linkage.is_import() => None,
        Some(id) => Some(constants.initializer(id, ty)?),
        None => Some(if space == LDS { "undef" } else { "zeroinitializer" }.to_owned()),
    };
    append!(
        *text,
        "{} = {linkage}addrspace({space}) {}{} {ty}{}{}{}\n",
        symbol.reference,
        word_if(is_externally_initialized, "externally_initialized "),
        if is_constant { "constant" } else { "global" },
        Optional(" ", value),
        Optional(", section ", section),
        Optional(", align ", alignment),
    );
    Ok(())
}

fn is_externally_initialized(module: &Module, id: u32, symbol: &Symbol) -> bool {
    // The translator gives the id of a string where the grammar has the string itself.
    let is_marker = |decoration: Instruction| {
        let by_id = decoration.word(0).and_then(|id| module.expect(id, Op::String)?.string(1));
        by_id.or_else(|_| decoration.string(0)).is_ok_and(|(text, _)| text == b"externally_initialized")
    };
    if module.has_decoration(id, Decoration::HostAccessINTEL)
        || module.decorations(id, Decoration::UserTypeGOOGLE).any(is_marker)
    {
        return true;
    }
    // With no marks, the host may write whatever it can name. It cannot name vtables or a function's statics.
    let compiler_made: [&[u8]; 4] = [b"llvm.", b"__hip_cuid_", b"_ZT", b"_ZZ"];
    module.producer == Producer::Backend22
        && matches!(symbol.linkage, Linkage::Export | Linkage::Weak | Linkage::LinkOnceOdr)
        && !compiler_made.iter().any(|prefix| symbol.name.starts_with(prefix))
}
