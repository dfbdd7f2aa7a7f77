//! Decides how much optimisation some code still needs.

use std::sync::Arc;

use offload_linker::{Definition, GlobalKind, Linked, Options, SymbolId};

use crate::pipeline::Depth;

/// `closure` is all that the unit holds, and `is_root` tells its own kernels from those that it only names.
pub(crate) fn of_unit(
    linked: &Linked,
    options: &Options,
    closure: &[SymbolId],
    is_root: impl Fn(SymbolId) -> bool,
) -> Depth {
    let depth = of_code(linked, options, closure, is_root);
    if !closure.iter().any(|&id| linked.symbols[id].calls_indirectly) {
        return depth;
    }
    // Only now may it show where a pointer leads.
    match depth {
        Depth::Finish | Depth::Relink => Depth::Relink,
        Depth::Optimize | Depth::Full | Depth::Bound => Depth::Full,
        Depth::OpenMp => Depth::OpenMp,
    }
}

/// How much optimisation some code still needs.
pub(crate) fn of_code(
    linked: &Linked,
    options: &Options,
    closure: &[SymbolId],
    is_root: impl Fn(SymbolId) -> bool,
) -> Depth {
    if linked.settings.level > 0 && closure.iter().any(|&id| linked.is_openmp_runtime(id)) {
        return Depth::OpenMp;
    }
    let symbols = &linked.symbols;
    let is_users =
        |id: SymbolId| !symbols[id].source.summary.is_library && symbols[id].definition == Definition::Module;
    let depth = |&id: &SymbolId| {
        let (symbol, summary) = (&symbols[id], &symbols[id].source.summary);
        let is_news = |to: SymbolId| {
            let is_foldable = match symbols[to].info().kind {
                GlobalKind::Function => !symbols[to].info().noinline,
                _ => symbols[to].info().read_only && !symbols[to].info().host_written,
            };
            // The compiler could not look into another file, nor into a definition that might have been replaced.
            is_users(to)
                && is_foldable
                && (!Arc::ptr_eq(&symbols[to].source, &symbol.source) || symbols[to].info().is_interposable)
        };
        let is_final = summary.is_optimized && options.numerics == Default::default();
        match () {
            _ if !is_users(id) || !(symbol.is(GlobalKind::Function) || is_root(id)) || symbol.instructions == 0 => {
                Depth::Finish
            }
            _ if !options.bindings.is_empty() => Depth::Bound,
            _ if symbol.edges.iter().any(|edge| is_news(edge.to)) => {
                if is_final {
                    Depth::Relink
                } else {
                    Depth::Full
                }
            }
            _ if is_final => Depth::Finish,
            _ if summary.is_simplified => Depth::Optimize,
            _ => Depth::Full,
        }
    };
    closure.iter().map(depth).max().unwrap_or(Depth::Finish)
}
