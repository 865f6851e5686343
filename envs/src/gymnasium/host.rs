//! The Python program that the trainer runs within, if it is not a program of its own.

use std::cell::RefCell;
use std::ffi::OsString;
use std::sync::Arc;

thread_local! {
    /// Derived serde code has no argument to carry the host to an env's settings.
    static IN_SCOPE: RefCell<Option<Arc<dyn Host>>> = const { RefCell::new(None) };
}

/// An interpreter that has loaded [`MODULES`](super::MODULES). Envs that are made on its thread
/// step in it, and those on workers in processes of the same interpreter.
pub trait Host: Send + Sync {
    /// The program that workers run.
    fn interpreter(&self) -> OsString;

    /// Whether this is the thread that called the trainer.
    fn is_own_thread(&self) -> bool;

    /// Whether the user has given up waiting for the workers.
    fn is_abandoned(&self) -> bool;

    /// Replaces a call with its answer, as `calls.py` gives it.
    fn answer(&self, message: &mut Vec<u8>) -> Result<(), String>;

    /// What a worker needs beside `settings`, which are JSON. It is for `sending.py`.
    fn pack(&self, settings: &str) -> Result<String, String>;
}

/// Runs `read`. Each Python env whose settings it creates has this host.
pub fn hosted_by<T>(host: Arc<dyn Host>, read: impl FnOnce() -> T) -> T {
    struct Restore(Option<Arc<dyn Host>>);

    impl Drop for Restore {
        fn drop(&mut self) {
            IN_SCOPE.set(self.0.take());
        }
    }

    let _restore = Restore(IN_SCOPE.replace(Some(host)));
    read()
}

pub(super) fn in_scope() -> Option<Arc<dyn Host>> {
    IN_SCOPE.with_borrow(Clone::clone)
}
