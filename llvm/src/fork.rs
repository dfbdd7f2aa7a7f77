//! Makes `fork` safe beside LLVM, and runs work in a forked worker.
//!
//! LLVM builds its tables on first use, under locks. A child that was forked at such a moment would wait for ever for
//! a thread that it does not have. So `fork` waits until no thread is inside [`held_off`].

use std::cell::{Cell, RefCell};
use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::os::fd::{AsRawFd, FromRawFd};
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{PoisonError, RwLock, RwLockWriteGuard};
use std::time::{Duration, Instant};

/// Workers share it, so they never wait for each other; only a fork takes it alone.
static GATE: RwLock<()> = RwLock::new(());
static GENERATION: AtomicU64 = AtomicU64::new(0);

thread_local! {
    static IS_INSIDE: Cell<bool> = const { Cell::new(false) };
    static FORKING: RefCell<Option<RwLockWriteGuard<'static, ()>>> = const { RefCell::new(None) };
}

fn watch_forks() {
    extern "C" fn before() {
        if !IS_INSIDE.get() {
            FORKING.try_with(|it| it.replace(Some(GATE.write().unwrap_or_else(PoisonError::into_inner)))).ok();
        }
    }
    extern "C" fn in_parent() {
        FORKING.try_with(RefCell::take).ok();
    }
    extern "C" fn in_child() {
        GENERATION.fetch_add(1, Ordering::Relaxed);
        in_parent();
    }
    // Not a `Once`, which a fork could leave half done.
    static IS_WATCHING: AtomicBool = AtomicBool::new(false);
    if !IS_WATCHING.load(Ordering::Relaxed) && !IS_WATCHING.swap(true, Ordering::Relaxed) {
        unsafe { libc::pthread_atfork(Some(before), Some(in_parent), Some(in_child)) };
    }
}

/// How many forks lie between this process and the first of its ancestors that asked. Process ids, by contrast, recur.
pub fn generation() -> u64 {
    watch_forks();
    GENERATION.load(Ordering::Relaxed)
}

/// Runs `work` while no other thread forks. It must not wait for another thread.
pub fn held_off<T>(work: impl FnOnce() -> T) -> T {
    struct Leave;
    impl Drop for Leave {
        fn drop(&mut self) {
            IS_INSIDE.set(false);
        }
    }
    if IS_INSIDE.get() {
        return work();
    }
    watch_forks();
    let _inside = (GATE.read(), IS_INSIDE.replace(true), Leave);
    work()
}

/// Why a worker gave no answer.
#[derive(Debug, thiserror::Error)]
pub enum Lost {
    /// It could not be started.
    #[error("cannot start a worker process: {0}")]
    Start(#[from] io::Error),
    /// It ended, with this account of itself.
    #[error("the worker process ended: {0}")]
    Died(String),
    /// It was killed because the caller said so.
    #[error("the worker process was stopped")]
    Stopped,
}

/// Runs `work` in a copy of this process that may take `memory` bytes more, and kills it once `should_stop` says so.
/// The copy has none of this process's files or signal handlers, and what it prints is kept for [`Lost::Died`].
pub fn in_worker(
    memory: u64,
    should_stop: impl Fn() -> bool,
    work: impl FnOnce() -> Vec<u8> + Send,
) -> Result<Vec<u8>, Lost> {
    let (answer, printed, parent) = (memory_file()?, memory_file()?, std::process::id());
    watch_forks();
    let worker = match unsafe { libc::fork() } {
        -1 => return Err(io::Error::last_os_error().into()),
        0 => unsafe { libc::_exit(be_worker(parent, &answer, &printed, memory, work).is_none().into()) },
        id => Worker(id),
    };
    let status = worker.wait(should_stop)?;
    // The status is not trusted to tell, since a host that reaps its children takes it away.
    if let Some((length, answer)) = content(answer)?.split_first_chunk()
        && u64::from_le_bytes(*length) == answer.len() as u64
    {
        return Ok(answer.to_vec());
    }
    let printed = content(printed)?;
    let printed = String::from_utf8_lossy(&printed);
    let last_words = printed.lines().last().map(|line| line.trim_start_matches("error: ").to_owned());
    Err(Lost::Died(last_words.or(status.map(|it| it.to_string())).unwrap_or_else(|| "it crashed".into())))
}

/// A running worker, which is killed if this is dropped.
struct Worker(libc::pid_t);

impl Worker {
    fn wait(self, should_stop: impl Fn() -> bool) -> Result<Option<ExitStatus>, Lost> {
        let (start, mut status) = (Instant::now(), 0);
        loop {
            match unsafe { libc::waitpid(self.0, &mut status, libc::WNOHANG) } {
                0 if should_stop() => return Err(Lost::Stopped),
                0 => std::thread::sleep(
                    (start.elapsed() / 32).clamp(Duration::from_micros(200), Duration::from_millis(20)),
                ),
                id => {
                    std::mem::forget(self);
                    return Ok((id > 0).then(|| ExitStatus::from_raw(status)));
                }
            }
        }
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        unsafe {
            // Its group has the tools that it started.
            libc::kill(-self.0, libc::SIGKILL);
            libc::kill(self.0, libc::SIGKILL);
            while libc::waitpid(self.0, &mut 0, 0) < 0
                && io::Error::last_os_error().kind() == io::ErrorKind::Interrupted
            {}
        }
    }
}

fn be_worker(
    parent: u32,
    answer: &File,
    printed: &File,
    memory: u64,
    work: impl FnOnce() -> Vec<u8> + Send,
) -> Option<()> {
    const ANSWER: libc::c_int = 3;
    let data_pages: u64 = std::fs::read_to_string("/proc/self/statm").ok()?.split(' ').nth(5)?.parse().ok()?;
    unsafe {
        libc::setpgid(0, 0);
        libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL);
        (libc::getppid() as u32 == parent).then_some(())?;
        (1..=libc::SIGRTMAX()).filter(|&it| it != libc::SIGPIPE).for_each(|it| _ = libc::signal(it, libc::SIG_DFL));
        let data = (data_pages * libc::sysconf(libc::_SC_PAGESIZE) as u64).saturating_add(memory);
        for (resource, most) in [(libc::RLIMIT_DATA, data), (libc::RLIMIT_CORE, 0)] {
            // This fails only if the host is held to less already.
            libc::setrlimit(resource, &libc::rlimit { rlim_cur: most, rlim_max: most });
        }
        let [answer, printed] = [answer, printed].map(|it| libc::fcntl(it.as_raw_fd(), libc::F_DUPFD, ANSWER + 1));
        for (from, to) in [(printed, 0), (printed, 1), (printed, 2), (answer, ANSWER)] {
            (libc::dup2(from, to) >= 0).then_some(())?;
        }
        libc::syscall(libc::SYS_close_range, ANSWER + 1, libc::c_uint::MAX, 0);
    }
    crate::crash::report_and_exit();
    // A new thread has no part in the host's pools, and a panic ends there.
    let bytes = std::thread::scope(|scope| std::thread::Builder::new().spawn_scoped(scope, work).ok()?.join().ok())?;
    let mut answer = unsafe { File::from_raw_fd(ANSWER) };
    answer.write_all(&(bytes.len() as u64).to_le_bytes()).and_then(|()| answer.write_all(&bytes)).ok()
}

fn memory_file() -> io::Result<File> {
    match unsafe { libc::memfd_create(c"offload-worker".as_ptr(), libc::MFD_CLOEXEC) } {
        -1 => Err(io::Error::last_os_error()),
        descriptor => Ok(unsafe { File::from_raw_fd(descriptor) }),
    }
}

fn content(mut file: File) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    file.rewind().and_then(|()| file.read_to_end(&mut bytes)).map(|_| bytes)
}
