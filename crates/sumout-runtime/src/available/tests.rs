use std::fs;

use super::{MARGIN, left_by_limits};

const V2_MOUNT: &str = "25 1 8:1 / / rw - ext4 /dev/sda rw\n\
    30 25 0:26 / /sys/fs/cgroup rw,nosuid shared:4 - cgroup2 cgroup2 rw,nsdelegate\n";
const V1_UNLIMITED: &str = "9223372036854771712\n";

/// What is left on a system that has only these `files`.
fn left(files: &[(&str, &str)]) -> Option<u64> {
    let root = tempfile::tempdir().unwrap();
    for (path, text) in files {
        let path = root.path().join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }
    left_by_limits(root.path())
}

#[test]
fn r11_the_tightest_ancestor_of_a_nested_cgroup_binds() {
    let files = [
        ("proc/self/cgroup", "0::/user.slice/job.scope/task\n"),
        ("proc/self/mountinfo", V2_MOUNT),
        ("sys/fs/cgroup/user.slice/job.scope/task/memory.max", "max\n"),
        ("sys/fs/cgroup/user.slice/job.scope/memory.max", "500000000\n"),
        ("sys/fs/cgroup/user.slice/job.scope/memory.current", "100000000\n"),
        // Its limit is higher, but other jobs have taken most of it.
        ("sys/fs/cgroup/user.slice/memory.max", "900000000\n"),
        ("sys/fs/cgroup/user.slice/memory.current", "800000000\n"),
        ("sys/fs/cgroup/user.slice/memory.stat", "inactive_file 30000000\nactive_file 20000000\n"),
        ("sys/fs/cgroup/other.slice/memory.max", "1000\n"),
    ];
    assert_eq!(left(&files), Some(150_000_000 - MARGIN));
    assert_eq!(left(&files[..5]), Some(400_000_000 - MARGIN));
    assert_eq!(left(&files[..3]), None);
}

#[test]
fn r11_a_job_under_version_1_is_seen() {
    let mounts = "37 36 0:33 / /sys/fs/cgroup/cpu rw - cgroup cgroup rw,cpu\n\
        40 36 0:36 / /sys/fs/cgroup/memory rw - cgroup cgroup rw,memory\n\
        46 36 0:42 / /sys/fs/cgroup/unified rw - cgroup2 cgroup2 rw\n";
    let files = [
        ("proc/self/cgroup", "5:cpu:/elsewhere\n4:memory:/slurm/job_7/step_0\n0::/\n"),
        ("proc/self/mountinfo", mounts),
        ("sys/fs/cgroup/memory/memory.limit_in_bytes", V1_UNLIMITED),
        ("sys/fs/cgroup/memory/slurm/job_7/step_0/memory.limit_in_bytes", V1_UNLIMITED),
        ("sys/fs/cgroup/memory/slurm/job_7/memory.limit_in_bytes", "200000000\n"),
        ("sys/fs/cgroup/memory/slurm/job_7/memory.usage_in_bytes", "190000000\n"),
        ("sys/fs/cgroup/memory/slurm/job_7/memory.stat", "total_inactive_file 90000000\n"),
    ];
    assert_eq!(left(&files), Some(100_000_000 - MARGIN));
}

#[test]
fn r11_a_container_sees_its_own_cgroup_at_the_mount_point() {
    let mount = "40 36 0:36 /pods/a\\134x2db /sys/fs/cgroup/memory ro - cgroup cgroup rw,memory\n";
    let files = [
        ("proc/self/cgroup", "4:memory:/pods/a\\x2db\n"),
        ("proc/self/mountinfo", mount),
        ("sys/fs/cgroup/memory/memory.limit_in_bytes", V1_UNLIMITED),
        ("sys/fs/cgroup/memory/memory.stat", "hierarchical_memory_limit 300000000\n"),
    ];
    assert_eq!(left(&files), Some(300_000_000 - MARGIN));
}

#[test]
fn r11_a_full_cgroup_leaves_nothing() {
    let files = [
        ("proc/self/cgroup", "0::/\n"),
        ("proc/self/mountinfo", V2_MOUNT),
        ("sys/fs/cgroup/memory.max", "100000000\n"),
        ("sys/fs/cgroup/memory.current", "100004096\n"),
    ];
    assert_eq!(left(&files), Some(0));
}

#[test]
fn r11_the_soft_limit_on_the_address_space_binds() {
    let limits = "Limit                     Soft Limit           Hard Limit           Units\n\
        Max data size             unlimited            unlimited            bytes\n\
        Max address space         204800000            409600000            bytes\n";
    let status = "VmPeak:\t  150000 kB\nVmSize:\t  100000 kB\nVmData:\t   50000 kB\n";
    let files = [("proc/self/limits", limits), ("proc/self/status", status)];
    assert_eq!(left(&files), Some(102_400_000 - MARGIN));
    assert_eq!(left(&[]), None);
}
