//! Finds the lowest PTX version that can express a module, and writes it in that version.

use offload_linker::{ErrorKind, STATED_PTX_VERSION, Workspace};
use offload_llvm::{Module, Output, Variable, builtins};
use offload_targets::demangle;
use offload_targets::nvptx::{PtxVersion, Sm, Suffix};
use rustc_hash::FxHashMap;

use crate::unit::{Compiled, Compiler, Failure};

/// The version that the module's builtins and inline assembly need, or an error for each that the target lacks.
pub(super) fn needed(module: &Module, sm: Sm, chosen: Option<PtxVersion>) -> Result<PtxVersion, Failure> {
    // Clang's table knows no family targets; they have at most what the same sm with `a` has.
    let listed_as = if sm.suffix() == Suffix::Family { format!("sm_{}a", sm.number()) } else { sm.to_string() };
    let versions = || PtxVersion::all().filter(|&version| version >= sm.min_ptx_version());
    let (mut needed, mut lacking) = (chosen.unwrap_or(sm.min_ptx_version()), Vec::new());
    for function in module.functions() {
        if let Some(builtins::Builtin { name, needs }) = builtins::behind(function).filter(|_| function.is_used()) {
            let holds = |version: &PtxVersion| {
                builtins::holds(needs, |it| it == listed_as || it == format!("ptx{}", version.0))
            };
            let oldest_sm =
                needs.split(['(', '|', ',', ')']).find(|word| word.starts_with("sm_")).unwrap_or("another sm");
            match (versions().find(holds), chosen) {
                (None, _) => {
                    lacking.push((function.name().into(), format!("{sm} lacks {name}, which needs {oldest_sm}")))
                }
                (Some(version), Some(chosen)) if version > chosen => {
                    lacking.push((
                        function.name().into(),
                        format!("{name} needs PTX {version}, but PTX {chosen} was asked for"),
                    ));
                }
                (Some(version), _) => needed = needed.max(version),
            }
        }
    }
    if lacking.is_empty() { Ok(needed) } else { Err(Failure::Uses(ErrorKind::Unsupported, lacking)) }
}

/// Nothing can be read out of inline assembly, so it is taken to need the version that it was compiled for.
pub(super) fn needed_by_assembly(module: &Module) -> Option<PtxVersion> {
    let with_assembly = module.definitions().filter(|it| it.calls().any(|call| call.target().is_inline_assembly()));
    let stated =
        with_assembly.filter_map(|function| function.attributes().string(STATED_PTX_VERSION)?.parse().ok()).max()?;
    PtxVersion::all().filter(|&version| version <= stated).max()
}

/// No table lists all that the back end needs a newer version for, so if it refuses, it is asked about the others.
pub(super) fn emit(
    compiler: &Compiler,
    module: &Module,
    workspace: &mut Workspace,
    unit: &mut Compiled,
) -> Result<(), Failure> {
    let settings = &compiler.linked.settings;
    let mut emit_as = |module: &Module, version: PtxVersion| {
        let machine = workspace.machine(
            settings.target.triple(),
            &settings.target.processor(),
            &format!("+ptx{}", version.0),
            settings.level,
        );
        let skip = std::env::var("SKIP").unwrap_or_default();
        machine.emit(module, Output::Assembly, |pass| !skip.split(',').any(|it| !it.is_empty() && it == pass))
    };
    let is_open = compiler.job.options.ptx_version.is_none();
    let lowest =
        PtxVersion(unit.ptx_version).max(needed_by_assembly(module).filter(|_| is_open).unwrap_or(PtxVersion(0)));
    let is_plain = |it: &offload_llvm::Function| is_in_every_version(&it.name());
    let spare = (is_open && !module.functions().filter(|it| it.is_intrinsic()).all(|it| is_plain(&it))
        || is_open && has_dynamic_stack(module))
    .then(|| module.to_bitcode());
    let refusal = match emit_as(module, lowest) {
        Ok(code) => return Ok((unit.code, unit.ptx_version) = (code, lowest.0)),
        Err(refusal) => refusal,
    };
    let Some(spare) = spare.map(std::sync::Arc::<[u8]>::from) else { return Err(refusal.into()) };
    let mut attempt = |version| {
        let module = offload_llvm::Context::default().open_bitcode(spare.clone())?;
        module.definitions().try_for_each(|function| module.read_body(function))?;
        emit_as(&module, version)
    };
    let newer: Vec<_> = PtxVersion::all().filter(|&version| version > lowest).collect();
    newer.last().map_or(Err(refusal), |&newest| attempt(newest))?;
    let version = newer[newer.partition_point(|&version| attempt(version).is_err()).min(newer.len() - 1)];
    (unit.code, unit.ptx_version) = (attempt(version)?, version.0);
    Ok(())
}

/// Whether an intrinsic is common and old enough that keeping a spare copy of the module for it would be a waste.
fn is_in_every_version(name: &str) -> bool {
    let common = ["read.ptx.sreg.tid", "read.ptx.sreg.ntid", "read.ptx.sreg.ctaid", "read.ptx.sreg.nctaid"];
    name.strip_prefix("llvm.nvvm.")
        .map_or(!name.starts_with("llvm.stack"), |rest| common.iter().any(|it| rest.starts_with(it)))
}

fn has_dynamic_stack(module: &Module) -> bool {
    let is_dynamic =
        |it: offload_llvm::Instruction| it.opcode() == offload_llvm::Opcode::LLVMAlloca && !it.operand(0).is_constant();
    module.definitions().flat_map(|function| function.instructions()).any(is_dynamic)
}

/// PTX declares a variable before its use, so it cannot have two whose values hold each other's addresses.
pub(super) fn refuse_cycles(module: &Module) -> Result<(), Failure> {
    let uses = |variable: Variable| -> Vec<Variable> {
        variable
            .initializer()
            .into_iter()
            .flat_map(crate::trace::globals_in)
            .filter_map(|it| it.as_variable())
            .collect()
    };
    let mut is_finished = FxHashMap::default();
    for start in module.variables() {
        let mut path = vec![(start, uses(start))];
        is_finished.entry(start).or_insert(false);
        while let Some((variable, pending)) = path.last_mut() {
            let Some(next) = pending.pop() else {
                is_finished.insert(*variable, true);
                path.pop();
                continue;
            };
            match is_finished.get(&next) {
                Some(true) => {}
                None => {
                    is_finished.insert(next, false);
                    path.push((next, uses(next)));
                }
                Some(false) => {
                    let cycle = path.iter().map(|step| step.0).skip_while(|&it| it != next).chain([next]);
                    let cycle = cycle.map(|it| demangle(&it.name())).collect::<Vec<_>>().join(" -> ");
                    let message =
                        format!("PTX cannot express variables whose initializers refer to each other: {cycle}");
                    return Err(Failure::In { kind: ErrorKind::Unsupported, function: next.name().into(), message });
                }
            }
        }
    }
    Ok(())
}
