//! What a schedule is made of. A launch runs jobs, and a *stage* is a list of jobs that do not
//! depend on each other.

use std::sync::Arc;

use sumout_plan::{Loop, View};

use super::context::Axis;
use super::cost::Cost;
use super::pass::{Pass, Total};
use super::product::Product;

/// Work before or after a pass or a matrix product, with a thread for each cell.
pub enum Auxiliary {
    /// Zeroes the target of an atomic scatter.
    Clear(View, Vec<Axis>),
    /// Adds up partial results.
    Finish(Total),
    /// Makes a dense copy of one factor.
    Pack(Arc<Product>, usize),
    /// Redoes each cell that is NaN so that zero wins.
    RedoNan(Arc<Product>),
    /// Copies the dense result to its place.
    Unpack(Arc<Product>),
}

pub enum JobKind {
    Pass(Box<Pass>),
    /// With how many cells it has.
    Auxiliary(Box<Auxiliary>, usize),
}

pub struct Job {
    pub kind: JobKind,
    pub groups: usize,
    pub cost: Cost,
}

pub enum Launch {
    /// One stage, its jobs side by side.
    Concurrent(Vec<Job>),
    /// Small stages, one after another in one workgroup.
    Serial(Vec<Vec<Job>>),
    /// A persistent loop: all its steps in one kernel. With several workgroups, each thread keeps
    /// to its own positions.
    Persistent { header: Loop, stages: Vec<Vec<Job>>, groups: usize },
    /// A loop on the host.
    HostLoop(Loop, Vec<Launch>),
    /// A call of the matrix library.
    Multiply(Arc<Product>),
}

pub fn cost_of<'a>(jobs: impl IntoIterator<Item = &'a Job>) -> Cost {
    jobs.into_iter().fold(Cost::default(), |cost, job| cost + job.cost)
}
