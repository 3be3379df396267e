//! Adam in rescaled coordinates, which `Svi::fit` steps by. Each element moves in a unit of its own:
//!
//! ```text
//! v ← v + forgetting × (g² - v)
//! z = g / √v,   m ← β m + (1 - β) z
//! x ← x - rate × unit × m        unit = eᵘ × a width
//! ```
//!
//! The width of a location is its guide's scale. Other numbers have none, but near an optimum their
//! gradient varies by about one over their standard deviation, so some multiple of 1 / √v serves.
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
    /// The logarithm of the multiple of 1 / √v that is a width.
    log_multiple: InputId,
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
            log_multiple: scalar("(width)"),
        }
    }

    /// Gives `write` the value of each of its inputs.
    pub fn prepare(self, pace: Pace, write: &mut impl FnMut(InputId, f64)) {
        let forgetting = match pace {
            Pace::Descending | Pace::Exploring => 0.2,
            Pace::Settling => 0.02,
            Pace::Settled => 0.005,
        };
        write(self.forgetting, forgetting);
        write(self.adapts, f64::from(pace != Pace::Settled));
        write(self.floor, if pace == Pace::Descending { -60.0 } else { 0.0 });
        let multiple: f64 = match pace {
            Pace::Descending => 1e30,
            Pace::Exploring => 300.0,
            Pace::Settling | Pace::Settled => 10.0,
        };
        write(self.log_multiple, multiple.ln());
    }

    /// What to add to a parameter, for each unit of the rate. It also stores the `moments`.
    pub fn direction(
        self,
        graph: &mut Graph,
        access: &mut Access,
        moments: &[InputId],
        meaning: Meaning,
        value: NodeId,
        gradient: NodeId,
    ) -> NodeId {
        let mean_square = self.mean_square(graph, access, moments[1], gradient);
        let root = graph.unary(Unary::Sqrt, mean_square);
        let ratio = graph.binary(Binary::Div, gradient, root);
        let normalised = graph.unary(Unary::FiniteOrZero, ratio);
        let earlier = access.read(graph, moments[0]);
        let momentum = access.blend(graph, moments[0], MOMENTUM, normalised, 1.0 - MOMENTUM);
        let mut log_unit = access.read(graph, moments[2]);
        if matches!(meaning, Meaning::Location(_) | Meaning::Other) {
            log_unit = self.adapted(graph, log_unit, earlier, normalised);
            access.write(graph, moments[2], log_unit);
        }
        if let Meaning::Location(log_scale) = meaning {
            let log_scale = access.read(graph, log_scale);
            log_unit = graph.add(log_unit, log_scale);
        } else if meaning == Meaning::Other {
            log_unit = self.with_width(graph, log_unit, value, root);
        }
        let unit = graph.unary(Unary::Exp, log_unit);
        let step = graph.mul_or_zero(unit, momentum);
        graph.neg(step)
    }

    /// The logarithm of the unit of a `value` that has no scale beside it. Its width is at most its
    /// own size, or 1. A `log_unit` below 0 has been measured, and lowers only that bound.
    fn with_width(
        self,
        graph: &mut Graph,
        log_unit: NodeId,
        value: NodeId,
        root: NodeId,
    ) -> NodeId {
        let size = graph.unary(Unary::Abs, value);
        let size = graph.with_number(Binary::Max, size, 1.0);
        let log_size = graph.unary(Unary::Log, size);
        let by_size = graph.add(log_unit, log_size);
        let log_root = graph.unary(Unary::Log, root);
        let log_width = graph.sub(graph.input(self.log_multiple).node, log_root);
        let growth = graph.with_number(Binary::Max, log_unit, 0.0);
        let by_gradient = graph.add(growth, log_width);
        let is_narrower = graph.binary(Binary::Less, by_gradient, by_size);
        graph.select(is_narrower, by_gradient, by_size)
    }

    /// The next v, which starts at the square of the first `gradient`.
    fn mean_square(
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
        after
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
