//! What a user can write from outside the crate, with the public API alone.

mod constraint;
mod distribution;
mod external;
mod guide;
mod optimizer;
mod transform;
