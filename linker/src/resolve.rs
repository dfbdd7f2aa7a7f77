//! Decides which definition each name stands for, and which archive members take part, by ld's rules.

use std::collections::VecDeque;
use std::sync::Arc;

use offload_llvm::Linkage;
use rustc_hash::FxHashMap;

use crate::{Error, Object, ObjectSymbols, Result, Source};

/// A module or an object that could take part.
pub(crate) enum Candidate {
    Module(Arc<Source>),
    Object(Object, ObjectSymbols),
}

/// The definition that a name stands for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Winner {
    pub candidate: usize,
    /// Meaningless in an object.
    pub ordinal: u32,
    /// The strictest that any definition asked for.
    pub alignment: u32,
    strength: Strength,
}

/// From the weakest to the strongest. Code for one target beats generic code, which is how it is hand-tuned.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Strength {
    /// A body that is only there to be inlined.
    Borrowed,
    Weak {
        native: bool,
    },
    Common {
        bytes: u64,
    },
    Strong {
        native: bool,
    },
}

/// Why an archive member takes part.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct Extraction {
    /// The member.
    pub member: String,
    /// The symbol that it was pulled for.
    pub symbol: String,
    /// The input that needs the symbol.
    pub needed_by: String,
}

#[derive(Default)]
pub(crate) struct Resolution {
    pub candidates: Vec<Candidate>,
    /// The candidates that take part, in the order that they joined.
    pub included: Vec<usize>,
    pub winners: FxHashMap<Arc<str>, Winner>,
    /// For each name, the first archive member that defines it, generic ones last, or else the first device library.
    pub on_offer: FxHashMap<Arc<str>, usize>,
    pub extractions: Vec<Extraction>,
    comdats: FxHashMap<String, usize>,
}

impl Candidate {
    pub fn name(&self) -> &str {
        match self {
            Self::Module(source) => &source.name,
            Self::Object(object, _) => &object.name,
        }
    }

    pub fn module(&self) -> Option<&Arc<Source>> {
        if let Self::Module(source) = self { Some(source) } else { None }
    }

    fn is_library(&self) -> bool {
        self.module().is_some_and(|source| source.summary.is_library)
    }

    pub fn defined_names(&self) -> Vec<Arc<str>> {
        match self {
            Self::Module(source) => {
                let is_real = |ordinal: u32| source.global(ordinal).linkage != Linkage::AvailableExternally;
                source
                    .summary
                    .definitions
                    .iter()
                    .filter(|(_, it)| is_real(**it))
                    .map(|(name, _)| name.clone())
                    .collect()
            }
            Self::Object(_, symbols) => {
                let common = symbols.common.iter().map(|(name, ..)| name);
                symbols.strong.iter().chain(&symbols.weak).chain(common).map(|name| name.as_str().into()).collect()
            }
        }
    }

    fn needed_names(&self) -> Vec<Arc<str>> {
        match self {
            Self::Module(source) => (source.summary.globals.iter())
                .filter(|it| it.linkage == Linkage::AvailableExternally || !it.is_definition)
                .filter(|it| it.linkage != Linkage::ExternalWeak)
                .map(|it| it.name.clone())
                .collect(),
            Self::Object(_, symbols) => symbols.undefined.iter().map(|name| name.as_str().into()).collect(),
        }
    }
}

impl Resolution {
    /// Each candidate comes with whether it takes part only on need. `required` names are needed from the start.
    pub fn new(candidates: Vec<(Candidate, bool)>, required: &[String]) -> Result<Self> {
        let (candidates, on_need): (Vec<_>, Vec<_>) = candidates.into_iter().unzip();
        let mut this = Self { candidates, ..Self::default() };
        let (libraries, users): (Vec<_>, Vec<_>) = (0..on_need.len()).partition(|&it| this.candidates[it].is_library());
        let (lazy, eager): (Vec<_>, Vec<_>) = users.into_iter().partition(|&index| on_need[index]);
        let is_generic = |&index: &usize| this.candidates[index].module().is_some_and(|it| it.summary.is_generic);
        let (generic, native): (Vec<_>, Vec<_>) = lazy.iter().copied().partition(is_generic);
        for &index in native.iter().chain(&generic).chain(&libraries) {
            for name in this.candidates[index].defined_names() {
                this.on_offer.entry(name).or_insert(index);
            }
        }

        let mut clashes: Vec<_> = eager.iter().flat_map(|&index| this.include(index)).collect();
        // Without archive members there is nothing to pull, and listing what is needed can be spared.
        let mut waiting: VecDeque<_> =
            [None].into_iter().chain(eager.into_iter().map(Some)).filter(|_| !lazy.is_empty()).collect();
        let mut pulled = vec![false; on_need.len()];
        while let Some(asker) = waiting.pop_front() {
            let asked_for = || required.iter().map(|name| name.as_str().into()).collect();
            for name in asker.map_or_else(asked_for, |index| this.candidates[index].needed_names()) {
                let is_defined = this.winners.get(&name).is_some_and(|winner| winner.strength > Strength::Borrowed);
                let offer = this.on_offer.get(&name).copied();
                let Some(index) = offer.filter(|&it| !is_defined && !pulled[it] && !this.candidates[it].is_library())
                else {
                    continue;
                };
                pulled[index] = true;
                this.extractions.push(Extraction {
                    member: this.candidates[index].name().into(),
                    symbol: name.to_string(),
                    needed_by: asker.map_or("the command line", |asker| this.candidates[asker].name()).into(),
                });
                clashes.extend(this.include(index));
                waiting.push_back(Some(index));
            }
        }
        Error::gather(clashes.into_iter().map(Err::<(), _>))?;
        this.point_objects_at_modules();
        Ok(this)
    }

    /// An object needs whatever a module has won, though its reference is weak or it has a weak definition itself.
    fn point_objects_at_modules(&mut self) {
        let is_module: Vec<_> = self.candidates.iter().map(|candidate| candidate.module().is_some()).collect();
        let is_in_module = |name: &&String| self.winners.get(name.as_str()).is_some_and(|it| is_module[it.candidate]);
        for candidate in &mut self.candidates {
            if let Candidate::Object(_, ObjectSymbols { weak, common, weak_undefined, undefined, .. }) = candidate {
                let common = common.iter().map(|(name, ..)| name);
                undefined.extend(weak.iter().chain(common).chain(&*weak_undefined).filter(is_in_module).cloned());
            }
        }
    }

    /// Adds a candidate's definitions, and returns the duplicates among them.
    fn include(&mut self, candidate: usize) -> Vec<Error> {
        self.included.push(candidate);
        let mut definitions = Vec::new();
        let mut define = |name: Arc<str>, ordinal, alignment, strength| {
            definitions.push((name, Winner { candidate, ordinal, alignment, strength }));
        };
        match &self.candidates[candidate] {
            Candidate::Object(_, symbols) => {
                let lists = [
                    (&symbols.strong, Strength::Strong { native: true }),
                    (&symbols.weak, Strength::Weak { native: true }),
                ];
                for (names, strength) in lists {
                    names.iter().for_each(|name| define(name.as_str().into(), 0, 0, strength));
                }
                for (name, bytes, alignment) in &symbols.common {
                    define(name.as_str().into(), 0, *alignment, Strength::Common { bytes: *bytes });
                }
            }
            Candidate::Module(source) => {
                let native = !source.summary.is_generic;
                for (global, ordinal) in source.summary.globals.iter().zip(0..) {
                    // Of the groups with one name only the first counts.
                    let lost_its_group =
                        |group: &String| *self.comdats.entry(group.clone()).or_insert(candidate) != candidate;
                    let strength = match global.linkage {
                        _ if !global.is_definition || global.is_local() => continue,
                        _ if global.comdat.as_ref().is_some_and(lost_its_group) => Strength::Borrowed,
                        Linkage::AvailableExternally => Strength::Borrowed,
                        Linkage::LinkOnce | Linkage::Weak => Strength::Weak { native },
                        Linkage::Common => Strength::Common { bytes: global.bytes },
                        _ => Strength::Strong { native },
                    };
                    define(global.name.clone(), ordinal, global.alignment, strength);
                }
            }
        }

        let mut duplicates = Vec::new();
        for (name, new) in definitions {
            let old = self.winners.entry(name.clone()).or_insert(new);
            if *old != new && old.strength == new.strength && matches!(new.strength, Strength::Strong { .. }) {
                let [first, second] = [old.candidate, candidate].map(|index| self.candidates[index].name());
                duplicates.push(Error::duplicate(&name, first, second));
            }
            *old = Winner {
                alignment: old.alignment.max(new.alignment),
                ..if new.strength > old.strength { new } else { *old }
            };
        }
        duplicates
    }

    /// The users' modules that take part.
    pub fn modules(&self) -> impl Iterator<Item = (usize, &Arc<Source>)> {
        self.included.iter().filter_map(|&index| Some((index, self.candidates[index].module()?)))
    }

    /// Whether a module's definition is the one that is linked.
    pub fn wins(&self, candidate: usize, source: &Source, ordinal: u32) -> bool {
        let global = source.global(ordinal);
        let is_this = |winner: &Winner| (winner.candidate, winner.ordinal) == (candidate, ordinal);
        let group_stays =
            global.comdat.as_ref().and_then(|group| self.comdats.get(group)).is_none_or(|&it| it == candidate);
        if global.is_local() { group_stays } else { self.winners.get(&global.name).is_some_and(is_this) }
    }
}
