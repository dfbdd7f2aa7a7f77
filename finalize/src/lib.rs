//! Turns a Program and a target into an image.
//!
//! ```text
//! resolve ▸ select ▸ split ▸ [ extract ▸ specialize ▸ optimise ▸ check ▸ generate code ] ▸ assemble ▸ verify
//!                            └─────────── one unit a task, in parallel, cached ────────┘
//! ```

mod amdgpu;
mod backend;
mod bind;
mod budget;
mod by_value;
mod cache;
mod calls_left;
mod codegen;
mod depth;
mod extension;
mod fold;
mod image;
mod job;
mod math_calls;
mod nvptx;
mod openmp;
mod pipeline;
mod remarks;
mod select;
mod split;
mod survey;
mod tables;
mod trace;
mod unit;
mod unrolled;
mod why;

use std::sync::OnceLock;

use offload_linker::{ErrorKind, Libraries, LibraryPaths, Linked, Program, Result, Toolbox, Workspaces};
use offload_targets::Target;
use rustc_hash::FxHashSet;

pub use cache::{Cache, CacheStats};
pub use calls_left::CallLeft;
pub use image::{DwoFile, Format, Image};
pub use job::{Job, Observer};
pub use remarks::Remark;
pub use trace::Step;
pub use why::Need;

use crate::backend::Parts;
use crate::cache::Key;
use crate::select::Selection;
use crate::unit::{Compiled, Compiler, Outcome};

/// Finalizes Programs. It keeps libraries indexed and target machines warm, and works on rayon's current pool.
pub struct Finalizer {
    /// What links need.
    pub toolbox: Toolbox,
    /// The cache, unless it is off.
    pub cache: Option<Cache>,
    cuda: OnceLock<nvptx::Tools>,
}

impl Finalizer {
    /// Nothing is looked for or opened until it is needed.
    pub fn new(paths: LibraryPaths, cache: Option<Cache>) -> Self {
        let (libraries, workspaces) = (Libraries::new(paths), Workspaces::default());
        Self {
            toolbox: Toolbox { libraries, workspaces, read_object: backend::read_object },
            cache,
            cuda: OnceLock::new(),
        }
    }

    /// The image, if the cache has it. This touches neither LLVM nor the pool.
    pub fn cached(&self, program: &Program, job: &Job) -> Option<Image> {
        self.image_cache(program).filter(|_| job.temporaries.is_none())?.get(&self.image_key(program, job))
    }

    /// Builds the image, from cached units where there are any.
    pub fn build(&self, program: &Program, job: &Job) -> Result<Image> {
        let image = self.run_phases(program, job);
        if let Some(cache) = self.image_cache(program).filter(|_| image.is_err()) {
            // The units that were compiled count towards its size. A cache that fails costs only time.
            cache.settle().ok();
        }
        image.map_err(|error| program.explain(error, job.target, job.options, &self.toolbox))
    }

    fn run_phases(&self, program: &Program, job: &Job) -> Result<Image> {
        let (backend, format) = (backend::of(job.target), job.format.checked_for(job.target)?);
        let keyed_cache = self.image_cache(program).map(|cache| (cache, self.image_key(program, job)));
        if let Some(selection) = job.options.compiler.remarks.selection() {
            selection.check().map_err(|error| ErrorKind::Options.error(format!("cannot select remarks: {error}")))?;
        }
        let linked = job.timed("resolve", || program.resolve(job.target, job.options, &self.toolbox))?;
        bind::check(&linked, job.options)?;
        budget::check(job.options)?;
        let (selection, compiled) = self.split_and_compile(&linked, job)?;

        let parts = Parts { linked: &linked, selection: &selection, units: &compiled, job };
        let mut image = Image::of_parts(&parts);
        if format.is_loadable() {
            job.timed("assemble", || backend.assemble(self, &parts, &mut image))?;
            image.report = Some(job.timed("verify", || backend.verify(&parts, &image))?);
            budget::warn_of_excess(job.options, &mut image);
        } else {
            image.data = compiled.into_iter().flat_map(|unit| unit.code).collect();
        }
        // If a library or a tool was replaced meanwhile, the image belongs under neither key.
        if let Some((cache, key)) = keyed_cache
            && !linked.assembly.reads_files
            && key == self.image_key(program, job)
        {
            job.timed("store", || cache.put(&key, &image));
        }
        Ok(image)
    }

    /// Plans the units and compiles them. If detaching a table's functions turns out wrong, it plans again.
    fn split_and_compile(&self, linked: &Linked, job: &Job) -> Result<(Selection, Vec<Compiled>)> {
        let backend = backend::of(job.target);
        let whole = backend.must_stay_whole(linked, job) || !job.format.is_loadable();
        let compiler = Compiler { finalizer: self, linked, job, backend, callees: None };
        let (mut detached, mut is_first_plan) = (tables::detachable(linked, job), true);
        loop {
            let selection = job.timed("select", || Selection::new(linked, job, detached.clone()))?;
            let units = job.timed("split", || split::into_units(linked, &selection, job.options, whole));
            match job.timed("compile", || compiler.compile_all(&units))? {
                Outcome::Done(compiled) => return Ok((selection, compiled)),
                Outcome::CalledDirectly(names) if is_first_plan => {
                    let names = FxHashSet::from_iter(names);
                    detached.retain(|id| !names.contains(&*selection.names[id]));
                }
                Outcome::CalledDirectly(_) | Outcome::DetachedRefused => detached.clear(),
            }
            is_first_plan = false;
        }
    }

    /// Joining ELF objects is quicker than hashing them.
    fn image_cache(&self, program: &Program) -> Option<&Cache> {
        self.cache.as_ref().filter(|_| !program.is_only_elf())
    }

    /// Covers the inputs and all around them that a build reads.
    fn image_key(&self, program: &Program, job: &Job) -> Key {
        let libraries = self.toolbox.libraries.fingerprint(job.target.vendor());
        let tools = matches!(job.target, Target::Nvptx(_)).then(|| self.cuda().fingerprint());
        Key::new("image", &(job.target, job.format, job.options, job.imports, libraries, tools), program.digest())
    }

    fn cuda(&self) -> &nvptx::Tools {
        self.cuda.get_or_init(|| nvptx::Tools::find(&self.toolbox.libraries))
    }
}
