//! What compiled objects demand of the rest of a link.

use offload_targets::{Target, Vendor, demangle};
use rustc_hash::FxHashMap;

use crate::resolve::Resolution;
use crate::{ErrorKind, GlobalKind, Linked, Result};

/// The target, with any `xnack` or `sramecc` that it leaves open and that an object was built for.
pub(crate) fn narrow(mut target: Target, resolution: &Resolution) -> Target {
    for (_, symbols) in resolution.objects() {
        if let Target::Amdgpu(id) = &mut target
            && let Some(Target::Amdgpu(built_for)) = symbols.target
        {
            (id.xnack, id.sramecc) = (id.xnack.or(built_for.xnack), id.sramecc.or(built_for.sramecc));
        }
    }
    target
}

/// The names that objects need from modules or libraries, each with an object that does.
pub(crate) fn needs(resolution: &Resolution) -> FxHashMap<String, String> {
    let mut needs = FxHashMap::default();
    for (object, symbols) in resolution.objects() {
        needs.extend(symbols.undefined.iter().map(|name| (name.clone(), object.name.clone())));
    }
    needs
}

/// An AMD kernel's LDS is laid out when it is compiled, so nothing can be added for the functions that it calls.
pub(crate) fn refuse_shared_memory(linked: &Linked, needs: &FxHashMap<String, String>) -> Result<()> {
    let mut is_seen = vec![false; linked.symbols.len()];
    for export in linked.exports.iter().filter(|_| linked.settings.target.vendor() == Vendor::Amd) {
        let Some(object) = needs.get(&*export.name) else { continue };
        let mut pending = vec![export.symbol];
        while let Some(id) = pending.pop() {
            let symbol = &linked.symbols[id];
            if symbol.is(GlobalKind::BlockVariable) {
                let (name, variable) = (demangle(&export.name), symbol.describe());
                return Err(ErrorKind::Unsupported.error(format!(
                    "{object} needs {name}, which uses the LDS variable {variable}; link them as bitcode instead"
                )));
            } else if !symbol.is(GlobalKind::Kernel) && !std::mem::replace(&mut is_seen[id], true) {
                pending.extend(symbol.edges.iter().map(|edge| edge.to));
            }
        }
    }
    Ok(())
}
