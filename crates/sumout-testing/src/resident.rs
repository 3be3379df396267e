//! This process's resident memory, where the system reports it as Linux does.

fn status(field: &str) -> Option<usize> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    let kilobytes =
        status.lines().find_map(|line| line.strip_prefix(field))?.trim().strip_suffix(" kB")?;
    Some(kilobytes.parse::<usize>().ok()? * 1024)
}

/// The bytes that are resident now.
pub fn bytes() -> Option<usize> {
    status("VmRSS:")
}

/// The most that have ever been.
pub fn peak_bytes() -> Option<usize> {
    status("VmHWM:")
}
