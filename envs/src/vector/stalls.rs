//! Warns of an env that does not return. The thread that called it cannot, so one thread looks
//! after all the envs of the process.

use std::sync::{Arc, Mutex, Once, PoisonError, Weak};
use std::time::Duration;

use crate::batch_env::{Common, Watchdog};
use crate::{Copies, Purpose};

static WATCHED: Mutex<Vec<Watched>> = Mutex::new(Vec::new());

struct Watched {
    watchdog: Weak<Watchdog>,
    common: Weak<Common>,
    has_timeout: bool,
    call: Option<u64>,
    /// For how many looks that call has gone on. Unlike a deadline, this survives a suspended process.
    seconds: u64,
}

/// For as long as the copies exist.
pub(super) fn watch(copies: &Copies, has_timeout: bool) {
    static THREAD: Once = Once::new();
    // Without the thread there is no warning, which is no reason to stop.
    THREAD.call_once(|| drop(std::thread::Builder::new().name("env stalls".into()).spawn(look)));
    let (watchdog, common) = (Arc::downgrade(&copies.watchdog), Arc::downgrade(&copies.common));
    let mut watched = WATCHED.lock().unwrap_or_else(PoisonError::into_inner);
    watched.retain(|it| it.watchdog.strong_count() > 0);
    watched.push(Watched { watchdog, common, has_timeout, call: None, seconds: 0 });
}

fn look() {
    loop {
        std::thread::sleep(Duration::from_secs(1));
        let mut watched = WATCHED.lock().unwrap_or_else(PoisonError::into_inner);
        let stalled: Vec<_> = watched.iter_mut().filter_map(Watched::look).collect();
        drop(watched);
        stalled.into_iter().for_each(|(common, warning)| common.supervisor.warn(warning));
    }
}

impl Watched {
    fn look(&mut self) -> Option<(Arc<Common>, String)> {
        let (watchdog, common) = (self.watchdog.upgrade()?, self.common.upgrade()?);
        let before = std::mem::replace(&mut self.call, watchdog.call());
        self.seconds =
            if self.call.is_some() && self.call == before { self.seconds + 1 } else { 0 };
        let is_timed = watchdog.timed_call().is_some();
        if self.seconds != common.supervisor.warn_after.as_secs().max(1)
            || (is_timed && self.has_timeout)
        {
            return None;
        }
        let whose = if common.purpose == Purpose::Evaluation { "evaluation's " } else { "" };
        let (env, step, seconds) = (watchdog.env(), watchdog.step(), self.seconds);
        let warning = match is_timed {
            true => format!(
                "{whose}env {env} has not returned from its step {step} in {seconds} s, and may \
                 have hung; `env_timeout` would end the wait, and so does Ctrl-C twice"
            ),
            false => format!("{whose}env {env} has taken {seconds} s to be made or saved, so far"),
        };
        Some((common, warning))
    }
}
