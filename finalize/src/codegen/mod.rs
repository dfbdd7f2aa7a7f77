//! Runs LLVM's code generator, less the work that would change nothing.
//!
//! Code generation is most of a link. Its passes are those of `llc`, but some can do nothing for a GPU, and some
//! search every function at length for patterns that few have. A quick look at the function decides on those.

mod invariants;
mod repeats;

use std::cell::Cell;

use offload_llvm::release::Step;
use offload_llvm::{Error, Function, Machine, Module, Output, Treatment};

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
    let reveal = |function: Function| invariants::reveal(module, function);
    let treat = |step| {
        vendor(step).unwrap_or(match step {
            Step::IdleOnGpus => Treatment::Drop,
            Step::ReduceRepeats => Treatment::RunIf(&look_for_repeats),
            // The optimiser has merged the loads, and a cheaper pass follows for the arithmetic.
            Step::MergeAfterRepeats => Treatment::Drop,
            Step::RegroupRepeats => Treatment::RunIf(&had_repeats),
            Step::ReduceLoops => Treatment::Between(&hide, &reveal),
            Step::MergeAfterLoops => Treatment::RunIf(&has_loop),
            Step::RemoveIncompatible | Step::Prepare => Treatment::Run,
        })
    };
    machine.emit(module, output, &|pass, occurrence| Step::of(pass, occurrence).map_or(Treatment::Run, treat))
}
