//! Facts about the machine that limit a run.

use sysinfo::{MemoryRefreshKind, System};

/// The bytes of memory that this process could have, within its container if it is in one.
pub(crate) fn memory() -> Option<u64> {
    let mut system = System::new();
    system.refresh_memory_specifics(MemoryRefreshKind::nothing().with_ram());
    let total = Some(system.total_memory()).filter(|&bytes| bytes > 0)?;
    Some(system.cgroup_limits().map_or(total, |limits| limits.total_memory.min(total)))
}
