//! Sections that code walks from `__start_NAME` to `__stop_NAME`.
//!
//! The ELF linker defines those bounds for a section whose name is a C identifier. Nothing else need refer to what is
//! in such a section, so a use of a bound counts as a use of each of its members.

use rustc_hash::{FxHashMap, FxHashSet};

use crate::graph::Via;
use crate::reach::Reach;
use crate::resolve::{Candidate, Resolution};
use crate::{Definition, Edge, Result, SymbolId, Use};

/// The section that a symbol is a bound of.
pub(crate) fn bounded_by(symbol: &str) -> Option<&str> {
    let section = symbol.strip_prefix("__start_").or_else(|| symbol.strip_prefix("__stop_"))?;
    let is_identifier = section.chars().all(|letter| letter.is_ascii_alphanumeric() || letter == '_');
    (is_identifier && !section.starts_with(|letter: char| letter.is_ascii_digit())).then_some(section)
}

/// Reaches the members of each section that is walked, and gives its bounds their edges. Returns the members.
pub(crate) fn reach_members(reach: &mut Reach, resolution: &Resolution) -> Result<Vec<SymbolId>> {
    let mut walked = walked_outside_bitcode(resolution);
    let mut opened = FxHashSet::default();
    loop {
        let bounds: Vec<_> = (0..reach.symbols.len()).filter_map(|id| Some((id, open_bound(reach, id)?))).collect();
        walked.extend(bounds.iter().map(|(_, section)| section.clone()));
        if walked == opened {
            return Ok(connect(reach, resolution, &bounds, &walked));
        }
        opened = walked.clone();
        for (candidate, source) in resolution.modules() {
            let used: FxHashSet<_> = source.summary.used.iter().collect();
            for (global, ordinal) in source.summary.globals.iter().zip(0..) {
                // As in LLVM's link, a local member counts only if something else keeps it.
                if global.section.as_ref().is_some_and(|section| walked.contains(section))
                    && (!global.is_local() || used.contains(&ordinal))
                    && resolution.wins(candidate, source, ordinal)
                {
                    reach.define(source, ordinal);
                }
            }
        }
        // A member may lead to the bounds of another section.
        reach.follow()?;
    }
}

/// The section of a bound that no bitcode defines.
fn open_bound(reach: &Reach, id: SymbolId) -> Option<String> {
    let symbol = &reach.symbols[id];
    (symbol.definition != Definition::Module).then(|| bounded_by(&symbol.info().name).map(str::to_owned))?
}

fn walked_outside_bitcode(resolution: &Resolution) -> FxHashSet<String> {
    let mut names: Vec<&str> = Vec::new();
    for &index in &resolution.included {
        match &resolution.candidates[index] {
            Candidate::Module(source) => names.extend(source.summary.assembly.imports().map(|name| &**name)),
            Candidate::Object(_, symbols) => {
                names.extend(symbols.undefined.iter().chain(&symbols.weak_undefined).map(String::as_str));
            }
        }
    }
    names.into_iter().filter_map(bounded_by).map(str::to_owned).collect()
}

fn connect(
    reach: &mut Reach,
    resolution: &Resolution,
    bounds: &[(SymbolId, String)],
    walked: &FxHashSet<String>,
) -> Vec<SymbolId> {
    let mut members: FxHashMap<String, Vec<SymbolId>> = FxHashMap::default();
    for (id, symbol) in reach.symbols.iter().enumerate().filter(|(_, symbol)| symbol.definition == Definition::Module) {
        if let Some(section) = symbol.info().section.as_ref().filter(|&section| walked.contains(section)) {
            members.entry(section.clone()).or_default().push(id);
        }
    }
    let defines_bounds = reach.rules().has_sections();
    for (id, section) in bounds {
        let (bound, members) = (&mut reach.symbols[*id], members.get(section).map_or(&[][..], Vec::as_slice));
        if members.is_empty() && !is_outside_bitcode(resolution, section) {
            continue;
        }
        // Where there are no sections, even a weak bound is an error, since null would hide the members.
        bound.definition = if defines_bounds { Definition::Object } else { Definition::Missing };
        bound.is_pinned = true;
        bound.edges = members.iter().map(|&to| Edge { to, how: Use::Address, count: 1, via: Via::Other }).collect();
    }
    let mut all: Vec<_> = members.into_values().flatten().collect();
    all.sort_unstable();
    all
}

/// Whether an object or assembly has a section.
fn is_outside_bitcode(resolution: &Resolution, section: &str) -> bool {
    resolution.included.iter().any(|&index| match &resolution.candidates[index] {
        Candidate::Module(source) => source.summary.assembly.operands.contains(section),
        Candidate::Object(_, symbols) => symbols.sections.iter().any(|name| name == section),
    })
}
