//! Follows references from the roots to a fixed point, into device libraries as their symbols are needed.

use std::sync::Arc;

use offload_llvm::Linkage;
use offload_targets::{Vendor, demangle};
use rayon::prelude::*;
use rustc_hash::FxHashMap;

use crate::resolve::{Candidate, Resolution};
use crate::vendor::{self, VendorRules};
use crate::{Definition, Edge, Error, ErrorKind, GlobalKind, Result, Source, Symbol, SymbolId, Toolbox, Use};

pub(crate) struct Reach<'a> {
    pub symbols: Vec<Symbol>,
    resolution: &'a Resolution,
    toolbox: &'a Toolbox,
    vendor: Vendor,
    by_place: FxHashMap<(u64, u32), SymbolId>,
    by_name: FxHashMap<Arc<str>, SymbolId>,
    /// The symbols before this one have their edges.
    followed: usize,
}

impl<'a> Reach<'a> {
    pub fn new(resolution: &'a Resolution, toolbox: &'a Toolbox, vendor: Vendor) -> Self {
        let (by_place, by_name) = Default::default();
        Self { symbols: Vec::new(), resolution, toolbox, vendor, by_place, by_name, followed: 0 }
    }

    fn rules(&self) -> &'static dyn VendorRules {
        vendor::of(self.vendor)
    }

    /// Gives every symbol its edges, which adds symbols, until all have them. Bodies are read in parallel.
    pub fn follow(&mut self) -> Result<()> {
        while self.followed < self.symbols.len() {
            let wave = std::mem::replace(&mut self.followed, self.symbols.len())..self.symbols.len();
            let is_unread = |it: &&Symbol| it.definition == Definition::Module && it.source.facts(it.ordinal).is_none();
            let unread: Vec<_> = self.symbols[wave.clone()].iter().filter(is_unread).collect();
            let scan = |batch: &[&Symbol]| {
                let mut workspace = self.toolbox.workspaces.take();
                batch.iter().try_for_each(|symbol| symbol.source.scan(symbol.ordinal, &mut workspace).map(drop))
            };
            let batch = unread.len().div_ceil(4 * rayon::current_num_threads()).max(4);
            unread.par_chunks(batch).map(scan).collect::<Vec<_>>().into_iter().collect::<Result<()>>()?;
            wave.into_iter().try_for_each(|id| self.add_edges(id))?;
        }
        Ok(())
    }

    fn add_edges(&mut self, id: SymbolId) -> Result<()> {
        let Symbol { source, ordinal, definition, .. } = &self.symbols[id];
        let (source, ordinal, mut edges) = (source.clone(), *ordinal, Vec::new());
        let mut implied = Vec::new();
        if *definition == Definition::Missing {
            implied.extend(self.rules().implied_by(&source.global(ordinal).name).map(|name| (name, 1)));
        } else if let Some(facts) = source.facts(ordinal).filter(|_| *definition == Definition::Module) {
            (self.symbols[id].instructions, self.symbols[id].calls_indirectly) =
                (facts.instructions, facts.calls_indirectly);
            for it in &facts.references {
                edges.push(Edge {
                    to: self.bind(&source, it.ordinal)?,
                    how: it.how,
                    count: it.count,
                    ordinal: Some(it.ordinal),
                });
            }
            implied.extend(facts.implied.iter().map(|(name, count)| (name.as_str(), *count)));
        }
        for (name, count) in implied {
            edges.extend(self.find(name, None, true)?.map(|to| Edge { to, how: Use::Call, count, ordinal: None }));
        }
        self.symbols[id].edges = edges;
        Ok(())
    }

    /// The symbol that a module's global stands for.
    pub fn bind(&mut self, source: &Arc<Source>, ordinal: u32) -> Result<SymbolId> {
        let global = source.global(ordinal);
        if global.is_local() {
            return Ok(self.define(source, ordinal));
        }
        let is_weak = global.linkage == Linkage::ExternalWeak;
        let id = match self.find(&global.name, Some(source), global.kind == GlobalKind::Function && !is_weak)? {
            Some(id) => id,
            None => {
                let in_object =
                    self.resolution.winners.get(&global.name).map(|it| &self.resolution.candidates[it.candidate]);
                let definition = if matches!(in_object, Some(Candidate::Object(..))) {
                    Definition::Object
                } else {
                    Definition::Null
                };
                let id = self.push(source, ordinal, definition);
                self.by_name.insert(global.name.clone(), id);
                id
            }
        };
        let symbol = &mut self.symbols[id];
        if symbol.definition == Definition::Null && !is_weak {
            symbol.definition = Definition::Missing;
        }
        let class = |kind| match kind {
            GlobalKind::Function => "a function",
            GlobalKind::Kernel => "a kernel",
            GlobalKind::BlockVariable => "a shared variable",
            GlobalKind::Variable | GlobalKind::Alias => "a variable",
        };
        let (here, there) = (class(global.kind), class(symbol.info().kind));
        if here != there {
            let (name, first, second) = (demangle(&global.name), &symbol.source.name, &source.name);
            return Err(ErrorKind::Clash.error(format!("{name} is {there} in {first}, but {here} in {second}")));
        }
        Ok(id)
    }

    /// The symbol for a name, unless it is new and no bitcode defines it. `asker` is the module that refers to it.
    pub fn find(&mut self, name: &str, asker: Option<&Arc<Source>>, search: bool) -> Result<Option<SymbolId>> {
        let (resolution, rules) = (self.resolution, self.rules());
        let winner = resolution.winners.get(name);
        let defines = |source: &&Arc<Source>| source.summary.definitions.contains_key(name);
        // A library stays with its own helpers, even if another version of it is in the link.
        if let Some(own) = asker.filter(|it| winner.is_none() && it.summary.is_library).filter(defines)
            && resolution
                .on_offer
                .get(name)
                .and_then(|&it| resolution.candidates[it].module())
                .is_none_or(|it| it.summary.is_library)
        {
            return Ok(Some(self.define(own, own.summary.definitions[name])));
        }
        if let Some(&id) = self.by_name.get(name) {
            return Ok(Some(id));
        }
        let offered = resolution.on_offer.get(name).filter(|_| search || rules.is_control(name));
        let among_inputs =
            winner.map(|it| it.candidate).or(offered.copied()).map(|it| resolution.candidates[it].module());
        let installed = || self.toolbox.libraries.defining(self.vendor, name, &self.toolbox.workspaces);
        let source = match among_inputs {
            _ if rules.is_dictated(name) => None,
            Some(Some(saved)) if saved.summary.is_saved_library && rules.is_bound_to_runtime(name) => {
                installed()?.or(Some(saved.clone()))
            }
            Some(module) => module.cloned(),
            None if search && rules.may_define(name) => installed()?,
            None => None,
        };
        let Some(source) = source else { return Ok(None) };
        let ordinal =
            *source.summary.definitions.get(name).ok_or_else(|| Error::input(&source.name, "lost a symbol"))?;
        let id = self.define(&source, ordinal);
        self.symbols[id].alignment = winner.map_or(0, |winner| winner.alignment);
        self.by_name.insert(source.global(ordinal).name.clone(), id);
        Ok(Some(id))
    }

    /// The symbol for one module's own definition.
    pub fn define(&mut self, source: &Arc<Source>, ordinal: u32) -> SymbolId {
        let ordinal = source.global(ordinal).alias_of.unwrap_or(ordinal);
        if let Some(&id) = self.by_place.get(&(source.id, ordinal)) {
            return id;
        }
        let id = self.push(source, ordinal, Definition::Module);
        self.by_place.insert((source.id, ordinal), id);
        id
    }

    fn push(&mut self, source: &Arc<Source>, ordinal: u32, definition: Definition) -> SymbolId {
        let (source, edges) = (source.clone(), Vec::new());
        self.symbols.push(Symbol {
            source,
            definition,
            edges,
            instructions: 0,
            calls_indirectly: false,
            ordinal,
            alignment: 0,
        });
        self.symbols.len() - 1
    }
}
