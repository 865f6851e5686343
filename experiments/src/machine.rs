//! The tightest limit on this process's memory.
//!
//! `sysinfo` reads only the root of the cgroup mount, and so misses the limits of Slurm and systemd.

use std::fs;
use std::path::Path;

use sysinfo::{MemoryRefreshKind, System};

const ADDRESS_SPACE: &str = "Max address space";

/// The bytes that a run may have.
#[derive(Debug, PartialEq)]
pub(crate) struct MemoryLimit {
    pub bytes: u64,
    /// What sets it, as the words before the size: `this machine has`.
    pub source: String,
}

pub(crate) fn memory_limit() -> Option<MemoryLimit> {
    let mut system = System::new();
    system.refresh_memory_specifics(MemoryRefreshKind::everything());
    let bytes = Some(system.total_memory()).filter(|&bytes| bytes > 0);
    let machine = bytes.map(|bytes| MemoryLimit { bytes, source: "this machine has".into() });
    // Other systems have no such files, and so no such limits.
    let process = Path::new("/proc/self");
    let limits = machine.into_iter().chain(cgroup_limits(process, system.total_swap()));
    limits.chain(resource_limits(process)).min_by_key(|limit| limit.bytes)
}

/// Glibc sets 64 MiB of address space aside for each thread's arena, which under `ulimit -v` takes
/// the room of the run. This keeps the arenas to a sixteenth of that limit.
pub(crate) fn fit_allocator_to_limit() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    if let Some(bytes) = number("/proc/self/limits", ADDRESS_SPACE) {
        let arenas = (bytes / 16 / (64 << 20)).clamp(1, 1024);
        // SAFETY: the call only sets a number, under the allocator's own lock.
        unsafe { libc::mallopt(libc::M_ARENA_MAX, arenas as libc::c_int) };
    }
}

/// The first word after `label` in a file, if it is a number.
fn number(path: impl AsRef<Path>, label: &str) -> Option<u64> {
    let text = text(path);
    text.lines().find_map(|line| line.strip_prefix(label))?.split_whitespace().next()?.parse().ok()
}

fn text(path: impl AsRef<Path>) -> String {
    String::from_utf8_lossy(&fs::read(path).unwrap_or_default()).into_owned()
}

/// The limits of the process's cgroup and of each above it, in either version of the interface.
/// A cgroup that is full swaps, as far as it may and the machine's `swap` bytes go.
fn cgroup_limits(process: &Path, swap: u64) -> Vec<MemoryLimit> {
    let (memberships, mut limits) = (text(process.join("cgroup")), Vec::new());
    let has_memory = |controllers: &str| controllers.split(',').any(|name| name == "memory");
    for mount in text(process.join("mountinfo")).lines() {
        let fields: Vec<_> = mount.split(' ').collect();
        let (root, point, is_v2) = match fields[..] {
            [_, _, _, root, point, .., "cgroup2", _, _] => (root, point, true),
            [_, _, _, root, point, .., "cgroup", _, options] if has_memory(options) => {
                (root, point, false)
            }
            _ => continue,
        };
        let own = memberships.lines().find_map(|line| {
            let (controllers, path) = line.split_once(':')?.1.split_once(':')?;
            (if is_v2 { controllers.is_empty() } else { has_memory(controllers) }).then_some(path)
        });
        // A container may see only the part of the tree from its own cgroup down.
        let below = own.and_then(|own| Path::new(own).strip_prefix(root).ok());
        let groups = below.unwrap_or("".as_ref()).ancestors();
        let read = |group: &Path, file| {
            text(Path::new(point).join(group).join(file)).trim().parse::<u64>().ok()
        };
        let least = |file| groups.filter_map(|group| read(group, file)).min().unwrap_or(u64::MAX);
        limits.extend(groups.filter_map(|group| {
            let bytes = match is_v2 {
                true => {
                    read(group, "memory.max")?.saturating_add(least("memory.swap.max").min(swap))
                }
                false => (read(group, "memory.limit_in_bytes")?.saturating_add(swap))
                    .min(least("memory.memsw.limit_in_bytes")),
            };
            let name = Path::new(root).join(group).components().collect::<std::path::PathBuf>();
            Some(MemoryLimit { bytes, source: format!("the cgroup {} allows", name.display()) })
        }));
    }
    limits
}

/// These count address space, of which the program's code and stacks have already taken some.
fn resource_limits(process: &Path) -> impl Iterator<Item = MemoryLimit> {
    let number = |file, label| number(process.join(file), label);
    let kinds = [(ADDRESS_SPACE, "VmSize:", 'v'), ("Max data size", "VmData:", 'd')];
    kinds.into_iter().filter_map(move |(limit, use_in_kib, flag)| {
        let bytes = number("limits", limit)?.saturating_sub(1024 * number("status", use_in_kib)?);
        Some(MemoryLimit { bytes, source: format!("`ulimit -{flag}` leaves") })
    })
}

#[cfg(all(test, unix))]
mod tests {
    use super::*;

    /// The tightest limit of a process in `membership`, with `mount` at a folder that has `files`.
    fn tightest(mount: &str, membership: &str, files: &[(&str, &str)], swap: u64) -> (u64, String) {
        let folder = tempfile::tempdir().unwrap();
        let mount = mount.replace('@', folder.path().to_str().unwrap());
        for (name, text) in [("mountinfo", &*mount), ("cgroup", membership)].iter().chain(files) {
            let path = folder.path().join(name);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, format!("{text}\n")).unwrap();
        }
        let limits = cgroup_limits(folder.path(), swap).into_iter();
        limits.map(|limit| (limit.bytes, limit.source)).min().unwrap()
    }

    #[test]
    fn a_limit_at_any_level_of_a_cgroup_is_seen() {
        let v2 = "35 24 0:30 / @ rw,nosuid shared:9 - cgroup2 cgroup2 rw,nsdelegate";
        let files = [
            ("slurm/memory.max", "9000"),
            ("slurm/job_7/memory.max", "2000"),
            ("slurm/job_7/step/memory.max", "max"),
            ("slurm/memory.swap.max", "300"),
            ("slurm/job_8/memory.max", "1000"),
        ];
        let job = "the cgroup /slurm/job_7 allows".to_owned();
        assert_eq!(tightest(v2, "0::/slurm/job_7/step", &files, 0), (2000, job.clone()));
        assert_eq!(tightest(v2, "0::/slurm/job_7/step", &files, 500), (2300, job.clone()));

        // The mount begins below the root, as in a container.
        let v1 = "40 36 0:36 /slurm @ rw - cgroup cgroup rw,memory";
        let membership = "5:cpu:/other\n4:memory:/slurm/job_7/step\n0::/";
        let files = [
            ("memory.limit_in_bytes", "9000"),
            ("job_7/memory.limit_in_bytes", "2000"),
            ("job_7/memory.memsw.limit_in_bytes", "2100"),
            ("job_7/step/memory.limit_in_bytes", "9223372036854771712"),
        ];
        assert_eq!(tightest(v1, membership, &files, 0), (2000, job));
        assert_eq!(tightest(v1, membership, &files, 500).0, 2100);
    }
}
