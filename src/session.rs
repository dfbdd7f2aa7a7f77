//! The long-lived handle: a pool of threads, warm LLVM state, the device libraries and the cache.

use std::num::NonZero;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use offload_finalize::{Cache, Finalizer};
use offload_linker::{Input, Libraries, LibraryPaths, Options, Result};
use offload_llvm::fork;
use offload_targets::Vendor;

use crate::{Program, WorkerLimits, panic, threads};

/// The surroundings of a session. None of this changes what a link means, as long as the libraries are the same.
#[derive(Clone, Debug, Default)]
pub struct Config {
    /// Where the vendors' files are. Left out: by the environment, then in the usual places.
    pub paths: LibraryPaths,
    /// Where the cache is.
    pub cache: CacheLocation,
    /// The most bytes that the cache keeps. Left out: [`Cache::DEFAULT_CAPACITY`].
    pub cache_capacity: Option<u64>,
    /// The most threads that work at once. Left out: one for each core.
    pub threads: Option<NonZero<usize>>,
    /// For input that may be damaged: each call that needs LLVM runs in a worker process, held to these limits.
    pub worker: Option<WorkerLimits>,
}

impl Config {
    /// The device libraries that writing `output` could replace. Only a `.bc` file is worth the search for them.
    pub fn libraries_like(&self, output: &Path) -> Vec<PathBuf> {
        if !output.canonicalize().is_ok_and(|file| file.extension() == Some("bc".as_ref())) {
            return Vec::new();
        }
        let libraries = Libraries::new(self.paths.clone());
        [Vendor::Amd, Vendor::Nvidia].into_iter().flat_map(|vendor| libraries.paths(vendor)).map(Into::into).collect()
    }
}

/// Where the cache is.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum CacheLocation {
    /// In `OFFLOAD_CACHE_DIR`, or else in the user's cache folder.
    #[default]
    Usual,
    /// In this folder.
    Folder(PathBuf),
    /// Nowhere.
    Off,
}

/// A handle that makes each link after its first faster. Clones share it, and it goes on working after `fork`.
#[derive(Clone, Default)]
pub struct Session(Arc<(Config, OnceLock<Generation>)>);

/// The engine of one process. Threads do not survive a fork, and locks may be left held, so a child makes its own.
struct Generation {
    number: u64,
    engine: Option<Engine>,
    child: OnceLock<Box<Generation>>,
}

pub(crate) struct Engine {
    pub finalizer: Finalizer,
    pool: OnceLock<rayon::ThreadPool>,
    threads: Option<NonZero<usize>>,
}

/// Links inputs in a session with the default [`Config`], which lasts as long as the process. See [`Session::link`].
pub fn link(inputs: &[Input]) -> Result<Program> {
    static DEFAULT: OnceLock<Session> = OnceLock::new();
    once(&DEFAULT, Session::default).link(inputs)
}

impl Session {
    /// Nothing is started or opened until it is needed.
    pub fn new(config: Config) -> Self {
        Self(Arc::new((config, OnceLock::new())))
    }

    /// Links inputs into a Program. A damaged input is an error now; whatever depends on a target comes later.
    pub fn link(&self, inputs: &[Input]) -> Result<Program> {
        const NOTE: &str = "readable";
        let program = self.link_lazily(inputs)?;
        if !self.cache().is_some_and(|cache| cache.has_note(NOTE, program.inputs.digest())) {
            program.read_modules(&Options::default())?;
            self.cache().into_iter().for_each(|cache| cache.note(NOTE, program.inputs.digest()));
        }
        Ok(program)
    }

    /// As [`Self::link`], but the modules are not read, nor their faults found, until the Program is used.
    pub fn link_lazily(&self, inputs: &[Input]) -> Result<Program> {
        panic::caught(|| Program::new(self.clone(), inputs))
    }

    /// The cache, unless it is off or has no safe place.
    pub fn cache(&self) -> Option<&Cache> {
        self.engine().finalizer.cache.as_ref()
    }

    /// The limits for a worker, if there is to be one. Its threads' stacks count as memory though they are not used.
    pub(crate) fn worker(&self) -> Option<WorkerLimits> {
        self.0.0.worker.map(|limits| {
            let stacks = threads::count(self.0.0.threads).saturating_mul(threads::STACK_SIZE);
            WorkerLimits { memory: limits.memory.saturating_add(stacks as u64), ..limits }
        })
    }

    pub(crate) fn engine(&self) -> &Engine {
        let ((config, first), number) = (&*self.0, fork::generation());
        let start = || Generation { number, engine: Some(Engine::new(config)), child: OnceLock::new() };
        let mut generation = once(first, start);
        loop {
            match &generation.engine {
                Some(engine) if generation.number == number => return engine,
                _ => generation = once(&generation.child, || Box::new(start())).as_ref(),
            }
        }
    }
}

/// Fills a cell in such a way that no fork finds it half filled.
fn once<T>(cell: &OnceLock<T>, make: impl FnOnce() -> T) -> &T {
    cell.get().unwrap_or_else(|| fork::held_off(|| cell.get_or_init(make)))
}

impl Drop for Generation {
    fn drop(&mut self) {
        // The parent's threads may have been in the middle of using it.
        if self.number != fork::generation() {
            std::mem::forget(self.engine.take());
        }
    }
}

impl Engine {
    fn new(config: &Config) -> Self {
        let capacity = config.cache_capacity.unwrap_or(Cache::DEFAULT_CAPACITY);
        let cache = match (&config.cache, std::env::var_os("OFFLOAD_CACHE_DIR").filter(|folder| !folder.is_empty())) {
            (CacheLocation::Off, _) => None,
            (CacheLocation::Folder(folder), _) => Some(Cache::at(folder.clone(), capacity)),
            (CacheLocation::Usual, Some(folder)) => Some(Cache::at(folder.into(), capacity)),
            (CacheLocation::Usual, None) => Cache::private(capacity),
        };
        Self { finalizer: Finalizer::new(config.paths.clone(), cache), pool: OnceLock::new(), threads: config.threads }
    }

    /// Runs work on the pool, whose threads have stacks that are large enough for LLVM.
    pub fn run<T: Send>(&self, work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
        panic::caught(|| self.pool()?.install(work))
    }

    /// A failure to start it is not remembered, so the next call tries again.
    fn pool(&self) -> Result<&rayon::ThreadPool> {
        if let Some(pool) = self.pool.get() {
            return Ok(pool);
        }
        let pool = threads::pool(threads::count(self.threads))?;
        Ok(self.pool.get_or_init(|| pool))
    }
}
