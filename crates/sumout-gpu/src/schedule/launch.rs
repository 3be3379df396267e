//! What a schedule is made of. A kernel runs jobs, and a *stage* is a list of jobs that do not
//! depend on each other.

use sumout_plan::{Loop, Region, View};

use super::context::Axis;
use super::cost::Cost;
use super::epilogue::Epilogue;
use super::pass::Pass;
use super::product::Product;
use super::scan::Scan;
use super::total::Finish;

pub enum JobKind {
    Pass(Box<Pass>),
    Product(Box<Product>),
    /// Zeroes the target of an atomic scatter.
    Clear(View, Vec<Axis>),
    Finish(Finish),
    Scan(Box<Scan>),
}

pub struct Job {
    pub kind: JobKind,
    pub groups: usize,
    pub cost: Cost,
}

impl Job {
    pub fn epilogue(&self) -> Option<&Epilogue> {
        match &self.kind {
            JobKind::Product(product) => product.epilogue.as_deref(),
            JobKind::Finish(finish) => finish.epilogue.as_deref(),
            JobKind::Pass(_) | JobKind::Clear(..) | JobKind::Scan(_) => None,
        }
    }

    /// What it writes, besides scratch.
    pub fn outputs(&self) -> Vec<&View> {
        let mut outputs: Vec<&View> = match &self.kind {
            JobKind::Scan(scan) => vec![&scan.instruction.out],
            JobKind::Pass(pass) => pass.instructions.iter().map(|own| &own.out).collect(),
            JobKind::Product(product) => vec![&product.instruction.out],
            JobKind::Clear(view, _) => vec![view],
            JobKind::Finish(finish) => finish.totals.iter().map(|total| &total.out).collect(),
        };
        outputs.extend(
            self.epilogue().iter().flat_map(|own| &own.pass.instructions).map(|own| &own.out),
        );
        outputs
    }
}

/// All the steps of a loop in one kernel. With several workgroups, each keeps to its own positions.
pub struct Persistent {
    pub header: Loop,
    pub stages: Vec<Vec<Job>>,
    pub groups: usize,
    pub width: usize,
}

pub enum Kernel {
    /// One stage, its jobs side by side.
    Concurrent(Vec<Job>),
    /// Small stages, one after another in one workgroup.
    Serial(Vec<Vec<Job>>),
    Persistent(Persistent),
}

impl Kernel {
    pub fn groups(&self) -> usize {
        match self {
            Self::Concurrent(jobs) => groups_of(jobs),
            Self::Serial(_) => 1,
            Self::Persistent(own) => own.groups,
        }
    }

    /// The threads of its workgroups, where those of others have the `usual` number.
    pub fn width(&self, usual: usize) -> usize {
        if let Self::Persistent(own) = self { own.width } else { usual }
    }

    pub fn stages(&self) -> &[Vec<Job>] {
        match self {
            Self::Concurrent(jobs) => std::slice::from_ref(jobs),
            Self::Serial(stages) | Self::Persistent(Persistent { stages, .. }) => stages,
        }
    }
}

pub enum Launch {
    Kernel(Kernel),
    /// A loop on the host.
    HostLoop(Loop, Vec<Launch>),
    /// A region that is a call of an external function.
    RoundTrip(Box<Region>),
}

pub fn cost_of<'a>(jobs: impl IntoIterator<Item = &'a Job>) -> Cost {
    jobs.into_iter().fold(Cost::default(), |cost, job| cost + job.cost)
}

pub fn groups_of<'a>(jobs: impl IntoIterator<Item = &'a Job>) -> usize {
    jobs.into_iter().fold(0, |groups, job| groups.saturating_add(job.groups))
}
