//! The long-lived handle: a pool of threads, warm LLVM state, the device libraries and the cache.

use std::num::NonZero;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use offload_finalize::{Cache, Finalizer};
use offload_linker::{ErrorKind, Input, LibraryPaths, Options, Result};

use crate::Program;

/// LLVM recurses over types, constants and expressions. Only the pages that it touches take memory.
const STACK_SIZE: usize = 64 << 20;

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
pub struct Session(Arc<(Config, OnceLock<Engine>)>);

/// What one process works with. Threads do not survive a fork, and locks may be left held, so a child makes its own.
pub(crate) struct Engine {
    pub finalizer: Finalizer,
    pool: OnceLock<Result<rayon::ThreadPool>>,
    threads: Option<NonZero<usize>>,
    process: u32,
    in_child: OnceLock<Box<Engine>>,
}

impl Session {
    /// Nothing is started or opened until it is needed.
    pub fn new(config: Config) -> Self {
        Self(Arc::new((config, OnceLock::new())))
    }

    /// Links inputs into a Program. A damaged input is an error now; whatever depends on a target comes later.
    pub fn link(&self, inputs: &[Input]) -> Result<Program> {
        const NOTE: &str = "readable";
        let (program, engine) = (self.link_lazily(inputs)?, self.engine());
        if !self.cache().is_some_and(|cache| cache.has_note(NOTE, program.inputs.digest())) {
            engine.run(|| program.inputs.read_modules(&Options::default(), &engine.finalizer.toolbox))?;
            self.cache().into_iter().for_each(|cache| cache.note(NOTE, program.inputs.digest()));
        }
        Ok(program)
    }

    /// As [`Self::link`], but the modules are not read, nor their faults found, until the Program is used.
    pub fn link_lazily(&self, inputs: &[Input]) -> Result<Program> {
        Ok(Program::new(self.clone(), without_panic(|| offload_linker::Program::new(inputs))?))
    }

    /// The cache, unless it is off or has no safe place.
    pub fn cache(&self) -> Option<&Cache> {
        self.engine().finalizer.cache.as_ref()
    }

    pub(crate) fn engine(&self) -> &Engine {
        let (config, first) = &*self.0;
        let mut engine = first.get_or_init(|| Engine::new(config));
        while engine.process != std::process::id() {
            engine = engine.in_child.get_or_init(|| Box::new(Engine::new(config)));
        }
        engine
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
        let (finalizer, process) = (Finalizer::new(config.paths.clone(), cache), std::process::id());
        Self { finalizer, pool: OnceLock::new(), threads: config.threads, process, in_child: OnceLock::new() }
    }

    /// Runs work on the pool, whose threads have stacks that are large enough for LLVM.
    pub fn run<T: Send>(&self, work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
        let start = || {
            let threads = self.threads.or(std::thread::available_parallelism().ok()).map_or(1, NonZero::get);
            let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).stack_size(STACK_SIZE);
            let pool = pool.thread_name(|index| format!("offload-{index}")).build();
            pool.map_err(|error| ErrorKind::Io.error(format!("cannot start {threads} threads: {error}")))
        };
        self.pool.get_or_init(start).as_ref().map_err(Clone::clone)?.install(|| without_panic(work))
    }
}

impl Drop for Engine {
    fn drop(&mut self) {
        // Stopping a pool wakes its threads, which a child of a fork does not have.
        if self.process != std::process::id() {
            std::mem::forget(self.pool.take());
        }
    }
}

fn without_panic<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|panic| {
        let message = panic.downcast_ref::<&str>().copied().or(panic.downcast_ref::<String>().map(String::as_str));
        Err(ErrorKind::Internal.error(format!("internal error: {}", message.unwrap_or("a panic"))))
    })
}
