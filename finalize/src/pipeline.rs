//! The optimisation passes, chosen by what the compiler has already done.

use offload_llvm::{Error, Machine, Module};

const COMBINE: &str = "instcombine<no-verify-fixpoint>";
/// A call in a loop kept the compiler from hoisting and unrolling there.
const LOOPS: &str = "loop-mssa(licm),loop(indvars,loop-deletion,loop-unroll-full)";
const MERGE_BRANCHES: &str = "simplifycfg<forward-switch-cond;switch-range-to-icmp;switch-to-lookup;no-keep-loops;\
                              hoist-common-insts;sink-common-insts>";

/// How much optimisation a unit still needs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Serialize)]
pub(crate) enum Depth {
    /// Clang has optimised it for this target; only library calls are left to inline and clean up after.
    Finish,
    /// A saved Program has simplified it, with no target in mind.
    Optimize,
    /// Clang has optimised each file, but could not look into the others.
    Relink,
    /// Anything else.
    Full,
    /// The caller has bound values. A block size shows only in inlined library code, which must be there from the start.
    Bound,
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
    if level > 1 {
        crate::math_calls::merge(module, machine)?;
    }
    let VendorPasses { after_inlining, last } = vendor;
    // Library code is optimised already. It only has to lose its branches on control constants before it is weighed.
    let inline = |then: &str| {
        let tidy = format!("sroa,{after_inlining},{COMBINE},simplifycfg,early-cse<memssa>,sccp,{LOOPS}{then}");
        let callees_first = "cgscc(inline,function(sroa,instsimplify,simplifycfg))";
        format!("ipsccp,globalopt,{callees_first},elim-avail-extern,globaldce,function({tidy})")
    };
    let pipeline = match (level, depth) {
        (0, _) => "always-inline,elim-avail-extern,globaldce".to_owned(),
        (_, Depth::Finish) => format!("{},{last}", inline(&format!(",loop-unroll<O{level}>,{COMBINE},simplifycfg"))),
        (2.., Depth::Optimize | Depth::Relink) => {
            let propagate = if depth == Depth::Relink { ",sroa,jump-threading,gvn,sccp,memcpyopt,dse" } else { "" };
            let vectorize =
                format!("loop-vectorize,infer-alignment,{COMBINE},{MERGE_BRANCHES},slp-vectorizer,vector-combine");
            let unroll = format!("loop-unroll<O{level}>,sroa<preserve-cfg>,{COMBINE},loop-mssa(licm)");
            let tidy = "infer-address-spaces,div-rem-pairs,simplifycfg<speculate-unpredictables>";
            format!("{},function(sroa,loop(loop-rotate),{vectorize},{unroll},{tidy}),{last}", inline(propagate))
        }
        (_, Depth::Bound) => format!("{},default<O{level}>", inline("")),
        _ => format!("default<O{level}>"),
    };
    machine.optimize(module, &pipeline)
}
