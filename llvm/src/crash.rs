//! Turns a crash inside LLVM into a message and exit status 1, for programs that ask for it.
//!
//! Damaged bitcode can make LLVM's reader touch wild memory, and no handler of LLVM's sees that. The library only
//! notes what each thread is doing; a signal handler is set by [`report_and_exit`] alone.

use std::cell::Cell;

thread_local! {
    static ACTIVITY: Cell<[*const str; 2]> = const { Cell::new(["working", ""]) };
}

/// Runs `work`, during which a crash is blamed on doing `verb` to `subject`.
pub fn during<T>(verb: &'static str, subject: &str, work: impl FnOnce() -> T) -> T {
    struct Restore([*const str; 2]);
    impl Drop for Restore {
        fn drop(&mut self) {
            ACTIVITY.set(self.0);
        }
    }
    let _restore = Restore(ACTIVITY.replace([verb, subject]));
    work()
}

/// From now on, a crash writes one line to standard error and ends the process with status 1.
pub fn report_and_exit() {
    extern "C" fn handle(_: libc::c_int) {
        let [verb, subject] = ACTIVITY.get().map(|text| unsafe { &*text });
        for part in ["error: LLVM crashed or ran out of memory while ", verb, " ", subject, "\n"] {
            unsafe { libc::write(libc::STDERR_FILENO, part.as_ptr().cast(), part.len()) };
        }
        unsafe { libc::_exit(1) }
    }
    for signal in [libc::SIGSEGV, libc::SIGBUS, libc::SIGILL, libc::SIGFPE, libc::SIGABRT, libc::SIGTRAP] {
        unsafe {
            let mut action: libc::sigaction = std::mem::zeroed();
            action.sa_sigaction = handle as *const () as usize;
            // Rust gives each thread a spare stack, so a stack overflow is reported too.
            action.sa_flags = libc::SA_ONSTACK;
            libc::sigaction(signal, &action, std::ptr::null_mut());
        }
    }
}
