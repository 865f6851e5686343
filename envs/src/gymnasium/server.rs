//! Whatever answers a batch's calls: a process of its own, or the trainer's host.

use std::sync::Arc;

use super::Host;
use super::process::Process;
use super::wire::{Call, Failure, Reader, put_call};
use crate::Copies;

pub(super) enum Server {
    Process(Box<Process>),
    /// With the last message, in either direction.
    Host(Arc<dyn Host>, Vec<u8>),
}

impl Server {
    /// Calls the batch `id`, which holds `copies`. `request` appends what the call takes.
    pub fn call(
        &mut self,
        (id, copies): (usize, &Copies),
        call: Call,
        request: impl FnOnce(&mut Vec<u8>),
    ) -> Result<&[u8], Failure> {
        match self {
            Self::Process(process) => process.call((id, copies), call, request),
            Self::Host(host, message) => {
                message.clear();
                put_call(message, call, id, request);
                host.answer(message).map_err(Failure::Ended)?;
                Reader(message).answer()
            }
        }
    }

    pub fn process(&self) -> Option<&Process> {
        if let Self::Process(process) = self { Some(process) } else { None }
    }

    pub fn is_running(&self) -> bool {
        self.process().is_none_or(Process::is_running)
    }
}
