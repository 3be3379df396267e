//! What a user can write from outside the crate, with the public API alone.

mod guide;
mod optimizer;
