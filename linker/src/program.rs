//! A Program: inputs that belong together, and have no target yet.

use std::collections::BTreeSet;
use std::sync::Arc;

use offload_targets::{Target, Vendor};
use rayon::prelude::*;

use crate::input::{self, Content, Member};
use crate::resolve::{Candidate, Resolution};
use crate::{
    Error, ErrorKind, GlobalKind, Input, Libraries, Linked, Object, Options, Result, Source, Workspaces, roots, vendor,
};

/// What a link needs of its surroundings. It is worth keeping from one link to the next.
pub struct Toolbox {
    /// The device libraries of this machine.
    pub libraries: Libraries,
    /// LLVM's state.
    pub workspaces: Workspaces,
    /// Reads a compiled object, whose formats are the finalizer's business.
    pub read_object: fn(&Object) -> Result<ObjectSymbols>,
}

/// What a compiled object is for, defines and needs.
#[derive(Default)]
#[expect(missing_docs, reason = "the names are ld's")]
pub struct ObjectSymbols {
    pub target: Option<Target>,
    pub strong: Vec<String>,
    pub weak: Vec<String>,
    pub undefined: Vec<String>,
}

/// Inputs that belong together.
pub struct Program {
    pub(crate) members: Vec<Member>,
    digest: blake3::Hash,
}

impl Program {
    /// Opens the containers among the inputs. The modules in them are read later, on need.
    pub fn new(inputs: &[Input]) -> Result<Self> {
        if inputs.is_empty() {
            return Err(ErrorKind::Options.error("there is no input"));
        }
        let members: Vec<_> = Error::gather(inputs.iter().map(input::unpack))?.into_iter().flatten().collect();
        let mut hasher = blake3::Hasher::new();
        input::digest(&members, &mut hasher);
        Ok(Self { members, digest: hasher.finalize() })
    }

    /// A hash of the inputs' content, order and names.
    pub fn digest(&self) -> &[u8; 32] {
        self.digest.as_bytes()
    }

    /// Resolves the symbols for a target, and finds all that the image must hold.
    pub fn resolve(&self, target: Target, options: &Options, toolbox: &Toolbox) -> Result<Linked> {
        if let Some(level @ 4..) = options.level {
            return Err(ErrorKind::Options.error(format!("there is no optimisation level {level}: use 0 to 3")));
        }
        let resolution = self.resolve_names(Some(target), options, toolbox)?;
        let modules: Vec<_> = resolution.modules().map(|(_, source)| source.clone()).collect();
        let compiled_with = modules.iter().filter_map(|source| source.summary.level()).max();
        let level = options.level.or(compiled_with).unwrap_or(3);
        let settings = vendor::of(target.vendor()).settle(target, level, options, &modules)?;
        roots::reach(resolution, settings, options, toolbox)
    }

    /// Reads the modules that serve every target, so that a damaged one is found now and none is read twice.
    pub fn read_modules(&self, options: &Options, toolbox: &Toolbox) -> Result<()> {
        read(&self.plain_members(), options, toolbox).map(drop)
    }

    fn plain_members(&self) -> Vec<&Member> {
        self.members.iter().filter(|member| !matches!(member.content, Content::Choice { .. })).collect()
    }

    /// The kernels' names: those for `target`, or with none those of the generic code.
    pub fn kernel_names(&self, target: Option<Target>, toolbox: &Toolbox) -> Result<Vec<String>> {
        let resolution = self.resolve_names(target, &Options::default(), toolbox)?;
        Ok(roots::kernels(&resolution)?.into_iter().map(|(name, ..)| name.to_string()).collect())
    }

    /// The targets that the inputs name: all that a bundle has, or else the one that suits every module.
    pub fn named_targets(&self, toolbox: &Toolbox) -> Result<Vec<Target>> {
        let mut in_bundles = Vec::new();
        for member in &self.members {
            if let Content::Choice { entries, .. } = &member.content {
                in_bundles.extend(entries.iter().filter_map(|entry| entry.arch.as_ref()?.parse::<Target>().ok()));
            }
            if !in_bundles.is_empty() {
                return Ok(BTreeSet::from_iter(in_bundles).into_iter().collect());
            }
        }
        let mut named = BTreeSet::new();
        let candidates = read(&self.plain_members(), &Options::default(), toolbox)?;
        let all_on_need = candidates.iter().all(|(_, on_need)| *on_need);
        for (candidate, _) in candidates.iter().filter(|(_, on_need)| !on_need || all_on_need) {
            named.extend(targets_of(candidate));
        }
        let suits_all = |target: &&Target| named.iter().all(|other| target.runs(other));
        // If none suits all, resolving for any one of them says which inputs clash.
        Ok(named.iter().find(suits_all).or(named.last()).copied().into_iter().collect())
    }

    /// The members for a target, read. `None` stands for generic code, and keeps whatever was built for one target.
    pub(crate) fn candidates(
        &self,
        target: Option<Target>,
        options: &Options,
        toolbox: &Toolbox,
    ) -> Result<Vec<(Candidate, bool)>> {
        let mut members = Vec::new();
        input::choose(&self.members, target.as_ref(), &mut members)?;
        read(&members, options, toolbox)
    }

    pub(crate) fn resolve_names(
        &self,
        target: Option<Target>,
        options: &Options,
        toolbox: &Toolbox,
    ) -> Result<Resolution> {
        let mut candidates = self.candidates(target, options, toolbox)?;
        let vendor = target.map_or(Vendor::Amd, |target| target.vendor());
        let fits = |candidate: &Candidate| {
            let suits = |built_for: Target| match (target, built_for) {
                (Some(Target::Nvptx(_)), Target::Nvptx(_)) => true,
                (Some(Target::Amdgpu(id)), Target::Amdgpu(other)) => id.runs(&offload_targets::amdgpu::TargetId {
                    xnack: id.xnack.and(other.xnack),
                    sramecc: id.sramecc.and(other.sramecc),
                    ..other
                }),
                _ => false,
            };
            vendor_of(candidate).is_none_or(|it| it == vendor) && targets_of(candidate).into_iter().all(suits)
        };
        // Beside generic code, a module for another target is a hand-tuned variant, unless a kernel would go with it.
        let generic: Vec<Arc<Source>> = candidates
            .iter()
            .filter_map(|(it, _)| it.module().filter(|source| source.summary.is_generic).cloned())
            .collect();
        let is_variant = |candidate: &Candidate| {
            let has_twin = |name: &Arc<str>| generic.iter().any(|source| source.summary.definitions.contains_key(name));
            let globals = candidate.module().map_or(&[][..], |source| &source.summary.globals);
            let mut kernels = globals.iter().filter(|it| it.kind == GlobalKind::Kernel && it.is_definition);
            !generic.is_empty()
                && vendor_of(candidate) == Some(vendor)
                && (target.is_none() || kernels.all(|it| has_twin(&it.name)))
        };
        candidates.retain(|(candidate, on_need)| fits(candidate) || !(*on_need || is_variant(candidate)));
        for (candidate, _) in &candidates {
            let is_wrong_object = candidate.module().is_none() && !fits(candidate);
            if is_wrong_object || vendor_of(candidate).is_some_and(|it| it != vendor) {
                let built_for = targets_of(candidate).first().map(Target::to_string);
                let built_for =
                    built_for.unwrap_or_else(|| if vendor == Vendor::Amd { "NVIDIA GPUs" } else { "AMD GPUs" }.into());
                let (name, target) = (candidate.name(), target.map_or("amdgcnspirv".into(), |it| it.to_string()));
                let message = format!("target clash: {name} was compiled for {built_for}, but the target is {target}");
                return Err(ErrorKind::Clash.error(message));
            }
        }
        Resolution::new(candidates, &options.required)
    }
}

fn read(members: &[&Member], options: &Options, toolbox: &Toolbox) -> Result<Vec<(Candidate, bool)>> {
    let read = |member: &&Member| {
        let candidate = match &member.content {
            Content::Module(module) => Candidate::Module(module.read(&toolbox.workspaces, &options.spec_constants)?),
            Content::Object(object) => Candidate::Object(object.clone(), (toolbox.read_object)(object)?),
            Content::Choice { name, .. } => {
                return Err(ErrorKind::Internal.error(format!("{name}: no entry was chosen")));
            }
        };
        Ok((candidate, member.on_need))
    };
    Error::gather(members.par_iter().map(read).collect::<Vec<_>>())
}

fn targets_of(candidate: &Candidate) -> BTreeSet<Target> {
    match candidate {
        Candidate::Module(source) => source.summary.targets(),
        Candidate::Object(_, symbols) => symbols.target.into_iter().collect(),
    }
}

fn vendor_of(candidate: &Candidate) -> Option<Vendor> {
    match candidate {
        Candidate::Module(source) => Some(source.summary.vendor),
        Candidate::Object(_, symbols) => symbols.target.map(|target| target.vendor()),
    }
}
