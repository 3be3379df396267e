//! Reductions and contractions.

use sumout_contract::{Elimination, Factor, MOST_JOINT_VALUES, Ring};
use sumout_ir::{DimId, Dims, Graph, NodeId};

use crate::recorded::Range;
use crate::tracer::{Attempt, Entry, attempt, make};
use crate::wording::quoted_dims;
use crate::{Dim, ErrorKind, IntoDims, Value, new_error};

impl Value {
    #[track_caller]
    fn reduce(
        self,
        dims: impl IntoDims,
        reduction: fn(&mut Graph, NodeId, &Dims) -> NodeId,
    ) -> Value {
        make(|tracer| {
            let x = tracer.number(self)?;
            let over = tracer.dims_in(&x, &dims.into_dims())?;
            let node = reduction(&mut tracer.record.graph, x.node, &over);
            Ok(Entry::new(node, x.dims.without(&over)))
        })
    }

    /// The sum over `dims`.
    #[track_caller]
    pub fn sum(self, dims: impl IntoDims) -> Value {
        self.reduce(dims, Graph::sum)
    }

    /// The mean over `dims`.
    #[track_caller]
    pub fn mean(self, dims: impl IntoDims) -> Value {
        let dims = dims.into_dims();
        self.sum(&dims[..]) / Value::from(1.0).broadcast(&dims[..]).sum(dims)
    }

    /// The largest element along `dims`.
    #[track_caller]
    pub fn max(self, dims: impl IntoDims) -> Value {
        self.reduce(dims, Graph::max)
    }

    /// The smallest element along `dims`.
    #[track_caller]
    pub fn min(self, dims: impl IntoDims) -> Value {
        -(-self).max(dims)
    }

    /// Whether this condition holds anywhere along `dims`.
    #[track_caller]
    pub fn any(self, dims: impl IntoDims) -> Value {
        let condition = make(|tracer| tracer.condition(self));
        let dims = dims.into_dims();
        if dims.is_empty() { condition } else { condition.reduce(dims, Graph::any) }
    }

    /// Whether this condition holds everywhere along `dims`.
    #[track_caller]
    pub fn all(self, dims: impl IntoDims) -> Value {
        !(!self).any(dims)
    }

    /// The index of the first largest element along `dim`.
    #[track_caller]
    pub fn argmax(self, dim: impl Into<Dim>) -> Value {
        let dim = dim.into();
        dim.require_exact_indices();
        self.rounded_argmax(dim)
    }

    /// [`Value::argmax`], with the position rounded to the program's precision.
    #[track_caller]
    pub(crate) fn rounded_argmax(self, dim: Dim) -> Value {
        make(|tracer| {
            let x = tracer.number(self)?;
            let dim = tracer.dims_in(&x, &[dim])?[0];
            Ok(Entry {
                node: tracer.record.graph.argmax(x.node, dim),
                dims: x.dims.without(&[dim]),
                range: Some(Range::Dim(dim)),
            })
        })
    }

    /// The sum of the product over `dims`: a dot product, a matrix product or any contraction.
    #[track_caller]
    pub fn dot(self, other: Value, dims: impl IntoDims) -> Value {
        let dims = dims.into_dims();
        // A factor without the dimension is nearly always a mistake in a contraction.
        for factor in [self, other] {
            attempt(|tracer| tracer.dims_in(&tracer.entry(factor)?, &dims));
        }
        (self * other).sum(dims)
    }

    /// ln Σ eˣ over `dims`, without overflow. If every term is -∞, so is the result, with
    /// gradient 0.
    #[track_caller]
    pub fn log_sum_exp(self, dims: impl IntoDims) -> Value {
        self.reduce(dims, Graph::log_sum_exp)
    }

    /// x - ln Σ eˣ over `dims`.
    #[track_caller]
    pub fn log_softmax(self, dims: impl IntoDims) -> Value {
        let dims = dims.into_dims();
        self.reduce(&dims[..], Graph::log_softmax).broadcast(dims)
    }

    /// eˣ / Σ eˣ over `dims`.
    #[track_caller]
    pub fn softmax(self, dims: impl IntoDims) -> Value {
        self.log_softmax(dims).exp()
    }
}

/// An einsum in log space: ln Σ exp(Σ `factors`) over every dimension but those in `keep`.
///
/// Dimensions are summed out one at a time, the cheapest first, so a Markov chain costs time in
/// proportion to its length. The result is exact even when factors disagree by thousands of nats.
///
/// ```
/// use sumout::{Expression, log_einsum, prelude::*};
///
/// let after_one_step = Expression::new(|m| {
///     let today = m.dim("today", 2);
///     let tomorrow = today.alias("tomorrow");
///     let start = m.constant(today, [0.25, 0.75]);
///     let transition = m.constant((today, tomorrow), [[0.9, 0.1], [0.2, 0.8]]);
///     log_einsum(&[start.ln(), transition.ln()], tomorrow).exp()
/// });
/// let found = after_one_step.evaluate(&Data::new())?.value()[0];
/// approx::assert_relative_eq!(found, 0.25 * 0.9 + 0.75 * 0.2, max_relative = 1e-5);
/// # Ok::<(), sumout::Error>(())
/// ```
#[track_caller]
pub fn log_einsum(factors: &[Value], keep: impl IntoDims) -> Value {
    make(|tracer| {
        let entries: Vec<Entry> =
            factors.iter().map(|&factor| tracer.number(factor)).collect::<Attempt<_>>()?;
        let all: Dims = entries.iter().flat_map(|entry| entry.dims.to_vec()).collect();
        let zero = tracer.record.graph.constant(0.0);
        let whole = Entry::new(zero, all.clone());
        let keep = tracer.dims_in(&whole, &keep.into_dims())?;
        let graph = &mut tracer.record.graph;
        // A kept dimension is treated as a plate, and so left out of the choice of order, if every
        // factor has it or if its size comes from the data.
        let is_plate = |&dim: &DimId| {
            graph.fixed_size(dim).is_none() || entries.iter().all(|entry| entry.dims.has(dim))
        };
        let plates: Dims = keep.iter().copied().filter(is_plate).collect();
        let factor = |entry: &Entry| Factor {
            node: entry.node,
            plates: entry.dims.intersection(&plates),
            variables: entry.dims.without(&plates),
        };
        let mut elimination = Elimination::new(Ring::Sum);
        match elimination.einsum(graph, entries.iter().map(factor).collect(), &all.without(&keep)) {
            Ok(result) => {
                tracer.record.einsums.extend(elimination.steps);
                Ok(Entry::new(result.node, keep))
            }
            Err(refusal) => {
                let dims = quoted_dims(graph, refusal.variables());
                let message = format!(
                    "this einsum needs a table over {dims}, of more than {MOST_JOINT_VALUES} \
                     values; join fewer dimensions"
                );
                new_error(ErrorKind::TooLarge, message).fail()
            }
        }
    })
}
