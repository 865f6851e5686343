//! A thread that owns a chunk of envs. One parcel of buffers goes to it and back for each step.

use std::ops::Range;
use std::thread::{self, JoinHandle};

use crossbeam_channel::{Receiver, Sender, bounded};

use super::chunk::{Chunk, Factory, Started};
use super::{Fault, Steps};
use crate::Batch;

struct Parcel {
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
}

impl Worker {
    /// The thread makes its envs, and replies with their first observations.
    pub fn spawn(factory: Factory, envs: Range<usize>, seed: u64) -> Result<Self, Fault> {
        let (requests, inbox) = bounded(1);
        let (outbox, replies) = bounded(1);
        let owned = envs.clone();
        let thread = thread::Builder::new()
            .name(format!("envs {envs:?}"))
            .spawn(move || {
                if let Err(fault) = serve(&factory, owned, seed, &inbox, &outbox) {
                    // If this fails, the vector env is gone and nobody is left to tell.
                    let _ = outbox.send(Err(fault));
                }
            })
            .map_err(|error| Fault::Other(format!("could not start an env worker: {error}")))?;
        Ok(Self { envs, parcel: None, requests: Some(requests), replies, thread: Some(thread) })
    }

    /// Waits for the envs to start, and adds them to `all`, which the first worker creates.
    pub fn join_in(&mut self, all: &mut Option<Started>, num_envs: usize) -> Result<(), Fault> {
        let first = self.envs.start;
        let Parcel { actions, steps } = self.wait()?;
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
        if let (Some(mut parcel), Some(requests)) = (self.parcel.take(), &self.requests) {
            parcel.actions.copy_rows(0, actions, self.envs.clone());
            // If the thread is gone, `receive` says so.
            let _ = requests.send(parcel);
        }
    }

    /// Waits for the step, and adds its results to `all`.
    pub fn receive(&mut self, all: &mut Steps) -> Result<(), Fault> {
        let first = self.envs.start;
        all.merge(first, &mut self.wait()?.steps);
        Ok(())
    }

    fn wait(&mut self) -> Result<&mut Parcel, Fault> {
        let gone = |_| Fault::Other(format!("the worker of envs {:?} has stopped", self.envs));
        Ok(self.parcel.insert(self.replies.recv().map_err(gone)??))
    }
}

fn serve(
    factory: &Factory,
    envs: Range<usize>,
    seed: u64,
    inbox: &Receiver<Box<Parcel>>,
    outbox: &Sender<Result<Box<Parcel>, Fault>>,
) -> Result<(), Fault> {
    let (mut chunk, Started { action_layout, steps }) = Chunk::start(factory, envs.clone(), seed)?;
    let mut parcel = Box::new(Parcel { actions: Batch::zeros(&action_layout, envs.len()), steps });
    while let Some(request) = outbox.send(Ok(parcel)).ok().and_then(|()| inbox.recv().ok()) {
        parcel = request;
        chunk.step(&parcel.actions, &mut parcel.steps)?;
    }
    Ok(())
}

impl Drop for Worker {
    /// An idle thread is joined, so that its envs are dropped. A busy one may be hung, and is left.
    fn drop(&mut self) {
        self.requests = None;
        if let Some(thread) = self.thread.take().filter(|_| self.parcel.is_some()) {
            // A panic in an env's own `drop` has been printed, and changes no result.
            let _ = thread.join();
        }
    }
}
