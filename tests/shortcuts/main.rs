//! Steps that take checked shortcuts, drop them, and try them again.

mod blocks;
#[path = "../common/mod.rs"]
mod common;
mod doubts;
mod each;

use sumout_testing::allocator::Counting;

#[global_allocator]
static ALLOCATOR: Counting = Counting;
