//! Compiles kernels in the background, before they are asked for.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};

use offload_finalize::{Format, Observer};
use offload_linker::{Error, ErrorKind, Options, Result};
use offload_llvm::fork;
use offload_targets::Target;

use crate::ledger::only_for;
use crate::{Program, Request, panic};

/// Work in the background. Dropping this cancels the work and waits until it has stopped.
#[must_use = "dropping it cancels the work"]
pub struct Warming {
    shared: Arc<Shared>,
    generation: u64,
}

#[derive(Default)]
struct Shared {
    is_cancelled: AtomicBool,
    outcome: OnceLock<Result<()>>,
}

impl Observer for Shared {
    fn is_cancelled(&self) -> bool {
        self.is_cancelled.load(Ordering::Relaxed)
    }
}

impl Program {
    /// Starts to compile each of [`Options::kernels`], or else every kernel, as a request for it alone would.
    ///
    /// Kernels go one at a time, which leaves the other threads to the caller. The Program keeps the images, and none
    /// of them counts as holding a variable until it is asked for.
    pub fn warm(&self, target: Target, format: Format, options: &Options) -> Result<Warming> {
        let (program, options, shared) = (self.clone(), options.clone(), Arc::<Shared>::default());
        let theirs = shared.clone();
        let work = move || {
            let request = Request { format, observer: &*theirs, ..Request::new(target, &options) };
            let outcome = panic::caught(|| program.warm_each(&request));
            // Whoever waits may exit next, and LLVM must be idle by then.
            drop(program);
            theirs.outcome.get_or_init(|| outcome);
        };
        let started = std::thread::Builder::new().name("offload-warming".into()).spawn(work);
        started.map_err(|error| ErrorKind::Io.error(format!("cannot start a thread: {error}")))?;
        Ok(Warming { shared, generation: fork::generation() })
    }

    /// A kernel that fails does not keep the others cold.
    fn warm_each(&self, all: &Request) -> Result<()> {
        let kernels = match all.options.kernels.is_empty() {
            true => self.kernels(Some(all.target))?,
            false => all.options.kernels.clone(),
        };
        let warm = |kernel: String| {
            let options = only_for(all.options, vec![kernel]);
            let request = Request { options: &options, ..*all };
            self.ledger.prepare(&request, || self.image(&request.job(&BTreeSet::new())))
        };
        let outcomes: Vec<_> = kernels.into_iter().take_while(|_| !all.observer.is_cancelled()).map(warm).collect();
        match all.observer.is_cancelled() {
            true => Err(ErrorKind::Cancelled.error("the work was cancelled")),
            false => Error::gather(outcomes).map(drop),
        }
    }
}

impl Warming {
    /// Asks the work to stop after the units that are under way. What is done stays warm.
    pub fn cancel(&self) {
        self.shared.is_cancelled.store(true, Ordering::Relaxed);
    }

    /// Waits for the end. The error is [`ErrorKind::Cancelled`], or that of the kernels that failed.
    pub fn wait(&self) -> Result<()> {
        match self.shared.outcome.get() {
            None if self.generation != fork::generation() => {
                Err(ErrorKind::Cancelled.error("the work stayed behind in the parent process"))
            }
            _ => self.shared.outcome.wait().clone(),
        }
    }
}

impl Drop for Warming {
    fn drop(&mut self) {
        self.cancel();
        self.wait().ok();
    }
}
