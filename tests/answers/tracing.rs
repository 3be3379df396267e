//! The memory of large programs.
