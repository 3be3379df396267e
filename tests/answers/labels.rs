//! Labels, and data that follow the first.
