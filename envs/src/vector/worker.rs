//! A thread that owns a chunk of envs. One parcel of buffers goes to it and back for each step.

use std::ops::Range;
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::Duration;

use crossbeam_channel::{Receiver, RecvTimeoutError, Sender, bounded};

use super::chunk::{Chunk, Factory, Started};
use super::watch::Watch;
use super::{Fault, Steps};
use crate::Batch;

/// A timeout is counted in this many waits. Unlike a deadline, that survives a suspended process.
const WAITS: u32 = 20;

type Job = Box<dyn FnOnce(&mut Chunk, &mut Steps) -> Result<(), Fault> + Send>;

struct Parcel {
    /// What to do in place of a step.
    job: Option<Job>,
    actions: Batch,
    steps: Steps,
}

pub(super) struct Worker {
    envs: Range<usize>,
    /// `None` while the thread has it.
    parcel: Option<Box<Parcel>>,
    requests: Option<Sender<Box<Parcel>>>,
    replies: Receiver<Result<Box<Parcel>, Fault>>,
    thread: Option<JoinHandle<()>>,
    watch: Arc<Watch>,
    timeout: Option<Duration>,
}

impl Worker {
    /// The thread makes its envs, and replies with their first observations.
    pub fn spawn(
        factory: Factory,
        envs: Range<usize>,
        seed: u64,
        timeout: Option<Duration>,
        watch: Arc<Watch>,
    ) -> Result<Self, Fault> {
        let (requests, inbox) = bounded(1);
        let (outbox, replies) = bounded(1);
        let (owned, watched) = (envs.clone(), Arc::clone(&watch));
        let thread = thread::Builder::new()
            .name(format!("envs {envs:?}"))
            .spawn(move || {
                if let Err(fault) = serve(&factory, owned, seed, watched, &inbox, &outbox) {
                    // If this fails, the vector env is gone and nobody is left to tell.
                    let _ = outbox.send(Err(fault));
                }
            })
            .map_err(|error| Fault::Other(format!("could not start an env worker: {error}")))?;
        Ok(Self {
            envs,
            parcel: None,
            requests: Some(requests),
            replies,
            thread: Some(thread),
            watch,
            timeout,
        })
    }

    pub fn envs(&self) -> Range<usize> {
        self.envs.clone()
    }

    /// Waits for the envs to start, and adds them to `all`, which the first worker creates.
    pub fn join_in(&mut self, all: &mut Option<Started>, num_envs: usize) -> Result<(), Fault> {
        let first = self.envs.start;
        let Parcel { actions, steps, .. } = self.wait()?;
        let all = all.get_or_insert_with(|| Started {
            action_layout: actions.layout().clone(),
            steps: Steps::new(steps.observations.layout(), num_envs),
        });
        all.check_spaces(steps.observations.layout(), actions.layout())
            .map_err(|cause| Fault::Env { env: first, step: 0, cause: cause.to_string() })?;
        all.steps.merge(first, steps);
        Ok(())
    }

    /// Starts a step with this worker's rows of `actions`.
    pub fn send(&mut self, actions: &Batch) {
        let envs = self.envs();
        self.request(|parcel| parcel.actions.copy_rows(0, actions, envs));
    }

    /// Waits for the step, and adds its results to `all`.
    pub fn receive(&mut self, all: &mut Steps) -> Result<(), Fault> {
        let first = self.envs.start;
        all.merge(first, &mut self.wait()?.steps);
        Ok(())
    }

    /// Starts a job, which sees this worker's rows of the observations in `all`.
    pub fn begin<T: Send + 'static>(
        &mut self,
        job: impl FnOnce(&mut Chunk, &mut Steps) -> Result<T, Fault> + Send + 'static,
        all: &Steps,
    ) -> Receiver<T> {
        let (envs, (done, result)) = (self.envs(), bounded(1));
        self.request(|parcel| {
            parcel.steps.observations.copy_rows(0, &all.observations, envs);
            parcel.job = Some(Box::new(move |chunk, steps| {
                job(chunk, steps).map(|result| drop(done.send(result)))
            }));
        });
        result
    }

    /// Waits for the job, and takes its observations back into `all`.
    pub fn finish<T>(&mut self, result: &Receiver<T>, all: &mut Steps) -> Result<T, Fault> {
        let envs = self.envs();
        all.observations.copy_rows(envs.start, &self.wait()?.steps.observations, 0..envs.len());
        result.recv().map_err(|_| self.gone())
    }

    fn request(&mut self, fill: impl FnOnce(&mut Parcel)) {
        if let (Some(mut parcel), Some(requests)) = (self.parcel.take(), &self.requests) {
            fill(&mut parcel);
            // If the thread is gone, `wait` says so.
            let _ = requests.send(parcel);
        }
    }

    fn wait(&mut self) -> Result<&mut Parcel, Fault> {
        let parcel = match self.timeout {
            Some(timeout) => self.wait_while_envs_move(timeout)?,
            None => self.replies.recv().map_err(|_| self.gone())??,
        };
        Ok(self.parcel.insert(parcel))
    }

    fn wait_while_envs_move(&self, timeout: Duration) -> Result<Box<Parcel>, Fault> {
        let (mut call, mut waits) = (None, 0);
        while waits < WAITS {
            match self.replies.recv_timeout(timeout / WAITS) {
                Ok(reply) => return reply,
                Err(RecvTimeoutError::Disconnected) => return Err(self.gone()),
                Err(RecvTimeoutError::Timeout) => {}
            }
            let before = std::mem::replace(&mut call, self.watch.timed_call());
            waits = if call.is_some() && call == before { waits + 1 } else { 0 };
        }
        let seconds = timeout.as_secs_f64();
        Err(self.watch.fault(format!("it timed out, taking over the {seconds} s of `env_timeout`")))
    }

    fn gone(&self) -> Fault {
        Fault::Other(format!("the worker of envs {:?} has stopped", self.envs))
    }
}

fn serve(
    factory: &Factory,
    envs: Range<usize>,
    seed: u64,
    watch: Arc<Watch>,
    inbox: &Receiver<Box<Parcel>>,
    outbox: &Sender<Result<Box<Parcel>, Fault>>,
) -> Result<(), Fault> {
    let (mut chunk, Started { action_layout, steps }) =
        Chunk::start(factory, envs.clone(), seed, watch)?;
    let actions = Batch::zeros(&action_layout, envs.len());
    let mut parcel = Box::new(Parcel { job: None, actions, steps });
    while let Some(request) = outbox.send(Ok(parcel)).ok().and_then(|()| inbox.recv().ok()) {
        parcel = request;
        match parcel.job.take() {
            Some(job) => job(&mut chunk, &mut parcel.steps)?,
            None => chunk.step(&parcel.actions, &mut parcel.steps)?,
        }
    }
    Ok(())
}

impl Drop for Worker {
    /// An idle thread is joined, so that its envs are dropped. A busy one may be hung, and is left.
    fn drop(&mut self) {
        self.requests = None;
        self.watch.abandon();
        if let Some(thread) = self.thread.take().filter(|_| self.parcel.is_some()) {
            // A panic in an env's own `drop` has been printed, and changes no result.
            let _ = thread.join();
        }
    }
}
