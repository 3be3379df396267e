//! The Rényi bound of order α on K draws (Li and Turner, 2016). At α = 0 it is the
//! importance-weighted bound (Burda, Grosse and Salakhutdinov, 2016).
//!
//! ```text
//! before:  Σ_rows ℓ(noise),  where ℓ = log q - log p
//! after:   Σ_rows log mean_draws exp((α - 1) ℓ(noise[draws])) / (α - 1)
//! ```
//!
//! The rows are the plates along which each element has draws of its own, and depends on no others.
//! If there are none, the whole model is one row. Minibatch ratios and scales multiply a row's bound,
//! and a term that no draw affects stays outside.

use rustc_hash::FxHashMap;
use sumout_ir::{Binary, DimId, Dims, Graph, NodeId, Op, Origin, Unary};
use sumout_model::record::{Record, Site, quoted_dims};
use sumout_model::{ErrorKind, Result};

use super::estimators::over_particles;
use super::spread::spread_of;
use super::terms::{Loss, Term, batch_ratio};
use crate::joint::Joint;

/// The terms of a loss that vary from draw to draw.
struct Drawn<'a> {
    terms: Vec<&'a Term>,
    /// The totals of the other terms.
    fixed: Vec<NodeId>,
    /// The plates along which the bound is taken element by element.
    rows: Dims,
}

impl<'a> Drawn<'a> {
    fn new(graph: &Graph, all: &'a [Term]) -> Self {
        let cone: Vec<NodeId> =
            graph.cone(&all.iter().map(|term| term.elements).collect::<Vec<_>>());
        let is_noise = |node: &NodeId| matches!(graph[*node].op, Op::Random(..));
        let noise: Vec<NodeId> = cone.iter().copied().filter(is_noise).collect();
        let spread: FxHashMap<NodeId, Option<Dims>> = spread_of(graph, &cone, &noise);

        let mut rows: Dims = graph.dims_of(&noise);
        for &node in &noise {
            rows = rows.intersection(&graph[node].dims);
        }
        let mut terms: Vec<&Term> = Vec::new();
        let mut fixed: Vec<NodeId> = Vec::new();
        for term in all {
            if let Some(Some(mixed)) = spread.get(&term.elements) {
                rows = rows.intersection(&term.plates).without(mixed);
                terms.push(term);
            } else {
                fixed.push(term.total);
            }
        }
        Self { terms, fixed, rows }
    }

    /// A minibatch inside the logarithm would bias the bound.
    fn check_batches(&self, record: &Record, joint: &Joint) -> Result<()> {
        for term in &self.terms {
            let inside: Dims = term.plates.without(&self.rows);
            let Some(&batch) = inside.iter().find(|dim| record.subsamples.contains_key(dim)) else {
                continue;
            };
            let message: String = format!(
                "it is in the minibatch {}, whose rows share a draw of the guide, and that would \
                 bias an importance-weighted bound; use all rows, give the global sites \
                 `AutoDelta`, or use the ELBO",
                quoted_dims(&record.graph, &[batch])
            );
            return site_of(joint, term).error(ErrorKind::InvalidSetting, message).fail();
        }
        Ok(())
    }

    /// So would the sum over ranks, which comes after it.
    fn check_shards(&self, graph: &Graph, joint: &Joint) -> Result<()> {
        let is_inside: bool = graph.is_first().is_some() && !graph.is_local(&self.rows);
        let Some(term) = self.terms.first().filter(|_| is_inside) else { return Ok(()) };
        let message: &str = "the rows of all ranks share a draw of the guide, so no rank can take \
                             an importance-weighted bound by itself; give the global sites \
                             `AutoDelta`, or use the ELBO";
        site_of(joint, term).error(ErrorKind::InvalidSetting, message).fail()
    }

    /// How many times each row counts: the scale of the guide's sites, or 1 if they have none. In
    /// that case a scale in the model is a power of its density, and stays inside the bound.
    fn weight(&self, graph: &mut Graph, joint: &Joint) -> Result<NodeId> {
        let one: NodeId = graph.constant(1.0);
        let of_guide = self.terms.iter().filter(|term| term.members[0] < joint.guide.len());
        let Some(scaled) = of_guide.map(|term| site_of(joint, term)).find(|site| site.scale != one)
        else {
            return Ok(one);
        };
        let is_shared: bool =
            self.terms.iter().all(|term| site_of(joint, term).scale == scaled.scale);
        let is_by_row: bool = graph[scaled.scale].dims.within(&self.rows);
        if is_shared && is_by_row && graph.fixed_by_data(&[scaled.scale])[&scaled.scale] {
            return Ok(scaled.scale);
        }
        let message: &str = "it has a `scale`, which an importance-weighted bound can take only from the \
                       data, for a whole row that shares no draw with others; put all the row's \
                       sites under that scale and give the global ones `AutoDelta`, or use the ELBO";
        scaled.error(ErrorKind::ScaleMismatch, message).fail()
    }

    /// The loss of each row at one draw, without `ratio` and `weight`, which all the terms carry.
    fn by_row(&self, graph: &mut Graph, ratio: NodeId, weight: NodeId) -> NodeId {
        let mut parts: Vec<NodeId> = Vec::new();
        for term in &self.terms {
            let sum: NodeId = graph.sum(term.elements, &term.plates.without(&self.rows));
            let factor: NodeId = graph.binary(Binary::Div, term.factor, ratio);
            parts.push(graph.mul_or_zero(sum, factor));
        }
        let weighted: NodeId = graph.add_all(&parts);
        let one: NodeId = graph.constant(1.0);
        let is_left_out: NodeId = graph.with_number(Binary::Equal, weight, 0.0);
        let divisor: NodeId = graph.select(is_left_out, one, weight);
        graph.binary(Binary::Div, weighted, divisor)
    }
}

fn site_of<'a>(joint: &'a Joint, term: &Term) -> &'a Site {
    &joint.member(term.members[0]).site
}

/// Refuses the guide sites whose estimators need a loss that is linear in its terms.
fn check_guide(joint: &Joint) -> Result<()> {
    for member in &joint.guide {
        let message: &str = if member.site.is_scored {
            "its draw has no gradient, which an importance-weighted bound needs; if it has finitely \
             many values leave it out of the guide, and otherwise use the ELBO"
        } else if member.own.is_some() {
            "the guide enumerates it, but an importance-weighted bound would give its guide no \
             part; leave it out of the guide, and it is summed out exactly"
        } else {
            continue;
        };
        return member.site.error(ErrorKind::UnsupportedGuide, message).fail();
    }
    Ok(())
}

/// The negative bound of order `alpha` on `draws`, from the `elbo` of one draw. Its terms stay those
/// of the ELBO.
pub fn renyi(
    record: &mut Record,
    joint: &Joint,
    elbo: Loss,
    alpha: f64,
    draws: DimId,
) -> Result<Loss> {
    check_guide(joint)?;
    let drawn: Drawn = Drawn::new(&record.graph, &elbo.terms);
    drawn.check_batches(record, joint)?;
    drawn.check_shards(&record.graph, joint)?;
    let graph: &mut Graph = &mut record.graph;
    graph.origin = Origin::default();
    let weight: NodeId = drawn.weight(graph, joint)?;
    let ratio: NodeId = batch_ratio(graph, &record.subsamples, &drawn.rows, 1.0);
    let by_row: NodeId = drawn.by_row(graph, ratio, weight);
    let by_draw: NodeId = graph.with_more_draws(&[by_row], draws)[0];

    graph.origin = Origin::default();
    let bounds: NodeId = soft_mean(graph, by_draw, alpha - 1.0, draws);
    let weighted: NodeId = graph.mul_or_zero(bounds, weight);
    let sum: NodeId = graph.sum(weighted, &drawn.rows);
    let total: NodeId = graph.mul_or_zero(sum, ratio);
    let total: NodeId = graph.add_all(&[&drawn.fixed[..], &[total]].concat());
    let means: Vec<NodeId> = over_particles(graph, &elbo.misspeculations, Some(draws));
    let misspeculations = means.try_into().expect("each count has a mean");
    Ok(Loss { total, misspeculations, ..elbo })
}

/// log mean exp(`power` × `x`) / `power`, along `draws`.
fn soft_mean(graph: &mut Graph, x: NodeId, power: f64, draws: DimId) -> NodeId {
    let raised: NodeId = graph.scale(x, power);
    let log_sum: NodeId = graph.log_sum_exp(raised, &Dims::one(draws));
    let count: NodeId = graph.size(draws);
    let log_count: NodeId = graph.unary(Unary::Log, count);
    let log_mean: NodeId = graph.sub(log_sum, log_count);
    graph.scale(log_mean, power.recip())
}
