//! Divides the units into groups that ptxas can compile apart, and so in parallel.
//!
//! Relocatable code (`ptxas -c`) would allow any division, but it calls even a division's slow path through the full
//! ABI, which costs registers in many kernels. An extensible whole program (`ptxas -ewp`) gives a whole program's code
//! and can still be joined by nvlink, as long as no group needs anything of another.

use std::cmp::Reverse;

use offload_targets::nvptx::Sm;
use rustc_hash::FxHashMap;

use super::unit::{Kind, Linkage, Unit};
use crate::components;

/// Below this much PTX, starting ptxas several times costs more than it saves.
const MIN_PROGRAM_BYTES: usize = 128 << 10;
/// The number of groups is the square root of the program's size in these.
const SIZE_STEP: usize = 16 << 10;
const MAX_GROUPS: usize = 64;

/// The groups, largest first, or nothing if the program is best compiled whole. The thread count has no say.
pub fn divide<'u>(units: &'u [Unit<'u>], sm: Sm) -> Option<Vec<Vec<&'u Unit<'u>>>> {
    // On sm_90, nvlink would not count the reserved shared memory for a kernel that has only the dynamic kind.
    if units.iter().any(|unit| needs_whole_program(unit) || (sm.number() == 90 && has_dynamic_shared_memory(unit))) {
        return None;
    }
    let size = |members: &[usize]| members.iter().map(|&unit| units[unit].text.len()).sum::<usize>();
    let mut clusters = components::bottom_up(&ties(units));
    clusters.sort_by_cached_key(|cluster| Reverse(size(cluster)));
    let total: usize = units.iter().map(|unit| unit.text.len()).sum();
    if total < MIN_PROGRAM_BYTES || 4 * size(clusters.first()?) > 3 * total {
        return None;
    }

    // The count grows slowly, as each group repeats some work and all of them may have to share two cores.
    let count = (total / SIZE_STEP).isqrt().next_multiple_of(2).min(MAX_GROUPS).min(clusters.len());
    let mut groups = vec![(0, Vec::new()); count];
    for cluster in clusters {
        let smallest = groups.iter_mut().min_by_key(|group| group.0)?;
        smallest.0 += size(&cluster);
        smallest.1.extend(cluster);
    }
    groups.sort_by_key(|group| Reverse(group.0));
    let in_order = |(_, mut members): (usize, Vec<usize>)| {
        members.sort_unstable();
        members.into_iter().map(|unit| &units[unit]).collect()
    };
    Some(groups.into_iter().map(in_order).collect())
}

/// ptxas sizes the stack and registers of recursive and indirect calls from all the functions that it sees. And
/// nvdisasm cannot read the line information of groups that nvlink has joined.
fn needs_whole_program(unit: &Unit) -> bool {
    let edges: Vec<Vec<_>> = unit.symbols.iter().map(|symbol| symbol.references().collect()).collect();
    let is_cycle = |component: &Vec<usize>| component.len() > 1 || edges[component[0]].contains(&component[0]);
    unit.has_indirect_calls
        || unit.assembly.is_some()
        || !unit.files.is_empty()
        || unit.symbols.iter().any(|symbol| symbol.aliasee.is_some())
        || components::bottom_up(&edges).iter().any(is_cycle)
}

fn has_dynamic_shared_memory(unit: &Unit) -> bool {
    unit.symbols.iter().any(|symbol| symbol.kind == Kind::Shared && symbol.linkage == Linkage::Extern)
}

/// Edges both ways between units that share a definition, or the one bank of constant memory.
fn ties(units: &[Unit]) -> Vec<Vec<usize>> {
    let mut owners = FxHashMap::default();
    let mut constant_bank = None;
    for (number, unit) in units.iter().enumerate() {
        for symbol in unit.symbols.iter().filter(|s| s.linkage > Linkage::Extern || s.kind == Kind::Kernel) {
            owners.entry(symbol.name).or_insert(number);
        }
    }
    let mut edges = vec![Vec::new(); units.len()];
    for (number, unit) in units.iter().enumerate() {
        for symbol in &unit.symbols {
            let bank = (symbol.kind == Kind::Constant).then(|| *constant_bank.get_or_insert(number));
            for other in owners.get(symbol.name).copied().into_iter().chain(bank).filter(|&other| other != number) {
                edges[number].push(other);
                edges[other].push(number);
            }
        }
    }
    edges
}
