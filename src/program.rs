//! A linked Program, and the images that come of it.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Arc;

use offload_finalize::{Finalizer, Format, Image, Job, Need, Observer, Step};
use offload_linker::{Input, Options, Result};
use offload_targets::Target;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::ledger::Ledger;
use crate::{Session, panic, worker};

/// Inputs that belong together, ready to be finalized for any target that they suit. Clones share it.
#[derive(Clone)]
pub struct Program {
    pub(crate) session: Session,
    pub(crate) inputs: Arc<offload_linker::Program>,
    pub(crate) ledger: Arc<Ledger>,
    /// The inputs, as a message names them.
    names: Arc<str>,
}

/// A request for one image.
#[derive(Clone, Copy)]
pub struct Request<'a> {
    /// For which GPU.
    pub target: Target,
    /// In what form.
    pub format: Format,
    /// How.
    pub options: &'a Options,
    /// A path to which each unit adds suffixes for its IR and its code. Nothing then comes from the cache.
    pub temporaries: Option<&'a Path>,
    /// Who is told of progress, and may cancel.
    pub observer: &'a dyn Observer,
}

impl<'a> Request<'a> {
    /// For a code object or PTX, with nobody watching.
    pub fn new(target: Target, options: &'a Options) -> Self {
        Self { target, format: Format::usual_for(target), options, temporaries: None, observer: &() }
    }

    pub(crate) fn job(&self, imports: &'a BTreeSet<String>) -> Job<'a> {
        let Self { target, format, options, temporaries, observer } = *self;
        Job { target, format, options, imports, temporaries, observer }
    }
}

impl Program {
    pub(crate) fn new(session: Session, inputs: &[Input]) -> Result<Self> {
        let names = inputs.iter().map(Input::name).collect::<Vec<_>>().join(", ").into();
        Ok(Self { session, inputs: Arc::new(offload_linker::Program::new(inputs)?), ledger: Arc::default(), names })
    }

    /// A code object or PTX. See [`Self::finalize_with`].
    pub fn finalize(&self, target: Target, options: &Options) -> Result<Arc<Image>> {
        self.finalize_with(&Request::new(target, options))
    }

    /// An image of [`Options::kernels`], or of the whole Program.
    ///
    /// The images for one target never hold separate copies of a mutable variable. Kernels that share one come
    /// together, and asking for any of them again gives the same `Arc`. If an earlier image holds a variable but cannot
    /// serve the request, the new one imports the variable, and has a warning that says so.
    pub fn finalize_with(&self, request: &Request) -> Result<Arc<Image>> {
        panic::caught(|| match request.format.is_loadable() {
            true => self.ledger.serve(request, |imports| self.image(&request.job(imports))),
            false => self.image(&request.job(&BTreeSet::new())).map(Arc::new),
        })
    }

    pub(crate) fn image(&self, job: &Job) -> Result<Image> {
        match self.session.engine().finalizer.cached(&self.inputs, job) {
            Some(image) => Ok(image),
            None => self.run(job.observer, |it, observer| it.build(&self.inputs, &Job { observer, ..*job })),
        }
    }

    /// The targets that the inputs name. Generic code names none.
    pub fn targets(&self) -> Result<Vec<Target>> {
        self.run(&(), |it, _| self.inputs.named_targets(&it.toolbox))
    }

    /// The names of the kernels for a target, or with none those of the generic code.
    pub fn kernels(&self, target: Option<Target>) -> Result<Vec<String>> {
        self.run(&(), |it, _| self.inputs.kernel_names(target, &it.toolbox))
    }

    /// The Program as a file that can be an input again and needs no device library: portable if `target` is `None`.
    pub fn save(&self, target: Option<Target>, options: &Options) -> Result<Vec<u8>> {
        self.run(&(), |it, _| self.inputs.save(target, options, &it.toolbox))
    }

    /// The Program as one module of plain bitcode, not optimised. `target` only chooses among a bundle's entries.
    pub fn merge(&self, target: Option<Target>, options: &Options) -> Result<Vec<u8>> {
        self.run(&(), |finalizer, _| self.inputs.merge(target, options, &finalizer.toolbox))
    }

    /// The call path by which a kernel needs something, or `None` if it does not.
    pub fn why(&self, request: &Request, kernel: &str, need: &Need) -> Result<Option<Vec<Step>>> {
        self.run(request.observer, |it, observer| {
            it.why(&self.inputs, &Job { observer, ..request.job(&BTreeSet::new()) }, kernel, need)
        })
    }

    pub(crate) fn read_modules(&self, options: &Options) -> Result<()> {
        self.run(&(), |it, _| self.inputs.read_modules(options, &it.toolbox))
    }

    /// Whether compiled code is linked for a request. An archive may hold some that nothing needs.
    pub(crate) fn links_objects(&self, request: &Request) -> Result<bool> {
        if !self.inputs.has_objects() {
            return Ok(false);
        }
        self.run(request.observer, |finalizer, _| {
            let linked = self.inputs.resolve(request.target, request.options, &finalizer.toolbox)?;
            Ok(!linked.objects.is_empty())
        })
    }

    /// Does work that needs LLVM: on the session's pool, in this process or in a worker.
    fn run<T: Send + Serialize + DeserializeOwned>(
        &self,
        observer: &dyn Observer,
        work: impl FnOnce(&Finalizer, &dyn Observer) -> Result<T> + Send,
    ) -> Result<T> {
        let here = |observer: &dyn Observer| {
            let engine = self.session.engine();
            engine.run(|| work(&engine.finalizer, observer))
        };
        match self.session.worker() {
            Some(limits) => panic::caught(|| worker::run(limits, &self.names, observer, here)),
            None => here(observer),
        }
    }
}
