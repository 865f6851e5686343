//! The size of the collector's buffer. A run that is shorter than its replay's capacity starts with
//! a smaller one, which grows if the run goes on.

use super::Collector;
use crate::error::{Error, Result};
use crate::experience::Buffer;

/// In vector steps.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Capacity {
    /// What the run needs if it ends as planned.
    pub initial: usize,
    /// What the agent asked for.
    pub most: usize,
    /// What the limit on memory allows.
    pub affordable: usize,
}

/// Whether the system would give this much. A buffer that it refuses would abort the process.
pub(crate) fn can_allocate(bytes: usize) -> bool {
    let mut probe = Vec::<u8>::new();
    let allocated = probe.try_reserve_exact(bytes);
    // The compiler may remove an allocation that nothing uses.
    std::hint::black_box(&probe);
    allocated.is_ok()
}

impl Collector {
    /// Grows the buffer, so that it holds `vector_steps` or has its full capacity.
    pub(super) fn make_room(&mut self, vector_steps: u64) -> Result<()> {
        let (Capacity { most, affordable, .. }, envs) = (self.capacity, self.num_envs());
        let (room, needed) =
            (self.buffer.capacity() / envs, vector_steps.min(most as u64) as usize);
        if needed <= room {
            return Ok(());
        }
        let steps = (2 * room).min(most).min(affordable).max(needed);
        let row_bytes = Buffer::row_bytes(self.encoder.layout(), self.action_layout());
        if steps > affordable || !can_allocate((steps * envs).saturating_mul(row_bytes)) {
            return Err(Error::Other(format!(
                "the run has gone past its `steps`, and there is no memory for its replay to grow \
                 from {} transitions toward its capacity of {}",
                room * envs,
                most * envs
            )));
        }
        self.buffer = self.buffer.resized(steps);
        self.renew_mirror()
    }
}
