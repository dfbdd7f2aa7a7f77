//! One request for an image, and the ways to watch it.

use std::collections::BTreeSet;
use std::path::Path;
use std::time::{Duration, Instant};

use offload_linker::{ErrorKind, Options, Result};
use offload_targets::Target;

use crate::Format;

/// What to build.
#[derive(Clone, Copy)]
pub struct Job<'a> {
    /// For which GPU.
    pub target: Target,
    /// In what form.
    pub format: Format,
    /// How.
    pub options: &'a Options,
    /// Mutable variables that another image of the program holds, so that this one must not.
    pub imports: &'a BTreeSet<String>,
    /// A path to which each unit adds suffixes for its IR and its code. Nothing then comes from the cache.
    pub temporaries: Option<&'a Path>,
    /// Who is watching.
    pub observer: &'a dyn Observer,
}

/// Watches work from any of its threads, and can cancel it.
pub trait Observer: Sync {
    /// A phase has ended.
    fn phase(&self, _name: &'static str, _took: Duration) {}

    /// This many more units are to be compiled.
    fn units_planned(&self, _count: usize) {}

    /// A unit is ready. It holds these kernels, and took this long unless it came from the cache.
    fn unit_done(&self, _kernels: &[&str], _took: Option<Duration>) {}

    /// Asked before each unit.
    fn is_cancelled(&self) -> bool {
        false
    }
}

/// Nobody is watching.
impl Observer for () {}

impl Job<'_> {
    pub(crate) fn timed<T>(&self, phase: &'static str, work: impl FnOnce() -> T) -> T {
        let start = Instant::now();
        let result = work();
        self.observer.phase(phase, start.elapsed());
        result
    }

    pub(crate) fn check_cancelled(&self) -> Result<()> {
        if self.observer.is_cancelled() { Err(ErrorKind::Cancelled.error("the work was cancelled")) } else { Ok(()) }
    }
}
