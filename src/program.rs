//! A linked Program, and the images that come of it.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Arc;

use offload_finalize::{Format, Image, Job, Need, Observer, Step};
use offload_linker::{Options, Result};
use offload_targets::Target;

use crate::Session;
use crate::ledger::Ledger;

/// Inputs that belong together, ready to be finalized for any target that they suit. Clones share it.
#[derive(Clone)]
pub struct Program {
    pub(crate) session: Session,
    pub(crate) inputs: Arc<offload_linker::Program>,
    ledger: Arc<Ledger>,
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
    pub(crate) fn new(session: Session, inputs: offload_linker::Program) -> Self {
        Self { session, inputs: Arc::new(inputs), ledger: Arc::default() }
    }

    /// A code object or PTX. See [`Self::finalize_with`].
    pub fn finalize(&self, target: Target, options: &Options) -> Result<Arc<Image>> {
        self.finalize_with(&Request::new(target, options))
    }

    /// An image of the whole Program, which stands alone, or of [`Options::kernels`].
    ///
    /// Images of some kernels never hold separate copies of a mutable variable. Kernels that share one come together,
    /// and asking for any of them again gives the same `Arc`. If an earlier image holds a variable but cannot serve the
    /// request, the new one imports the variable, and its report lists it.
    pub fn finalize_with(&self, request: &Request) -> Result<Arc<Image>> {
        match request.options.kernels.is_empty() || !request.format.is_loadable() {
            true => self.image(&request.job(&BTreeSet::new())).map(Arc::new),
            false => self.ledger.serve(request, |imports| self.image(&request.job(imports))),
        }
    }

    pub(crate) fn image(&self, job: &Job) -> Result<Image> {
        let engine = self.session.engine();
        engine
            .finalizer
            .cached(&self.inputs, job)
            .map_or_else(|| engine.run(|| engine.finalizer.build(&self.inputs, job)), Ok)
    }

    /// The targets that the inputs name. Generic code names none.
    pub fn targets(&self) -> Result<Vec<Target>> {
        let engine = self.session.engine();
        engine.run(|| self.inputs.named_targets(&engine.finalizer.toolbox))
    }

    /// The names of the kernels for a target, or with none those of the generic code.
    pub fn kernels(&self, target: Option<Target>) -> Result<Vec<String>> {
        let engine = self.session.engine();
        engine.run(|| self.inputs.kernel_names(target, &engine.finalizer.toolbox))
    }

    /// The Program as a file that can be an input again and needs no device library: portable if `target` is `None`.
    pub fn save(&self, target: Option<Target>, options: &Options) -> Result<Vec<u8>> {
        let engine = self.session.engine();
        engine.run(|| self.inputs.save(target, options, &engine.finalizer.toolbox))
    }

    /// The call path by which a kernel needs something, or `None` if it does not.
    pub fn why(&self, request: &Request, kernel: &str, need: &Need) -> Result<Option<Vec<Step>>> {
        let engine = self.session.engine();
        engine.run(|| engine.finalizer.why(&self.inputs, &request.job(&BTreeSet::new()), kernel, need))
    }
}
