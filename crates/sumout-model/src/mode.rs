//! What a layer needs in order to act otherwise in a step than in a query: the mode, and running
//! statistics, which steps keep up to date.

use sumout_ir::{Dims, NodeId};

use crate::parameter::parameter;
use crate::recorded::Running;
use crate::tracer::{Entry, attempt, make};
use crate::{Constraint, Dim, Value};

/// The condition that holds in the steps of a fit, and not in its queries or for a sampler.
#[track_caller]
pub fn is_training() -> Value {
    make(|tracer| {
        let graph = &mut tracer.record.graph;
        let node: NodeId = if tracer.uses_all_rows { graph.truth(false) } else { graph.training() };
        Ok(Entry::new(node, Dims::default()))
    })
}

/// The dimensions of the scans whose steps are being traced.
#[track_caller]
pub fn open_scans() -> Vec<Dim> {
    attempt(|tracer| Ok(tracer.dim_handles(&tracer.open_scans))).unwrap_or_default()
}

/// Where the elements of `dims` are no padding, by the [lengths](crate::Plate::lengths) that any of
/// them has been given.
#[track_caller]
pub fn within_lengths(dims: &[Dim]) -> Value {
    let masks: Option<Vec<Value>> = attempt(|tracer| {
        let dims: Dims = tracer.order(dims)?[..].into();
        let mut masks: Vec<Value> = Vec::new();
        for &mask in tracer.within_lengths.values() {
            masks.extend(tracer.entry(mask)?.dims.within(&dims).then_some(mask));
        }
        Ok(masks)
    });
    masks.into_iter().flatten().fold(true.into(), |all: Value, mask| all & mask)
}

/// A parameter that no optimiser moves, but each step replaces.
#[derive(Clone, Debug)]
pub struct Statistic {
    /// Its position in the record's list of them.
    position: usize,
    dims: Vec<Dim>,
    held: Value,
}

impl Statistic {
    /// Declares it, unless that has been done.
    #[track_caller]
    pub fn new(name: &str, dims: &[Dim], start: Value) -> Self {
        let held: Value = parameter(name, dims, start, Constraint::Real);
        let position: Option<usize> = attempt(|tracer| {
            let next: NodeId = tracer.entry(held)?.node;
            let parameter: usize = tracer.parameters[name].position;
            let all: &mut Vec<Running> = &mut tracer.record.running;
            Ok(all.iter().position(|own| own.parameter == parameter).unwrap_or_else(|| {
                all.push(Running { parameter, next });
                all.len() - 1
            }))
        });
        // A trace that has failed runs nothing more, and so never reads it.
        Self { position: position.unwrap_or_default(), dims: dims.to_vec(), held }
    }

    /// What the fit holds.
    pub fn held(&self) -> Value {
        self.held
    }

    /// The value that a step would leave so far. A layer that is applied twice moves it twice.
    #[track_caller]
    pub fn latest(&self) -> Value {
        make(|tracer| {
            let held: Entry = tracer.entry(self.held)?;
            Ok(Entry { node: tracer.record.running[self.position].next, ..held })
        })
    }

    /// Has each step leave `next`, or its mean along any dimensions that this lacks. Numbers that
    /// are not finite stand for empty batches, and do not count.
    #[track_caller]
    pub fn advance(&self, next: Value) {
        let batches: Vec<Dim> = next.dims_without(&self.dims);
        let count: Value = next.is_finite().sum(&batches[..]);
        let mean: Value = next.is_finite().select(next, 0.0).sum(batches) / count;
        let next: Value = count.gt(0.0).select(mean, self.latest()).detach();
        attempt(|tracer| {
            tracer.record.running[self.position].next = tracer.number(next)?.node;
            Ok(())
        });
    }
}
