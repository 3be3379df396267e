//! What the passes work on: tasks, the schedules that hold them, and helpers for both.

mod boundary;
mod items;
mod partition;
mod positions;
mod scope;
mod strided;
mod table;
mod task;

pub(crate) use boundary::copy_at_boundary;
pub(crate) use items::{Group, Item, Piece};
pub(crate) use partition::{Dependencies, Placement, group_of_each, in_order};
pub(crate) use positions::Positions;
pub(crate) use scope::Scope;
pub(crate) use strided::Strided;
pub(crate) use table::{Identities, Tasks};
pub(crate) use task::{Task, TaskId};
