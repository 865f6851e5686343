//! The Python processes of one config. They are slow to start, so they outlast their envs.

use std::panic::{RefUnwindSafe, UnwindSafe};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};

use super::host::{self, Host};
use super::process::Process;
use super::server::Server;
use super::wire::Failure;
use crate::Copies;
use crate::batch_env::Watchdog;

pub(super) struct Pool {
    pub host: Option<Arc<dyn Host>>,
    /// Each with the chunk that it last served. Chunks never share one, so that an evaluation
    /// cannot touch the global variables of training's envs.
    processes: Mutex<Vec<(Weak<Watchdog>, Lease)>>,
    /// Whether the env gives masks, which takes a reset to find out.
    is_masked: Mutex<Option<bool>>,
}

// The host is never changed, and all else is behind a lock.
impl RefUnwindSafe for Pool {}
impl UnwindSafe for Pool {}

/// A copy of a config starts processes of its own. Setters give a copy, since what was learnt of the
/// old env need not hold for the new.
impl Clone for Pool {
    fn clone(&self) -> Self {
        Self::default()
    }
}

impl Default for Pool {
    fn default() -> Self {
        Self { host: host::in_scope(), processes: Mutex::default(), is_masked: Mutex::default() }
    }
}

/// A batch's hold on its server.
#[derive(Clone)]
pub(super) struct Lease(Arc<Mutex<Server>>);

impl Lease {
    fn new(server: Server) -> Self {
        Self(Arc::new(Mutex::new(server)))
    }

    pub fn server(&self) -> MutexGuard<'_, Server> {
        lock(&self.0)
    }

    fn is_idle(&self) -> bool {
        Arc::strong_count(&self.0) == 1
    }
}

impl Pool {
    /// Workers that start together wait here, while the first of them finds out.
    pub fn is_masked(&self) -> MutexGuard<'_, Option<bool>> {
        lock(&self.is_masked)
    }

    /// The process of the chunk that is being made: its own, else an idle one, else a new one.
    pub fn lease(&self, copies: &Copies) -> Result<Lease, Failure> {
        if let Some(host) = self.host.as_ref().filter(|host| host.is_own_thread()) {
            return Ok(Lease::new(Server::Host(Arc::clone(host), Vec::new())));
        }
        let chunk = Arc::downgrade(&copies.watchdog);
        let mut processes = lock(&self.processes);
        processes.retain(|(_, lease)| !lease.is_idle() || lease.server().is_running());
        let own = processes.iter().position(|(owner, _)| owner.ptr_eq(&chunk));
        if let Some(at) = own.or_else(|| processes.iter().position(|(_, lease)| lease.is_idle())) {
            processes[at].0 = chunk;
            return Ok(processes[at].1.clone());
        }
        // Workers start theirs at the same time.
        drop(processes);
        let lease =
            Lease::new(Server::Process(Box::new(Process::start(copies, self.host.clone())?)));
        lock(&self.processes).push((chunk, lease.clone()));
        Ok(lease)
    }
}

impl Drop for Pool {
    /// They exit together, and are then waited for in turn.
    fn drop(&mut self) {
        let processes = lock(&self.processes);
        let idle = processes.iter().filter(|(_, lease)| lease.is_idle());
        idle.for_each(|(_, lease)| lease.server().process().map_or((), Process::hang_up));
    }
}

impl std::fmt::Debug for Pool {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Pool").finish_non_exhaustive()
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
