//! Adam in rescaled coordinates, which `Svi::fit` steps by. Each element moves in a unit of its own:
//!
//! ```text
//! v ← v + forgetting × (g² - v)
//! z = g / √v,   m ← β m + (1 - β) z
//! x ← x - rate × unit × m        unit = eᵘ, times the guide's scale if x is its location
//! ```
//!
//! The gradient is normalised before it is averaged (Ziyin, Wang and Ueda, 2020), so the momentum
//! is at home at once when the gradient changes by powers of ten. While a fit explores, u rises as
//! long as the gradient keeps its sign, and falls when it turns, as a step of Rprop does.

use sumout_ir::{Binary, Graph, InputId, NodeId, Role, Ty, Unary};

use super::access::Access;
use super::meaning::Meaning;

const MOMENTUM: f64 = 0.8;
/// Noise alone seldom takes the momentum beyond this.
const STEADY: f64 = 0.65;
const GROWTH: f64 = 0.15;
const SHRINKING: f64 = 0.5;

/// How the rule behaves for now.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Pace {
    /// Units adapt both ways, which needs a loss that has no noise.
    Descending,
    /// Units adapt, but never fall below 1, where noise would drive them.
    Exploring,
    /// The same with a longer memory of v, so that it hardly biases the result.
    Settling,
    /// Units stay. The long memory of v keeps it from biasing the result.
    Settled,
}

/// The inputs that say what the [`Pace`] is.
#[derive(Clone, Copy, Debug)]
pub struct Rescaled {
    forgetting: InputId,
    adapts: InputId,
    /// The least u.
    floor: InputId,
}

impl Rescaled {
    /// It keeps m, v and then u.
    pub const MOMENTS: usize = 3;

    pub fn new(graph: &mut Graph) -> Self {
        let mut scalar = |name: &str| graph.add_input(name, &[], Ty::Float, Role::Setting).0;
        Self {
            forgetting: scalar("(forgetting)"),
            adapts: scalar("(adapts)"),
            floor: scalar("(least unit)"),
        }
    }

    /// Gives `write` the value of each of its inputs.
    pub fn prepare(self, pace: Pace, write: &mut impl FnMut(InputId, f64)) {
        let forgetting = match pace {
            Pace::Descending | Pace::Exploring => knob("FE", 0.2),
            Pace::Settling => knob("FS", 0.02),
            Pace::Settled => 0.005,
        };
        write(self.forgetting, forgetting);
        write(self.adapts, f64::from(pace != Pace::Settled));
        write(self.floor, if pace == Pace::Descending { -60.0 } else { 0.0 });
    }

    /// What to add to a parameter, for each unit of the rate. It also stores the `moments`.
    pub fn direction(
        self,
        graph: &mut Graph,
        access: &mut Access,
        moments: &[InputId],
        meaning: Meaning,
        gradient: NodeId,
    ) -> NodeId {
        let normalised = self.normalised(graph, access, moments[1], gradient);
        let earlier = access.read(graph, moments[0]);
        let momentum = access.blend(
            graph,
            moments[0],
            knob("MOM", MOMENTUM),
            normalised,
            1.0 - knob("MOM", MOMENTUM),
        );
        let mut log_unit = access.read(graph, moments[2]);
        if matches!(meaning, Meaning::Location(_) | Meaning::Other) {
            log_unit = self.adapted(graph, log_unit, earlier, normalised);
            access.write(graph, moments[2], log_unit);
        }
        if let Meaning::Location(log_scale) = meaning {
            let log_scale = access.read(graph, log_scale);
            log_unit = graph.add(log_unit, log_scale);
        }
        let unit = graph.unary(Unary::Exp, log_unit);
        let step = graph.mul_or_zero(unit, momentum);
        graph.neg(step)
    }

    /// `gradient` over the root of its mean square, which starts at the first one.
    fn normalised(
        self,
        graph: &mut Graph,
        access: &mut Access,
        mean_square: InputId,
        gradient: NodeId,
    ) -> NodeId {
        let before = access.read(graph, mean_square);
        let square = graph.unary(Unary::Square, gradient);
        let excess = graph.sub(square, before);
        let change = graph.mul(excess, graph.input(self.forgetting).node);
        let blended = graph.add(before, change);
        let is_first = graph.with_number(Binary::Equal, before, 0.0);
        let after = graph.select(is_first, square, blended);
        access.write(graph, mean_square, after);
        let root = graph.unary(Unary::Sqrt, after);
        let ratio = graph.binary(Binary::Div, gradient, root);
        graph.unary(Unary::FiniteOrZero, ratio)
    }

    /// `log_unit` after a `normalised` gradient has followed the `earlier` momentum.
    fn adapted(
        self,
        graph: &mut Graph,
        log_unit: NodeId,
        earlier: NodeId,
        normalised: NodeId,
    ) -> NodeId {
        let agreement = graph.mul(earlier, normalised);
        let has_turned = graph.with_number(Binary::Less, agreement, 0.0);
        let speed = graph.unary(Unary::Abs, earlier);
        let is_slow = graph.with_number(Binary::Less, speed, STEADY);
        let longer = graph.with_number(Binary::Add, log_unit, GROWTH);
        let onwards = graph.select(is_slow, log_unit, longer);
        let shorter = graph.with_number(Binary::Sub, log_unit, SHRINKING);
        let shorter = graph.binary(Binary::Max, shorter, graph.input(self.floor).node);
        let adapted = graph.select(has_turned, shorter, onwards);
        let stays = graph.with_number(Binary::Equal, graph.input(self.adapts).node, 0.0);
        graph.select(stays, log_unit, adapted)
    }
}

fn knob(name: &str, d: f64) -> f64 {
    std::env::var(name).map_or(d, |x| x.parse().unwrap())
}
