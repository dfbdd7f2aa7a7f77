//! Does LLVM's work in a process of its own, so that no input can bring the host down.

use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use offload_finalize::Observer;
use offload_linker::{Error, ErrorKind, Result};
use offload_llvm::fork::{self, Lost};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

/// What the worker process of one call may use.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct WorkerLimits {
    /// Bytes of memory, beyond the host's.
    pub memory: u64,
    /// Time by the clock.
    pub time: Duration,
}

impl Default for WorkerLimits {
    /// 4 GiB and 10 minutes.
    fn default() -> Self {
        Self { memory: 4 << 30, time: Duration::from_secs(600) }
    }
}

/// The units that a worker has done, to tell the caller's observer of afterwards.
#[derive(Default, Serialize, Deserialize)]
struct Log(Mutex<Vec<(Vec<String>, Option<Duration>)>>);

impl Observer for Log {
    fn unit_done(&self, kernels: &[&str], took: Option<Duration>) {
        let unit = (kernels.iter().map(|&name| name.to_owned()).collect(), took);
        self.0.lock().unwrap_or_else(PoisonError::into_inner).push(unit);
    }
}

/// Runs `work` in a worker. If that is lost, the error blames `inputs`.
pub(crate) fn run<T: Serialize + DeserializeOwned>(
    limits: WorkerLimits,
    inputs: &str,
    observer: &dyn Observer,
    work: impl FnOnce(&dyn Observer) -> Result<T> + Send,
) -> Result<T> {
    let start = Instant::now();
    let should_stop = || observer.is_cancelled() || start.elapsed() > limits.time;
    let answer = fork::in_worker(limits.memory, should_stop, || {
        let log = Log::default();
        // An empty answer is reported below, as a damaged one.
        postcard::to_stdvec(&(work(&log), &log)).unwrap_or_default()
    });
    let answer = answer.map_err(|lost| match lost {
        Lost::Start(_) => ErrorKind::Io.error(lost),
        Lost::Died(_) => Error::input(inputs, lost),
        Lost::Stopped if observer.is_cancelled() => ErrorKind::Cancelled.error("the work was cancelled"),
        Lost::Stopped => Error::input(inputs, format!("{lost} at its time limit, {:?}", limits.time)),
    })?;
    let (result, Log(units)) =
        postcard::from_bytes(&answer).map_err(|_| Error::input(inputs, "the worker process gave a damaged answer"))?;
    let units = units.into_inner().unwrap_or_else(PoisonError::into_inner);
    observer.units_planned(units.len());
    for (kernels, took) in units {
        observer.unit_done(&kernels.iter().map(String::as_str).collect::<Vec<_>>(), took);
    }
    result
}
