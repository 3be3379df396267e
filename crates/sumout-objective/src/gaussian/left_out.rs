//! The density of each observed number given all the others. It follows from the number's residual
//! and its leverage, and both are gradients of the integral.

use sumout_ir::{Binary, DimId, Graph, NodeId, Ty, Unary, gradients};
use sumout_model::Result;
use sumout_model::record::{Site, Truncation};

use super::cluster::Cluster;
use super::conditional::Values;
use super::equation::{log_normaliser, over_pivot, over_square};
use super::linear::substitute;
use super::place::{Place, Places};
use super::reading::Reading;
use super::system::{System, readings, truncated};
use crate::origin::enter;

/// A row that counts less than this informs nothing, but needs some weight to have slopes.
const LEAST_COUNT: f64 = 1e-15;

/// The scores of the elements of a site.
pub struct Scores {
    pub log_density: NodeId,
    /// One less each element's leverage. Near 0, rounding spoils its score.
    pub slack: NodeId,
    /// The plates along which integrals are independent, and each element's index into them.
    pub integral: Vec<(DimId, NodeId)>,
}

/// Those of site number `at`, if it is one number and reads a marked site.
pub fn left_out(graph: &mut Graph, sites: &[Site], at: usize) -> Result<Option<Scores>> {
    let cluster = Cluster::all(graph, sites)?.into_iter().find(|own| own.members.contains(&at));
    let Some(cluster) = cluster.filter(|_| sites[at].event.is_empty()) else { return Ok(None) };
    let mut readings: Vec<Reading> = readings(graph, &cluster)?;
    let own: usize = readings.iter().position(|own| own.site == Some(at)).expect("it is a member");
    readings[own].count = graph.with_number(Binary::Max, readings[own].count, LEAST_COUNT);
    let reading: Reading = readings[own].clone();
    let is_truncated: bool =
        cluster.first().as_gaussian().is_some_and(|own| own.truncation.is_some());
    let [shift, emphasis] = [(); 2].map(|()| graph.placeholder(reading.dims.clone(), Ty::Float));
    if !is_truncated {
        readings[own].residual = graph.add(reading.residual, shift);
        readings[own].emphasis = emphasis;
    }
    let system = System::new(graph, &cluster, &readings)?;
    enter(graph, &sites[at]);
    let LeftOut { log_density, slack } = match system.truncation() {
        Some(truncation) => system.left_out_within_bounds(graph, &reading, &truncation),
        None => system.left_out_by_slopes(graph, &reading, shift, emphasis),
    };
    let slack: NodeId = graph.select_or(reading.mask, slack, 1.0);
    Ok(Some(Scores { log_density, slack, integral: system.integral_of(graph, &reading).0 }))
}

/// An element's prediction from the others.
struct LeftOut {
    log_density: NodeId,
    /// Leaving the element out divides its residual and its variance by this.
    slack: NodeId,
}

impl LeftOut {
    /// From the `error` and the `variance` of the residual of `reading`, given all its elements.
    fn new(graph: &mut Graph, reading: &Reading, error: NodeId, variance: NodeId) -> Self {
        let weight: NodeId = over_square(graph, reading.count, reading.scale);
        let leverage: NodeId = graph.mul(weight, variance);
        let one: NodeId = graph.constant(1.0);
        let slack: NodeId = graph.sub(one, leverage);
        let growth: NodeId = graph.reciprocal(slack);
        let of_mean: NodeId = graph.mul(variance, growth);
        let of_noise: NodeId = graph.unary(Unary::Square, reading.scale);
        let total: NodeId = graph.add(of_noise, of_mean);
        let miss: NodeId = graph.mul(error, growth);
        let square: NodeId = graph.unary(Unary::Square, miss);
        let distance: NodeId = graph.binary(Binary::Div, square, total);
        let scale: NodeId = graph.unary(Unary::Sqrt, total);
        let terms =
            [graph.scale(distance, -0.5), log_normaliser(graph, scale), reading.log_jacobian];
        let log_density: NodeId = graph.add_all(&terms);
        Self { log_density: graph.select_or(reading.mask, log_density, 0.0), slack }
    }
}

impl System<'_> {
    fn places_of_reading(&self, reading: &Reading) -> &Places {
        let mut equations = self.layout.equations.iter();
        &equations.find(|own| own.0.site == reading.site).expect("it is an equation").1
    }

    /// The place of `reading` in the last unit.
    fn integral_of(&self, graph: &mut Graph, reading: &Reading) -> Place {
        let mut places: Places = self.places_of_reading(reading).clone();
        let (top, below) = self.layout.turns.split_last().expect("a cluster has a unit");
        below.iter().for_each(|turn| turn.pass_up(graph, &mut places));
        places.remove(&top.unit).unwrap_or(Place(Vec::new()))
    }

    /// The scores of `reading`, which the system has with a `shift` of its residual and an
    /// `emphasis`.
    fn left_out_by_slopes(
        &self,
        graph: &mut Graph,
        reading: &Reading,
        shift: NodeId,
        emphasis: NodeId,
    ) -> LeftOut {
        let total: NodeId = self.total(graph);
        let slopes: Vec<NodeId> = gradients(graph, total, &[shift, emphasis]);
        let unchanged = [(shift, graph.constant(0.0)), (emphasis, graph.constant(1.0))];
        let slopes: Vec<NodeId> = substitute(graph, &slopes, &Values::from_iter(unchanged));
        // They are -w e, and -w (e² + its variance) / 2.
        let weight: NodeId = over_square(graph, reading.count, reading.scale);
        let pull: NodeId = graph.neg(slopes[0]);
        let error: NodeId = over_pivot(graph, pull, weight);
        let of_error: NodeId = graph.mul(pull, error);
        let weighted_square: NodeId = graph.scale(slopes[1], -2.0);
        let leverage: NodeId = graph.sub(weighted_square, of_error);
        let variance: NodeId = over_pivot(graph, leverage, weight);
        LeftOut::new(graph, reading, error, variance)
    }

    /// The same for a reading of a truncated site: the density without the bounds, times
    /// the posterior's mass within them, over that without the element.
    fn left_out_within_bounds(
        &self,
        graph: &mut Graph,
        reading: &Reading,
        truncation: &Truncation,
    ) -> LeftOut {
        let place: &Place = &self.places_of_reading(reading)[&0];
        let [loc, scale] = self.unbounded(graph);
        let at_mean: Values = [(self.site_of(0).value, loc)].into_iter().collect();
        let error: NodeId = substitute(graph, &[reading.residual], &at_mean)[0];
        let [loc, scale] = [loc, scale].map(|own| place.look_up(graph, own));
        let slope: NodeId = self.slope(graph, reading.residual);
        let spread: NodeId = graph.mul(slope, scale);
        let variance: NodeId = graph.unary(Unary::Square, spread);
        let LeftOut { log_density, slack } = LeftOut::new(graph, reading, error, variance);
        let growth: NodeId = graph.reciprocal(slack);

        let weight: NodeId = over_square(graph, reading.count, reading.scale);
        let pull: NodeId =
            [spread, scale, error, growth].into_iter().fold(weight, |all, own| graph.mul(all, own));
        let widening: NodeId = graph.unary(Unary::Sqrt, growth);
        let without: [NodeId; 2] = [graph.add(loc, pull), graph.mul(scale, widening)];
        let bounds: [NodeId; 2] =
            self.bounds(graph, truncation).map(|own| place.look_up(graph, own));
        let mass_without: NodeId =
            truncated(graph, truncation, truncation.log_mass, without, bounds);
        let mass: NodeId = self.within_bounds(graph, truncation, truncation.log_mass);
        let mass: NodeId = place.look_up(graph, mass);
        let ratio: NodeId = graph.sub(mass, mass_without);
        let ratio: NodeId = graph.select_or(reading.mask, ratio, 0.0);
        LeftOut { log_density: graph.add(log_density, ratio), slack }
    }
}
