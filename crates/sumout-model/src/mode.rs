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
    name: String,
    dims: Vec<Dim>,
    held: Value,
}

impl Statistic {
    /// Declares it, unless that has been done.
    #[track_caller]
    pub fn new(name: &str, dims: &[Dim], start: Value) -> Self {
        let held: Value = parameter(name, dims, start, Constraint::Real);
        attempt(|tracer| {
            let parameter: usize = tracer.parameters[name].position;
            let next: NodeId = tracer.entry(held)?.node;
            if tracer.record.running.iter().all(|own| own.parameter != parameter) {
                tracer.record.running.push(Running { parameter, next });
            }
            Ok(())
        });
        Self { name: name.into(), dims: dims.to_vec(), held }
    }

    /// What the fit holds.
    pub fn held(&self) -> Value {
        self.held
    }

    /// The value that a step would leave so far. A layer that is applied twice moves it twice.
    #[track_caller]
    pub fn latest(&self) -> Value {
        make(|tracer| {
            let position: usize = tracer.parameters[&self.name].position;
            let mut all = tracer.record.running.iter();
            let own: &Running = all.find(|own| own.parameter == position).expect("it is declared");
            Ok(Entry { node: own.next, ..tracer.entry(self.held)? })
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
            let position: usize = tracer.parameters[&self.name].position;
            let next: NodeId = tracer.number(next)?.node;
            let mut all = tracer.record.running.iter_mut();
            all.find(|own| own.parameter == position).expect("it is declared").next = next;
            Ok(())
        });
    }
}
