//! The optimisation passes, chosen by what the compiler has already done.

use offload_llvm::{Error, Machine, Module};

/// How much optimisation a unit still needs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Serialize)]
pub(crate) enum Depth {
    /// Clang has optimised it for this target; only library calls are left to inline and clean up after.
    Finish,
    /// A saved Program has simplified it, with no target in mind.
    Optimize,
    /// Anything else.
    Full,
}

/// A vendor's own passes.
pub(crate) struct VendorPasses {
    /// For each function, once its callees are inlined.
    pub after_inlining: &'static str,
    /// For the module, at the end.
    pub last: &'static str,
}

pub(crate) fn optimize(
    module: &Module,
    machine: &Machine,
    level: u8,
    depth: Depth,
    vendor: &VendorPasses,
) -> Result<(), Error> {
    if module.definitions().next().is_none() {
        return Ok(());
    }
    let VendorPasses { after_inlining, last } = vendor;
    let over = std::env::var(format!("P_{depth:?}")).ok();
    let pipeline = match (level, depth) {
        (0, _) => "always-inline,elim-avail-extern,globaldce".to_owned(),
        _ if over.is_some() => over.unwrap_or_default().replace("AFTER", after_inlining).replace("LAST", last),
        (_, Depth::Finish) => format!(
            "ipsccp,globalopt,cgscc(inline,function(sroa,{after_inlining},instcombine<no-verify-fixpoint>,simplifycfg,early-cse<memssa>)),elim-avail-extern,globaldce,{last}"
        ),
        _ => format!("default<O{level}>"),
    };
    machine.optimize(module, &pipeline)
}
