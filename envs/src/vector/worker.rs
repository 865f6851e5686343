//! A thread that owns a chunk of envs. One message of buffers goes to it and back for each step.

use std::ops::Range;
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::Duration;

use crossbeam_channel::{Receiver, RecvTimeoutError, Sender, bounded};

use super::chunk::{Chunk, Parameters};
use super::{Fault, Steps};
use crate::batch_env::Watchdog;
use crate::{Batch, Copies, Layout};

/// A timeout is counted in this many waits. Unlike a deadline, that survives a suspended process.
const WAITS: u32 = 20;

type Job = Box<dyn FnOnce(&mut Chunk, &mut Steps) -> Result<(), Fault> + Send>;

struct Message {
    /// What to do in place of a step.
    job: Option<Job>,
    actions: Batch,
    parameters: Parameters,
    steps: Steps,
    time_limit: Option<u64>,
}

pub(super) struct Worker {
    copies: Range<usize>,
    /// Its rows, once it has started. A game may have several.
    envs: Range<usize>,
    /// `None` while the thread has it.
    message: Option<Box<Message>>,
    requests: Option<Sender<Box<Message>>>,
    replies: Receiver<Result<Box<Message>, Fault>>,
    thread: Option<JoinHandle<()>>,
    watchdog: Arc<Watchdog>,
    timeout: Option<Duration>,
    has_timed_out: bool,
}

impl Worker {
    /// The thread makes its envs by `start`, and replies with their first observations.
    pub fn spawn(
        copies: &Copies,
        timeout: Option<Duration>,
        start: impl FnOnce() -> Result<(Chunk, Steps), Fault> + Send + 'static,
    ) -> Result<Self, Fault> {
        let (requests, inbox) = bounded(1);
        let (outbox, replies) = bounded(1);
        let thread = thread::Builder::new()
            .name(format!("envs {:?}", copies.envs))
            .spawn(move || {
                if let Err(fault) = start().and_then(|started| serve(started, &inbox, &outbox)) {
                    // If this fails, the vector env is gone and nobody is left to tell.
                    let _ = outbox.send(Err(fault));
                }
            })
            .map_err(|error| Fault::Other(format!("could not start an env worker: {error}")))?;
        Ok(Self {
            copies: copies.envs.clone(),
            envs: copies.envs.clone(),
            message: None,
            requests: Some(requests),
            replies,
            thread: Some(thread),
            watchdog: Arc::clone(&copies.watchdog),
            timeout,
            has_timed_out: false,
        })
    }

    pub fn envs(&self) -> Range<usize> {
        self.envs.clone()
    }

    pub fn copies(&self) -> Range<usize> {
        self.copies.clone()
    }

    /// Waits for the envs to start. Gives their first observations, their actions and their time limit.
    pub fn started(&mut self) -> Result<(&mut Steps, Arc<Layout>, Option<u64>), Fault> {
        let rows_per_copy = self.wait()?.steps.outcomes.len() / self.copies.len();
        self.envs = self.copies.start * rows_per_copy..self.copies.end * rows_per_copy;
        let message = self.message.as_deref_mut().expect("it has just been received");
        let Message { steps, actions, time_limit, .. } = message;
        Ok((steps, Arc::clone(actions.layout()), *time_limit))
    }

    /// Starts a step with this worker's rows of `actions`.
    pub fn send(&mut self, actions: &Batch, parameters: &Parameters) {
        let envs = self.envs();
        self.request(parameters, |message| message.actions.copy_rows(0, actions, envs));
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
        parameters: &Parameters,
    ) -> Receiver<T> {
        let (envs, (done, result)) = (self.envs(), bounded(1));
        self.request(parameters, |message| {
            message.steps.copy_observations(0, all, envs);
            message.job = Some(Box::new(move |chunk, steps| {
                job(chunk, steps).map(|result| drop(done.send(result)))
            }));
        });
        result
    }

    /// Waits for the job, and takes its observations back into `all`.
    pub fn finish<T>(&mut self, result: &Receiver<T>, all: &mut Steps) -> Result<T, Fault> {
        let envs = self.envs();
        all.copy_observations(envs.start, &self.wait()?.steps, 0..envs.len());
        result.recv().map_err(|_| self.gone())
    }

    /// Has the thread drop its envs once it is idle, so that all workers can do so together.
    pub fn dismiss(&mut self) {
        self.requests = None;
    }

    fn request(&mut self, parameters: &Parameters, fill: impl FnOnce(&mut Message)) {
        if let (Some(mut message), Some(requests)) = (self.message.take(), &self.requests) {
            message.parameters.clone_from(parameters);
            fill(&mut message);
            // If the thread is gone, `wait` says so.
            let _ = requests.send(message);
        }
    }

    fn wait(&mut self) -> Result<&mut Message, Fault> {
        let message = match self.timeout {
            Some(timeout) => self.wait_while_envs_move(timeout)?,
            None => self.replies.recv().map_err(|_| self.gone())??,
        };
        Ok(self.message.insert(message))
    }

    fn wait_while_envs_move(&mut self, timeout: Duration) -> Result<Box<Message>, Fault> {
        let (mut call, mut waits) = (None, 0);
        while waits < WAITS {
            match self.replies.recv_timeout(timeout / WAITS) {
                Ok(reply) => return reply,
                Err(RecvTimeoutError::Disconnected) => return Err(self.gone()),
                Err(RecvTimeoutError::Timeout) => {}
            }
            let before = std::mem::replace(&mut call, self.watchdog.timed_call());
            waits = if call.is_some() && call == before { waits + 1 } else { 0 };
        }
        self.has_timed_out = true;
        let seconds = timeout.as_secs_f64();
        let cause = format!("it timed out, taking over the {seconds} s of `env_timeout`");
        Err(self.watchdog.fault(cause))
    }

    fn gone(&self) -> Fault {
        Fault::Other(format!("the worker of envs {:?} has stopped", self.envs))
    }
}

fn serve(
    (mut chunk, steps): (Chunk, Steps),
    inbox: &Receiver<Box<Message>>,
    outbox: &Sender<Result<Box<Message>, Fault>>,
) -> Result<(), Fault> {
    let mut message = Box::new(Message {
        job: None,
        actions: Batch::zeros(&chunk.action_layout, steps.outcomes.len()),
        parameters: Vec::new(),
        steps,
        time_limit: chunk.time_limit(),
    });
    while let Some(request) = outbox.send(Ok(message)).ok().and_then(|()| inbox.recv().ok()) {
        message = request;
        std::mem::swap(&mut chunk.parameters, &mut message.parameters);
        match message.job.take() {
            Some(job) => job(&mut chunk, &mut message.steps)?,
            None => chunk.step(&message.actions, &mut message.steps)?,
        }
    }
    Ok(())
}

impl Drop for Worker {
    /// An idle thread is joined, so that its envs are closed. A busy one may be hung, and is left.
    fn drop(&mut self) {
        /// How long a call may take to end, or an abandoned one to notice.
        const GRACE: Duration = Duration::from_millis(200);
        self.dismiss();
        let ends =
            || self.replies.recv_timeout(GRACE).map_or_else(|it| it.is_disconnected(), |_| true);
        if self.message.is_none() && (self.has_timed_out || !ends()) {
            self.watchdog.abandon();
            if !ends() {
                return;
            }
        }
        // A panic in an env's own `drop` has been printed, and changes no result.
        let _ = self.thread.take().map(JoinHandle::join);
    }
}
