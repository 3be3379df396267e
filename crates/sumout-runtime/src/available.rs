//! How much more memory this process could get: the least of what the machine has free, and what
//! its cgroups and its resource limits leave. Linux tells of the last two in text files; where
//! those are absent, there is no such limit.

use std::fs;
use std::path::{Path, PathBuf};

/// Left under a limit on the process for stacks, alignment and small allocations.
const MARGIN: u64 = 8 << 20;

/// Each resource limit in `/proc/self/limits`, with what it bounds in `/proc/self/status`.
const RESOURCE_LIMITS: [(&str, &str); 2] =
    [("Max address space", "VmSize:"), ("Max data size", "VmData:")];

/// Where one version of cgroups keeps its facts about memory.
struct Version {
    file_system: &'static str,
    /// What `/proc/self/cgroup` and the mount's options list. Version 2 lists nothing.
    controller: &'static str,
    limit: &'static str,
    usage: &'static str,
    /// The entries of `memory.stat` that count as used, but are given up on demand.
    caches: &'static [&'static str],
}

const VERSIONS: [Version; 2] = [
    Version {
        file_system: "cgroup",
        controller: "memory",
        limit: "memory.limit_in_bytes",
        usage: "memory.usage_in_bytes",
        caches: &["total_active_file", "total_inactive_file"],
    },
    Version {
        file_system: "cgroup2",
        controller: "",
        limit: "memory.max",
        usage: "memory.current",
        caches: &["active_file", "inactive_file", "slab_reclaimable"],
    },
];

/// The bytes that this process could still get, or no limit where the system does not say.
pub(crate) fn available_memory() -> usize {
    let mut system = sysinfo::System::new();
    system.refresh_memory();
    let machine = Some(system.available_memory()).filter(|&bytes| bytes > 0);
    let least = machine.into_iter().chain(left_by_limits(Path::new("/"))).min();
    least.and_then(|bytes| usize::try_from(bytes).ok()).unwrap_or(usize::MAX)
}

/// What the tightest limit on the process leaves, by the files under `root`.
fn left_by_limits(root: &Path) -> Option<u64> {
    let cgroups = VERSIONS.iter().filter_map(|version| version.left_by_ancestors(root));
    let least = cgroups.chain(left_by_resource_limits(root)).min()?;
    Some(least.saturating_sub(MARGIN))
}

/// The text of a file; empty if there is none.
fn text(path: PathBuf) -> String {
    String::from_utf8_lossy(&fs::read(path).unwrap_or_default()).into_owned()
}

/// The number that follows `key` at the start of a line. `max` and `unlimited` are no number.
fn number_after(text: &str, key: &str) -> Option<u64> {
    let mut rests = text.lines().filter_map(|line| line.strip_prefix(key));
    let rest = rests.find(|rest| rest.starts_with(char::is_whitespace))?;
    rest.split_whitespace().next()?.parse().ok()
}

fn left_by_resource_limits(root: &Path) -> Option<u64> {
    let limits = text(root.join("proc/self/limits"));
    let status = text(root.join("proc/self/status"));
    let left = |&(limit, usage): &(&str, &str)| {
        let used = number_after(&status, usage).unwrap_or(0).saturating_mul(1024);
        Some(number_after(&limits, limit)?.saturating_sub(used))
    };
    RESOURCE_LIMITS.iter().filter_map(left).min()
}

/// A path as `mountinfo` writes it.
fn unescaped(path: &str) -> PathBuf {
    path.replace("\\040", " ").replace("\\134", "\\").into()
}

impl Version {
    fn is_listed(&self, list: &str) -> bool {
        list.split(',').any(|entry| entry == self.controller)
    }

    /// The process's cgroup, from a line such as `4:memory:/slurm/job_7`.
    fn own_cgroup<'a>(&self, line: &'a str) -> Option<&'a Path> {
        let (_, rest) = line.split_once(':')?;
        let (controllers, path) = rest.split_once(':')?;
        self.is_listed(controllers).then_some(Path::new(path))
    }

    /// The folders of the cgroup `own` and its ancestors, if this line of `mountinfo` shows them:
    /// `40 36 0:36 /top/cgroup /mount/point rw - cgroup cgroup rw,memory`.
    fn folders(&self, root: &Path, line: &str, own: &Path) -> Option<Vec<PathBuf>> {
        let (mount, source) = line.split_once(" - ")?;
        let mut source = source.split(' ');
        let file_system = source.next()?;
        let has_memory = self.controller.is_empty() || self.is_listed(source.next_back()?);
        if file_system != self.file_system || !has_memory {
            return None;
        }
        let mut paths = mount.split(' ').skip(3).map(unescaped);
        let top = paths.next()?;
        let mount_point = root.join(paths.next()?.strip_prefix("/").ok()?);
        let below_top = own.strip_prefix(top).ok()?;
        Some(below_top.ancestors().map(|cgroup| mount_point.join(cgroup)).collect())
    }

    fn left_by_ancestors(&self, root: &Path) -> Option<u64> {
        let cgroups = text(root.join("proc/self/cgroup"));
        let own = cgroups.lines().find_map(|line| self.own_cgroup(line))?;
        let mounts = text(root.join("proc/self/mountinfo"));
        let folders = mounts.lines().filter_map(|line| self.folders(root, line, own)).flatten();
        folders.filter_map(|folder| self.left_in(&folder)).min()
    }

    /// What the cgroup in `folder` has left, if it has a limit.
    fn left_in(&self, folder: &Path) -> Option<u64> {
        let number = |file: &str| text(folder.join(file)).trim().parse::<u64>().ok();
        let own_limit = number(self.limit)?;
        let statistics = text(folder.join("memory.stat"));
        // Version 1 also tells of ancestors that a container cannot see.
        let inherited = number_after(&statistics, "hierarchical_memory_limit");
        let limit = own_limit.min(inherited.unwrap_or(u64::MAX));
        let cached = self.caches.iter().filter_map(|key| number_after(&statistics, key)).sum();
        let used = number(self.usage).unwrap_or(0).saturating_sub(cached);
        Some(limit.saturating_sub(used))
    }
}

#[cfg(test)]
mod tests;
