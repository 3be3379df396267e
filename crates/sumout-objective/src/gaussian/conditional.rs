//! The marked sites given all the others. Effects are drawn in the reverse order of their
//! elimination. All else is a gradient of the integral, so no smoother is written here:
//!
//! ```text
//! the mean of a chain's noise ε     its prior mean δ, plus the gradient in δ
//! the variance of a linear node x   -2 × the gradient in w, at 0, of a term -w (x - its mean)² / 2
//! ```

use rustc_hash::FxHashMap;
use sumout_ir::{Binary, Dims, Graph, NodeId, Noise, Substitution, Ty, Unary, gradients};
use sumout_model::Result;
use sumout_model::record::{Site, Truncation};

use super::cluster::{Cluster, is_marked};
use super::effects::Solved;
use super::equation::over_pivot;
use super::filter::Filter;
use super::linear::{Linear, substitute};
use super::order::Turn;
use super::parts::{Column, Form, dot};
use super::reading::Reading;
use super::system::{System, readings, truncated};
use super::transition::from_noise;
use crate::origin::enter;

/// Marked sites are drawn from the random streams from here on, far from all others.
const FIRST_STREAM: u32 = 3 << 28;

/// The most weight of a probe that cannot have 0: by itself, and times the largest prior variance.
/// A weight w changes a variance v by a share of about w v.
const FAINT: f64 = 1e-19;
const FAINT_BESIDE_PRIORS: f64 = 1e-12;

/// The value of each marked site, by its placeholder.
pub type Values = FxHashMap<NodeId, NodeId>;

/// The source of a draw's noise.
enum Draw {
    /// With the next stream.
    Random(u32),
    /// There is none.
    Mean,
}

impl Draw {
    fn normal(&mut self, graph: &mut Graph, dims: Dims) -> NodeId {
        let Self::Random(stream) = self else { return graph.constant(0.0) };
        *stream += 1;
        graph.random(Noise::Normal, *stream, dims)
    }
}

/// A joint draw of the marked ones of `sites`, by their placeholders.
pub fn draws(graph: &mut Graph, sites: &[Site]) -> Result<Values> {
    // A prediction's graph goes on from its parent's, and must not meet that noise again.
    let mut draw = Draw::Random(FIRST_STREAM + graph.node_count() as u32);
    let mut values = Values::default();
    for cluster in Cluster::all(graph, sites)? {
        let readings: Vec<Reading> = readings(graph, &cluster)?;
        values.extend(System::new(graph, &cluster, &readings)?.values(graph, &mut draw));
    }
    Ok(values)
}

/// A mean and a variance, given the sites that are not marked.
pub struct Moments {
    pub mean: NodeId,
    /// None where it cannot be had exactly.
    pub variance: Option<NodeId>,
}

/// Those of each element of `node` over `dims`, if it is linear in some marked sites.
pub fn moments(
    graph: &mut Graph,
    sites: &[Site],
    node: NodeId,
    dims: &Dims,
) -> Result<Option<Moments>> {
    let is_source = |own: NodeId| sites.iter().any(|site| is_marked(site) && site.value == own);
    let linear = Linear::new(graph, &[node], is_source);
    if linear.sources.is_empty() || linear.first_nonlinear(graph).is_some() {
        return Ok(None);
    }
    let mut clusters: Vec<Cluster> = Cluster::all(graph, sites)?;
    clusters.retain(|own| own.marked().any(|at| linear.has(sites[at].value)));
    let mut systems: Vec<(System, Values)> = Vec::new();
    for cluster in &clusters {
        let readings: Vec<Reading> = readings(graph, cluster)?;
        let system = System::new(graph, cluster, &readings)?;
        let means: Values = system.values(graph, &mut Draw::Mean);
        systems.push((system, means));
    }
    let all: Values = systems.iter().flat_map(|(_, means)| means.clone()).collect();
    let mean: NodeId = substitute(graph, &[node], &all)[0];

    // Clusters are independent, so their variances add.
    let mut variances: Vec<Option<NodeId>> = Vec::new();
    for (cluster, (system, own)) in clusters.iter().zip(&systems) {
        let mut others: Values = all.clone();
        others.retain(|value, _| !own.contains_key(value));
        let varying: NodeId = substitute(graph, &[node], &others)[0];
        let deviation: NodeId = graph.sub(varying, mean);
        variances.push(system.variance(graph, cluster, deviation, dims));
    }
    let variances: Option<Vec<NodeId>> = variances.into_iter().collect();
    Ok(Some(Moments { mean, variance: variances.map(|own| graph.add_all(&own)) }))
}

impl System<'_> {
    fn values(&self, graph: &mut Graph, draw: &mut Draw) -> Values {
        if let Some(truncation) = self.truncation() {
            let formula =
                if matches!(draw, Draw::Mean) { truncation.mean } else { truncation.draw };
            return [(self.site_of(0).value, self.within_bounds(graph, &truncation, formula))]
                .into_iter()
                .collect();
        }
        let mut values = Values::default();
        let mut of_parts = Form::new();
        for turn in self.layout.turns.iter().rev() {
            enter(graph, self.site_of(turn.unit));
            let mut known: Form = [(Column::Offset, graph.constant(1.0))].into();
            for (&unit, place) in &turn.above {
                for column in self.parts_of(unit).into_iter().map(Column::Part) {
                    known.insert(column, place.look_up(graph, of_parts[&column]));
                }
            }
            match self.filter.as_ref().filter(|_| self.layout.is_chain(turn.unit)) {
                Some(filter) => {
                    self.draw_chain(graph, filter, &known, draw, &mut values);
                    of_parts.extend(self.states_at(graph, &values));
                }
                None => {
                    let own: Form = self.draw_effect(graph, turn, known, draw);
                    let whole: NodeId =
                        self.parts.assemble(graph, &self.unknowns[turn.unit][0], &own);
                    values.insert(self.site_of(turn.unit).value, whole);
                    of_parts.extend(own);
                }
            }
        }
        values
    }

    /// `form` at the `known` values of its columns. Any others count as 0.
    fn evaluate(&self, graph: &mut Graph, form: &Form, known: &Form) -> NodeId {
        let mut terms: Vec<NodeId> = Vec::new();
        for (&column, &coefficient) in form {
            let value: Option<&NodeId> = known.get(&column);
            terms.extend(
                value.map(|&value| dot(graph, coefficient, value, &self.parts.along(column))),
            );
        }
        graph.add_all(&terms)
    }

    /// The parts of an effect, given the `known` ones above it.
    fn draw_effect(
        &self,
        graph: &mut Graph,
        turn: &Turn,
        mut known: Form,
        draw: &mut Draw,
    ) -> Form {
        let plates: &Dims = &self.layout.units[turn.unit].plates;
        let mut own = Form::new();
        for Solved { part, precision, form } in self.solved[turn.unit].iter().rev() {
            let noise: NodeId = draw.normal(graph, plates.union(&self.parts[*part].along()));
            let spread: NodeId = match self.parts[*part].square() {
                _ if matches!(draw, Draw::Mean) => noise,
                Some(square) => graph.solve_transposed(square, *precision, noise),
                None => {
                    let root: NodeId = graph.unary(Unary::Sqrt, *precision);
                    graph.binary(Binary::Div, noise, root)
                }
            };
            let pull: NodeId = self.evaluate(graph, form, &known);
            let value: NodeId = graph.sub(spread, pull);
            known.insert(Column::Part(*part), value);
            own.insert(Column::Part(*part), value);
        }
        own
    }

    /// Adds the sites of the chain to `values`. It draws the noise of the steps and of the
    /// equations from the prior, and moves the former by what the equations then say (Durbin and
    /// Koopman, 2002).
    fn draw_chain(
        &self,
        graph: &mut Graph,
        filter: &Filter,
        known: &Form,
        draw: &mut Draw,
        values: &mut Values,
    ) {
        let plates: &Dims = &filter.transition.plates;
        let noises = &filter.transition.noises;
        let columns: Vec<Column> =
            noises.iter().flat_map(|own| own.parts.clone()).map(Column::Part).collect();
        let mut inputs: Form = known.clone();
        let mut priors = Values::default();
        for &column in &columns {
            let dims: Dims = plates.union(&self.parts.along(column));
            inputs.insert(column, graph.placeholder(dims.clone(), Ty::Float));
            priors.insert(inputs[&column], draw.normal(graph, dims));
        }
        let mut offsets: Vec<Option<NodeId>> = Vec::new();
        for equation in &filter.equations {
            let noise: NodeId = draw.normal(graph, plates.clone());
            let root: NodeId = graph.unary(Unary::Sqrt, equation.weight);
            let spread: NodeId = over_pivot(graph, noise, root);
            let offset: NodeId = self.evaluate(graph, &equation.form, known);
            offsets.push(Some(graph.add(offset, spread)));
        }
        let input = |graph: &mut Graph, form: &Form| Some(self.evaluate(graph, form, &inputs));
        let innovations = filter.innovations(graph, &self.parts, input, &offsets, &Dims::default());
        let mut terms: Vec<NodeId> = Vec::new();
        for (at, innovation) in innovations.into_iter().enumerate() {
            let square: NodeId = graph.unary(Unary::Square, innovation);
            let weight: NodeId = filter.weight(graph, at);
            terms.push(dot(graph, weight, square, plates));
        }
        let total: NodeId = graph.add_all(&terms);
        let log_density: NodeId = graph.scale(total, -0.5);
        let leaves: Vec<NodeId> = columns.iter().map(|column| inputs[column]).collect();
        let slopes: Vec<NodeId> = gradients(graph, log_density, &leaves);
        let moved: Vec<NodeId> =
            leaves.iter().zip(slopes).map(|(&own, slope)| graph.add(own, slope)).collect();
        let moved: Form = columns.into_iter().zip(substitute(graph, &moved, &priors)).collect();

        // The model's own scans then turn the noise into the sites.
        let unit: usize = self.layout.chain.as_ref().expect("it has one").unit;
        let sites: Vec<&Site> =
            self.layout.units[unit].sites.iter().map(|&at| &self.sites[at]).collect();
        let mut forwards = Substitution::default();
        values.iter().for_each(|(&site, &value)| forwards.replace(site, value));
        for (site, noise) in sites.iter().zip(noises) {
            let noise: NodeId = self.parts.assemble(graph, noise, &moved);
            let noise: NodeId = forwards.as_it_is(graph, noise);
            forwards.define(site.value, from_noise(graph, site, noise));
        }
        let roots: Vec<NodeId> = sites.iter().map(|site| site.value).collect();
        values.extend(roots.iter().copied().zip(forwards.apply_all(graph, &roots)));
    }

    /// The parts of the chain's state, where its sites have `values`.
    fn states_at(&self, graph: &mut Graph, values: &Values) -> Form {
        let chain = self.layout.chain.as_ref().expect("it has one");
        let nodes: Vec<NodeId> = chain.states.iter().map(|state| state.node).collect();
        let mut found = Form::new();
        for (whole, unknown) in
            substitute(graph, &nodes, values).into_iter().zip(&self.unknowns[chain.unit])
        {
            // Padding may hold anything, and only coefficients of 0 meet it.
            let whole: NodeId = graph.unary(Unary::FiniteOrZero, whole);
            found.extend(
                unknown
                    .parts
                    .clone()
                    .map(|own| (Column::Part(own), self.parts[own].of(graph, whole))),
            );
        }
        found
    }

    /// The logarithm of the whole integral.
    pub(super) fn total(&self, graph: &mut Graph) -> NodeId {
        let totals = self.totals(graph).into_iter().map(|(dims, node)| graph.sum(node, &dims));
        let totals: Vec<NodeId> = totals.collect();
        graph.add_all(&totals)
    }

    /// The variance of `deviation`, whose mean is 0. There is none if a probe of it cannot be
    /// eliminated element by element.
    fn variance(
        &self,
        graph: &mut Graph,
        cluster: &Cluster,
        deviation: NodeId,
        dims: &Dims,
    ) -> Option<NodeId> {
        let emphasis: NodeId = graph.placeholder(dims.clone(), Ty::Float);
        let mut readings: Vec<Reading> = readings(graph, cluster).ok()?;
        readings.push(Reading::probe(graph, deviation, dims.clone(), emphasis));
        let probed = System::new(graph, cluster, &readings).ok()?;
        let Some(truncation) = self.truncation() else {
            let total: NodeId = probed.total(graph);
            let slope: NodeId = gradients(graph, total, &[emphasis])[0];
            let at: NodeId =
                if probed.has_pivots { faint_weight(graph, cluster) } else { graph.constant(0.0) };
            let at: Values = [(emphasis, at)].into_iter().collect();
            let slope: NodeId = substitute(graph, &[slope], &at)[0];
            return Some(graph.scale(slope, -2.0));
        };
        let (_, places) = probed.layout.equations.last().expect("the probe is one");
        let variance: NodeId = self.within_bounds(graph, &truncation, truncation.variance);
        let variance: NodeId = places[&0].look_up(graph, variance);
        let slope: NodeId = self.slope(graph, deviation);
        let square: NodeId = graph.unary(Unary::Square, slope);
        Some(graph.mul(square, variance))
    }

    /// `formula` for the posterior of a truncated site.
    pub(super) fn within_bounds(
        &self,
        graph: &mut Graph,
        truncation: &Truncation,
        formula: NodeId,
    ) -> NodeId {
        let posterior: [NodeId; 2] = self.unbounded(graph);
        let bounds: [NodeId; 2] = self.bounds(graph, truncation);
        truncated(graph, truncation, formula, posterior, bounds)
    }

    /// The coefficient in `node` of the system's only part.
    pub(super) fn slope(&self, graph: &mut Graph, node: NodeId) -> NodeId {
        let form: Form = self.parts.form(graph, node, &self.unknowns[0]);
        form.get(&Column::Part(0)).copied().unwrap_or_else(|| graph.constant(0.0))
    }
}

/// A weight that is negligible in the units of `cluster`.
fn faint_weight(graph: &mut Graph, cluster: &Cluster) -> NodeId {
    let mut largest: NodeId = graph.constant(FAINT_BESIDE_PRIORS / FAINT);
    for form in cluster.marked().filter_map(|at| cluster.sites[at].as_gaussian()) {
        let scale: NodeId = graph.unary(Unary::FiniteOrZero, form.scale);
        let variance: NodeId = graph.unary(Unary::Square, scale);
        let own: NodeId = graph.max(variance, &graph[variance].dims.clone());
        largest = graph.binary(Binary::Max, largest, own);
    }
    let inverse: NodeId = graph.reciprocal(largest);
    graph.scale(inverse, FAINT_BESIDE_PRIORS)
}
