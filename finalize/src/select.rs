//! Decides what an image holds, how each variable is shared among its units, and what everything is called.

use std::sync::Arc;

use offload_linker::{
    Binding, Definition, ErrorKind, Export, GlobalKind, Linked, Result, Structor, Symbol, SymbolId, Use,
};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::{Job, backend};

/// A constant up to this size is copied into each unit that reads it, where loads from it can be folded.
const MAX_COPIED_BYTES: u64 = 16 << 10;

/// How a symbol gets into a unit that uses it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Sharing {
    /// Each unit has a copy: functions, LDS, and constants whose address does not matter.
    Copied,
    /// One unit defines it. If `constant`, nothing writes it.
    Single { constant: bool },
    /// Something other than this image's bitcode defines it, or nothing does.
    Outside,
}

pub(crate) struct Selection {
    pub kernels: Vec<Export>,
    pub exports: Vec<Export>,
    /// Functions that only tables refer to, and that have units of their own.
    pub detached: Vec<Export>,
    pub structors: Vec<Structor>,
    pub kept: Vec<SymbolId>,
    /// By symbol.
    pub sharing: Vec<Sharing>,
    /// The names by which units refer to what they do not copy. They are unique.
    pub names: FxHashMap<SymbolId, Arc<str>>,
    /// The mutable variables that the image holds.
    state: Vec<SymbolId>,
    /// The variables of its compiled objects.
    objects_state: Vec<String>,
}

impl Selection {
    pub fn new(linked: &Linked, job: &Job, detached: Vec<SymbolId>) -> Result<Self> {
        let mut sharing = classify(linked, job)?;
        detached.iter().for_each(|&id| sharing[id] = Sharing::Single { constant: false });
        let (kernels, exports, names) = name_all(linked, &sharing, job);
        // No kernel can tell copies of a variable apart if nothing refers to it, as with HIP's id of each file.
        let used: FxHashSet<_> = linked.symbols.iter().flat_map(|symbol| &symbol.edges).map(|edge| edge.to).collect();
        let is_opaque = !linked.objects.is_empty() || linked.modules.iter().any(|it| it.summary.has_assembly);
        let is_state = |id: &SymbolId| {
            sharing[*id] == Sharing::Single { constant: false }
                && linked.symbols[*id].is(GlobalKind::Variable)
                && (is_opaque || used.contains(id))
        };
        let (structors, kept) = (linked.structors.clone(), linked.kept.clone());
        let state = (0..sharing.len()).filter(is_state).collect();
        let mut objects_state = Vec::new();
        for object in &linked.objects {
            let (_, variables) = backend::of(job.target).kernels_and_variables(object)?;
            objects_state.extend(variables.into_iter().filter(|name| !name.starts_with("__hip_cuid_")));
        }
        let detached = detached.into_iter().map(|symbol| Export { name: names[&symbol].clone(), symbol }).collect();
        let mut this =
            Self { kernels, exports, detached, structors, kept, sharing: Vec::new(), names, state, objects_state };
        // What an object or assembly shares with whom cannot be seen, so all kernels come with it.
        if !job.options.kernels.is_empty() && linked.is_complete && !is_opaque {
            this.narrow(linked, job);
        }
        this.import(linked, job, &mut sharing)?;
        // A later image may have to import any of it.
        let exported: FxHashSet<_> = this.exports.iter().map(|export| export.symbol).collect();
        let unexported = this.state.iter().filter(|id| !exported.contains(id) && !job.options.kernels.is_empty());
        this.exports.extend(unexported.map(|&symbol| Export { name: this.names[&symbol].clone(), symbol }));
        Ok(Self { sharing, ..this })
    }

    pub fn state(&self) -> Vec<String> {
        self.state.iter().map(|id| self.names[id].to_string()).chain(self.objects_state.iter().cloned()).collect()
    }

    /// Leaves variables to the image that holds them, and with them their constructors, which must run only once.
    fn import(&mut self, linked: &Linked, job: &Job, sharing: &mut [Sharing]) -> Result<()> {
        let imported: FxHashSet<_> =
            self.state.iter().copied().filter(|id| job.imports.contains(&*self.names[id])).collect();
        if imported.is_empty() {
            return Ok(());
        }
        let users = linked.users();
        let (mut tied, mut pending) = (imported.clone(), Vec::from_iter(imported.iter().copied()));
        while let Some(id) = pending.pop() {
            pending.extend(users[id].iter().filter(|&&user| tied.insert(user)));
        }
        // A kernel reserves registers and LDS only for the functions of its own image.
        let roots = self.kernels.iter().map(|it| it.symbol).filter(|id| tied.contains(id));
        let (mut reached, mut pending) = (FxHashSet::default(), Vec::from_iter(roots));
        while let Some(id) = pending.pop() {
            if linked.symbols[id].calls_indirectly {
                let caller = linked.symbols[id].describe();
                let message = format!("{caller} calls through a pointer, which could lead into another image");
                return Err(ErrorKind::Unsupported.error(message));
            }
            pending.extend(linked.symbols[id].edges.iter().map(|edge| edge.to).filter(|&to| reached.insert(to)));
        }
        imported.iter().for_each(|&id| sharing[id] = Sharing::Outside);
        self.exports.retain(|export| !imported.contains(&export.symbol));
        self.structors.retain(|structor| !tied.contains(&structor.symbol));
        self.kept.retain(|id| !imported.contains(id));
        self.state.retain(|id| !imported.contains(id));
        Ok(())
    }

    /// Keeps the requested kernels, and whatever shares mutable variables or function addresses with them.
    fn narrow(&mut self, linked: &Linked, job: &Job) {
        let (symbols, users) = (&linked.symbols, linked.users());
        // A pointer to a function can travel through memory from one kernel to another.
        let mut pointer_handlers: Vec<_> =
            (0..symbols.len()).filter(|&id| crate::split::handles_function_pointers(linked, id)).collect();
        let requested: FxHashSet<_> = job.options.kernels.iter().map(String::as_str).collect();
        let requested = linked.kernels.iter().filter(|kernel| requested.contains(&*kernel.name));
        let state: FxHashSet<_> = self.state.iter().copied().collect();

        // Forwards from the roots to what they use; backwards from state to all that uses it, which becomes a root.
        let (mut held, mut tied) = (vec![false; symbols.len()], vec![false; symbols.len()]);
        let mut forwards: Vec<_> = requested.map(|kernel| kernel.symbol).chain(self.kept.iter().copied()).collect();
        let mut backwards = Vec::new();
        while let Some(id) = forwards.pop() {
            if std::mem::replace(&mut held[id], true) {
                continue;
            }
            forwards.extend(symbols[id].edges.iter().map(|edge| edge.to));
            backwards.extend(state.contains(&id).then_some(id));
            if crate::split::handles_function_pointers(linked, id) {
                backwards.append(&mut pointer_handlers);
            }
            while let Some(id) = backwards.pop() {
                if !std::mem::replace(&mut tied[id], true) {
                    backwards.extend(&users[id]);
                    forwards.push(id);
                }
            }
        }
        self.kernels.retain(|kernel| held[kernel.symbol]);
        self.exports.retain(|export| held[export.symbol]);
        self.structors.retain(|structor| held[structor.symbol]);
        self.state.retain(|&id| held[id]);
    }
}

fn classify(linked: &Linked, job: &Job) -> Result<Vec<Sharing>> {
    let (mut escapes, mut named) = (vec![false; linked.symbols.len()], vec![false; linked.symbols.len()]);
    for edge in linked.symbols.iter().flat_map(|symbol| &symbol.edges) {
        escapes[edge.to] |= edge.how == Use::Address;
    }
    linked
        .exports
        .iter()
        .map(|export| export.symbol)
        .chain(linked.kept.iter().copied())
        .for_each(|id| named[id] = true);
    let mut bound = FxHashSet::default();
    for binding in &job.options.bindings {
        let Binding::Global { name, .. } = binding else { continue };
        let refuse = |cause: &str| Err(ErrorKind::Options.error(format!("cannot bind {name}: {cause}")));
        match linked.exports.iter().find(|it| *it.name == **name && linked.symbols[it.symbol].is(GlobalKind::Variable))
        {
            None => return refuse("the program exports no such variable"),
            Some(it) => match why_unbindable(&linked.symbols[it.symbol], escapes[it.symbol], linked) {
                Some(cause) => return refuse(cause),
                None => bound.insert(it.symbol),
            },
        };
    }
    let sharing = |(id, symbol): (SymbolId, &Symbol)| {
        let info = symbol.info();
        let never_written = info.read_only || !escapes[id] && !named[id];
        let constant = never_written && !info.host_written || bound.contains(&id);
        let address_matters = named[id] || escapes[id] && !info.unnamed_address;
        match info.kind {
            _ if symbol.definition != Definition::Module => Sharing::Outside,
            GlobalKind::Kernel => Sharing::Single { constant: false },
            GlobalKind::Variable if !constant || address_matters || info.bytes > MAX_COPIED_BYTES => {
                Sharing::Single { constant }
            }
            _ => Sharing::Copied,
        }
    };
    Ok(linked.symbols.iter().enumerate().map(sharing).collect())
}

fn why_unbindable(variable: &Symbol, escapes: bool, linked: &Linked) -> Option<&'static str> {
    let (info, summary) = (variable.info(), &variable.source.summary);
    let has_code = || linked.symbols.iter().any(|it| Arc::ptr_eq(&it.source, &variable.source) && it.instructions > 0);
    let was_known = info.read_only && !info.host_written && !info.is_interposable;
    match () {
        _ if !variable.edges.is_empty() => Some("it is an alias, or holds addresses"),
        _ if escapes && !info.read_only => Some("a kernel may write it"),
        _ if was_known && (summary.is_optimized || summary.is_simplified) && has_code() => {
            Some("it is const, so the compiler has built its old value into the code")
        }
        _ => None,
    }
}

/// Whether units other than its own get the value of a constant that is defined once.
pub(crate) fn is_worth_knowing(linked: &Linked, id: SymbolId) -> bool {
    linked.symbols[id].edges.is_empty() && linked.symbols[id].info().bytes <= MAX_COPIED_BYTES
}

/// Names the kernels, the exports, and all else that units do not copy.
fn name_all(
    linked: &Linked,
    sharing: &[Sharing],
    job: &Job,
) -> (Vec<Export>, Vec<Export>, FxHashMap<SymbolId, Arc<str>>) {
    let backend = backend::of(job.target);
    let (mut names, mut taken) = (FxHashMap::default(), FxHashMap::<Arc<str>, u32>::default());
    let outside = (0..sharing.len()).filter(|&id| sharing[id] == Sharing::Outside);
    let outside: Vec<_> =
        outside.map(|symbol| Export { name: linked.symbols[symbol].info().name.clone(), symbol }).collect();
    // A name that is legal as it stands belongs to its owner, whatever others are changed into.
    for export in linked.kernels.iter().chain(&linked.exports).chain(&outside) {
        taken.insert(export.name.clone(), 0);
    }
    let mut fresh = |wanted: &str| {
        let stem: Arc<str> = backend.legal_name(if wanted.is_empty() { "unnamed" } else { wanted }).into();
        let mut name = stem.clone();
        while taken.contains_key(&name) {
            let count = taken.entry(stem.clone()).or_default();
            *count += 1;
            name = format!("{stem}${count}").into();
        }
        taken.insert(name.clone(), 0);
        name
    };
    let mut publish = |exports: &[Export]| -> Vec<Export> {
        let legalize = |export: &Export| {
            let is_legal = export.name.starts_with("llvm.") || *backend.legal_name(&export.name) == *export.name;
            let name = if is_legal { export.name.clone() } else { fresh(&export.name) };
            names.entry(export.symbol).or_insert_with(|| name.clone());
            Export { name, symbol: export.symbol }
        };
        exports.iter().map(legalize).collect()
    };
    let (kernels, exports) = (publish(&linked.kernels), publish(&linked.exports));
    names.extend(outside.into_iter().map(|export| (export.symbol, export.name)));
    // Images import variables by name, so which of two statics gets a suffix must not depend on the kernels asked for.
    let positions: FxHashMap<_, _> = linked.modules.iter().map(Arc::as_ptr).zip(0..).collect();
    let mut single: Vec<_> = (0..sharing.len()).filter(|&id| matches!(sharing[id], Sharing::Single { .. })).collect();
    single.sort_by_key(|&id| {
        let symbol = &linked.symbols[id];
        (positions.get(&Arc::as_ptr(&symbol.source)), &symbol.source.name, std::ptr::from_ref(symbol.info()))
    });
    for id in single {
        names.entry(id).or_insert_with(|| fresh(&linked.symbols[id].info().name));
    }
    (kernels, exports, names)
}
