//! The optimisation passes, chosen by what the compiler has already done.
//!
//! Optimised input needs little more than its library calls inlined. But on AMD even the thread's index is such a call,
//! so the compiler could not tell which addresses are equal or adjacent. Most functions have registers to spare, and
//! get only the passes that a look at them shows to have work. In the others, any change in the order of the passes
//! moves the number of registers, up as often as down. They get the passes of lld's link-time optimiser, in its order.

use offload_llvm::{Error, Function, Machine, Module};

use crate::{codegen, math_calls, survey, unrolled};

const COMBINE: &str = "instcombine<no-verify-fixpoint>";
const MEMORY: &str = "gvn,memcpyopt,dse";
/// What bounds an index also bounds a loop, which is then not unrolled for lengths that it cannot have.
const DECIDE_BRANCHES: &str = "constraint-elimination";
/// A call in a loop kept the compiler from hoisting and unrolling there.
const HOIST: &str = "loop-mssa(licm)";
const COUNT_LOOPS: &str = "loop(indvars,loop-deletion,loop-unroll-full)";
const VECTORIZE_LOOPS: &str = "loop(loop-rotate),loop-vectorize,infer-alignment";
const VECTORIZE_BLOCKS: &str = "slp-vectorizer,vector-combine";
const MERGE_BRANCHES: &str = "simplifycfg<forward-switch-cond;switch-range-to-icmp;switch-to-lookup;no-keep-loops;\
                              hoist-common-insts;sink-common-insts>";
const LAST_TOUCHES: &str = "loop-mssa(licm),infer-address-spaces,div-rem-pairs,simplifycfg<speculate-unpredictables>";
/// The compiler could not change the parameters of a function that other files might call. A value that is passed by
/// its address takes scratch.
const ACROSS_CALLS: &str = "cgscc(function-attrs,argpromotion,function(sroa)),deadargelim,globalopt";

/// How much optimisation a unit still needs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Serialize)]
pub(crate) enum Depth {
    /// Clang has optimised it for this target; only library calls are left to inline and clean up after.
    Finish,
    /// A saved Program has simplified it, with no target in mind.
    Optimize,
    /// Clang has optimised each file, but could not look into the others.
    Relink,
    /// Clang has optimised it, but the caller has bound values or changed the numerics.
    Redo,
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
    if level == 0 {
        return machine.optimize(module, "always-inline,elim-avail-extern,globaldce");
    }
    if level > 1 {
        math_calls::merge(module, machine)?;
    }
    unrolled::mark_loops(module);

    let optimizer = Optimizer { module, machine, level, vendor };
    match (level, depth) {
        (_, Depth::Finish) | (2.., Depth::Optimize | Depth::Relink) => {
            optimizer.inline(depth)?;
            for function in module.definitions() {
                match depth {
                    Depth::Finish => optimizer.finish(function)?,
                    Depth::Optimize => optimizer.fit_to_target(function)?,
                    _ => optimizer.relink(function)?,
                }
            }
            machine.optimize(module, vendor.last)?;
        }
        (_, Depth::Redo | Depth::Bound) => {
            optimizer.inline(depth)?;
            for function in module.definitions() {
                optimizer.clean_up(function)?;
            }
            // The default pipeline would merge the loads that its first run left apart, at any distance.
            if depth == Depth::Redo && module.definitions().any(|function| survey::repeats_many_loads(module, function))
            {
                for function in module.definitions() {
                    optimizer.relink(function)?;
                }
                machine.optimize(module, vendor.last)?;
            } else {
                machine.optimize(module, &format!("default<O{level}>"))?;
            }
        }
        _ => machine.optimize(module, &format!("default<O{level}>"))?,
    }
    optimizer.rule_out_recursion()
}

struct Optimizer<'a> {
    module: &'a Module,
    machine: &'a Machine,
    level: u8,
    vendor: &'a VendorPasses,
}

impl Optimizer<'_> {
    fn inline(&self, depth: Depth) -> Result<(), Error> {
        let has_pointer_call = |function: Function| function.calls().any(|call| call.is_indirect());
        let callees_first = if depth != Depth::Finish && self.module.definitions().any(has_pointer_call) {
            // Inlining may show where a pointer leads, and that callee can then be inlined too.
            format!("cgscc(devirt<4>(inline,function(sroa,{COMBINE},gvn,simplifycfg)))")
        } else {
            // Library code is optimised already. It only has to lose its branches on control constants.
            "cgscc(inline,function(sroa,instsimplify,simplifycfg))".to_owned()
        };
        // Without the summary, which is empty, the inliner ignores that a function such as `free` is `cold`.
        let passes = format!("ipsccp,globalopt,require<profile-summary>,{callees_first},elim-avail-extern,globaldce");
        self.machine.optimize(self.module, &passes)?;
        if self.has_callees() {
            self.machine.optimize(self.module, ACROSS_CALLS)?;
        }
        Ok(())
    }

    /// For a function that the compiler has optimised with all in view but the libraries.
    fn finish(&self, function: Function) -> Result<(), Error> {
        if self.is_short_of_registers(function) {
            return self.finish_as_lld_does(function);
        }
        self.clean_up(function)?;
        // Merged values live longer.
        if self.is_short_of_registers(function) {
            return self.finish_as_lld_does(function);
        }
        let unroll = self.unroll();
        let mut passes = self.passes_with_work(function);
        if codegen::has_loop(function) {
            passes.extend([COUNT_LOOPS, &unroll]);
        }
        // A call to an undefined function is an error unless it is found to be dead.
        if passes.is_empty() && !survey::calls_out(function) {
            return Ok(());
        }
        passes.extend(["sccp", COMBINE, "simplifycfg"]);
        self.run(function, &passes)
    }

    /// Leaves out those of lld's passes that find nothing new in such a function.
    fn finish_as_lld_does(&self, function: Function) -> Result<(), Error> {
        let simplify = [self.vendor.after_inlining, COMBINE, "aggressive-instcombine", DECIDE_BRANCHES, "sroa"];
        let loops = [HOIST, MEMORY, COUNT_LOOPS, &self.unroll(), COMBINE, MERGE_BRANCHES];
        let blocks = ["sccp", VECTORIZE_BLOCKS, "infer-alignment", COMBINE];
        self.run(function, &[&simplify[..], &loops, &blocks].concat())
    }

    /// For a function of a saved Program.
    fn fit_to_target(&self, function: Function) -> Result<(), Error> {
        self.clean_up(function)?;
        let unroll = self.unroll();
        let mut passes = self.passes_with_work(function);
        passes.extend([COUNT_LOOPS, "sroa", VECTORIZE_LOOPS, COMBINE, MERGE_BRANCHES, VECTORIZE_BLOCKS]);
        passes.extend([&unroll, COMBINE, LAST_TOUCHES]);
        self.run(function, &passes)
    }

    /// For a function into which those of other files may have been inlined. The order is lld's.
    fn relink(&self, function: Function) -> Result<(), Error> {
        let simplify = [self.vendor.after_inlining, COMBINE, "aggressive-instcombine", DECIDE_BRANCHES];
        let propagate = ["jump-threading", "sroa", "tailcallelim", HOIST, MEMORY];
        let loops = [COUNT_LOOPS, VECTORIZE_LOOPS, &self.unroll(), COMBINE];
        let blocks = [MERGE_BRANCHES, "sccp", VECTORIZE_BLOCKS, "infer-alignment", COMBINE, LAST_TOUCHES];
        self.run(function, &[&simplify[..], &propagate, &loops, &blocks].concat())
    }

    fn clean_up(&self, function: Function) -> Result<(), Error> {
        self.run(function, &[self.vendor.after_inlining, "early-cse", COMBINE, "simplifycfg"])
    }

    /// Of the passes that remove repeated work, those that could find some in a function that has been cleaned up.
    fn passes_with_work(&self, function: Function) -> Vec<&'static str> {
        let (revisits_memory, has_loop) = (survey::revisits_memory(function), codegen::has_loop(function));
        let mut passes = Vec::new();
        // Unlike `gvn`, this pass merges loads at any distance. There must be room to keep all their values.
        if revisits_memory && survey::has_room_for_repeated_loads(self.module, function) {
            passes.push("early-cse<memssa>");
        }
        if has_loop {
            passes.extend([DECIDE_BRANCHES, HOIST]);
        }
        if revisits_memory {
            passes.push(MEMORY);
        } else if has_loop {
            passes.push("gvn");
        }
        passes
    }

    /// AMD's back end gives a kernel a dynamic stack unless all that it calls is `norecurse`. Those functions also need
    /// not save the registers that their callers leave alone.
    fn rule_out_recursion(&self) -> Result<(), Error> {
        if !self.has_callees() {
            return Ok(());
        }
        // Nothing can call a kernel, but only some front ends say so.
        for kernel in self.module.definitions().filter(|function| function.is_kernel()) {
            kernel.attributes().add(self.module.context().attribute("norecurse", 0));
        }
        self.machine.optimize(self.module, "globaldce,rpo-function-attrs,norecurse-lto-inference")
    }

    fn has_callees(&self) -> bool {
        self.module.definitions().any(|function| !function.is_kernel())
    }

    fn is_short_of_registers(&self, function: Function) -> bool {
        self.level > 1 && survey::is_short_of_registers(self.module, function)
    }

    /// An array that only the loop's counter has indexed can then go into registers.
    fn unroll(&self) -> String {
        format!("loop-unroll<O{}>,sroa<preserve-cfg>", self.level)
    }

    fn run(&self, function: Function, passes: &[&str]) -> Result<(), Error> {
        self.machine.optimize_function(self.module, function, &passes.join(","))
    }
}
