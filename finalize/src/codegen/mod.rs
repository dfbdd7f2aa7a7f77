//! Runs LLVM's code generator, less the work that would change nothing.
//!
//! Code generation is most of a link. Its passes are those of `llc`, but some can do nothing for a GPU, and some
//! search every function at length for patterns that few have. A quick look at the function decides on those.

mod invariants;
mod repeats;

use std::cell::{Cell, OnceCell};

use offload_llvm::release::{Step, passes};
use offload_llvm::{Error, Function, Machine, Module, Output, Treatment};

use crate::survey;

/// A function with this many instructions may have no register to spare.
const LARGE_FUNCTION: usize = 600;

pub(crate) fn is_large(function: Function) -> bool {
    function.instructions().nth(LARGE_FUNCTION).is_some()
}

pub(crate) fn has_loop(function: Function) -> bool {
    !invariants::innermost_loops(function).is_empty()
}

/// `vendor` has the first word on each step.
pub(crate) fn emit<'a>(
    module: &Module,
    machine: &Machine,
    output: Output,
    vendor: impl Fn(Step) -> Option<Treatment<'a>>,
) -> Result<Vec<u8>, Error> {
    let has_repeats = Cell::new(false);
    let look_for_repeats = |function| {
        has_repeats.set(repeats::are_present(function));
        has_repeats.get()
    };
    let had_repeats = |_| has_repeats.get();
    let hide = |function: Function| invariants::hide(module, function);
    let failure = OnceCell::new();
    let reveal_and_merge = |function: Function| {
        invariants::reveal(module, function);
        // Strength reduction computes some values twice. The back end merges them too late to save their registers.
        if has_loop(function)
            && survey::is_short_of_registers(module, function)
            && let Err(error) = machine.optimize_function(module, function, passes::MERGE_VALUES)
        {
            failure.get_or_init(|| error);
        }
    };
    let treat = |step| {
        vendor(step).unwrap_or(match step {
            Step::IdleOnGpus => Treatment::Drop,
            Step::ReduceRepeats => Treatment::RunIf(&look_for_repeats),
            // The optimiser has merged the loads, and cheaper passes merge the arithmetic.
            Step::NumberValues => Treatment::Drop,
            Step::RegroupRepeats => Treatment::RunIf(&had_repeats),
            Step::ReduceLoops => Treatment::Between(&hide, &reveal_and_merge),
            Step::RemoveIncompatible | Step::Prepare => Treatment::Run,
        })
    };
    let code = machine.emit(module, output, &|pass, nth| Step::of(pass, nth).map_or(Treatment::Run, treat));
    match failure.into_inner() {
        Some(error) => Err(error),
        None => code,
    }
}
