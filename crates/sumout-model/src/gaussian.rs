//! What summing out needs to know of a normal site, from its distribution to the record.

use sumout_ir::{Dims, NodeId, Ty};

use crate::distributions::{Distribution, Noise, TruncatedNormal};
use crate::recorded::{Gaussian, Truncation};
use crate::tracer::{Attempt, Entry, Tracer, attempt, make};
use crate::value::Sides;
use crate::{Dim, ErrorKind, Value, new_error};

/// The fields of a [`Gaussian`], as a distribution gives them.
#[derive(Clone, Copy, Debug)]
pub struct GaussianParts {
    pub(crate) loc: Value,
    pub(crate) scale: Value,
    pub(crate) sides: Option<Sides>,
    pub(crate) bounds: Option<[Value; 2]>,
}

impl GaussianParts {
    /// Those of independent normals.
    pub(crate) fn new(loc: Value, scale: Value) -> Self {
        Self { loc, scale, sides: None, bounds: None }
    }

    fn of(distribution: &dyn Distribution, present: Option<Value>) -> Option<Self> {
        distribution.hints().gaussian.map(|form| form(present))
    }

    /// Those of a site of which only some numbers may be `present`. There are none if it is not
    /// normal, or if its `NormalForm` says all.
    pub(crate) fn record(
        distribution: &dyn Distribution,
        present: Option<Value>,
    ) -> Option<Gaussian> {
        let independent = || {
            let (loc, scale, _) = distribution.hints().normal.filter(|_| present.is_some())?;
            Some(Self::new(loc, scale))
        };
        let parts: Self = Self::of(distribution, present).or_else(independent)?;
        parts.bounds.is_none().then(|| parts.recorded(present))?
    }

    /// The same for a latent over `dims` that is summed out, which may be truncated. Anything but a
    /// normal is a mistake.
    pub(crate) fn record_marked(distribution: &dyn Distribution, dims: &[Dim]) -> Option<Gaussian> {
        if let Some((_, _, false)) = distribution.hints().normal {
            return None;
        }
        let Some(parts) = Self::of(distribution, None) else {
            let message = "only a `Normal`, a `MultivariateNormal` or a `TruncatedNormal` can be \
                           integrated out; remove `summed_out`, or sample a normal and compute \
                           this from it";
            return attempt(|_| new_error(ErrorKind::InvalidValue, message).fail());
        };
        let truncation = parts.bounds.and_then(|bounds| truncation(bounds, dims));
        Some(Gaussian { truncation, ..parts.recorded(None)? })
    }

    fn recorded(self, present: Option<Value>) -> Option<Gaussian> {
        let square = self.sides.and_then(Sides::square);
        attempt(|tracer| {
            let present = present.map(|present| tracer.condition(present)).transpose()?;
            Ok(Gaussian {
                loc: node_of(tracer, self.loc)?,
                scale: node_of(tracer, self.scale)?,
                square,
                present: present.map(|entry| entry.node),
                truncation: None,
            })
        })
    }
}

fn node_of(tracer: &mut Tracer, value: Value) -> Attempt<NodeId> {
    Ok(tracer.number(value)?.node)
}

/// The formulas of a normal over `dims` that is kept within `bounds`.
fn truncation([low, high]: [Value; 2], dims: &[Dim]) -> Option<Truncation> {
    let placeholders: [Value; 4] = [(); 4].map(|()| {
        make(|tracer| {
            let node: NodeId = tracer.record.graph.placeholder(Dims::default(), Ty::Float);
            Ok(Entry::new(node, Dims::default()))
        })
    });
    let [a, b, c, d] = placeholders;
    let truncated = TruncatedNormal::new(a, b, c, d);
    let log_mass: Value = truncated.log_mass();
    let draw: Value = truncated.draw(&Noise::over(dims).spare())?;
    let [mean, variance] = truncated.moments();
    attempt(|tracer| {
        let mut node = |value: Value| node_of(tracer, value);
        Ok(Truncation {
            bounds: [node(low)?, node(high)?],
            placeholders: [node(a)?, node(b)?, node(c)?, node(d)?],
            log_mass: node(log_mass)?,
            draw: node(draw)?,
            mean: node(mean)?,
            variance: node(variance)?,
        })
    })
}
