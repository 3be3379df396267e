//! One optimiser's update of one parameter, as nodes. For Adam, with gradient g:
//!
//! ```text
//! m ← β₁ m + (1 - β₁) g
//! v ← β₂ v + (1 - β₂) g²
//! x ← x - step size * m / (correction * √v + ε)
//! ```
//!
//! The step size and the correction depend only on the count of steps, so the host computes them in
//! f64.

use sumout_ir::{Binary, Graph, InputId, NodeId, Role, Ty, Unary};
use sumout_model::{Result, prefaced};

use super::access::Access;
use super::custom::CustomUpdate;
use super::meaning::Meaning;
use super::optimizer::{Optimizer, Rule, check_not_negative};
use super::rescaled::{Pace, Rescaled};

/// A learning rate that has replaced an optimiser's own.
#[derive(Clone, Copy, Debug)]
pub struct RateChange {
    /// The rate.
    pub rate: f64,
    /// The step from which it decays.
    pub since: u64,
}

/// An optimiser, with the inputs that all its parameters share.
#[derive(Clone, Debug)]
pub struct Group {
    optimizer: Optimizer,
    rate: InputId,
    step_size: InputId,
    correction: InputId,
    /// What AdamW multiplies parameters by.
    shrinkage: Option<InputId>,
    rescaled: Option<Rescaled>,
}

/// What Adam's bias corrections make of the rate.
struct Corrected {
    step_size: NodeId,
    /// The factor on the root of the second moment.
    correction: NodeId,
}

/// How many moments `optimizer` keeps for each parameter.
pub fn moment_count(optimizer: &Optimizer) -> usize {
    match optimizer.rule {
        Rule::Sgd => usize::from(optimizer.first_beta > 0.0),
        Rule::Adam | Rule::AdamW | Rule::ClippedAdam(_) => 2,
        Rule::Rescaled => Rescaled::MOMENTS,
        Rule::Custom(states) => states,
    }
}

impl Group {
    pub fn new(graph: &mut Graph, optimizer: &Optimizer) -> Result<Self> {
        optimizer.check()?;
        let mut scalar = |name: &str| graph.add_input(name, &[], Ty::Float, Role::Setting).0;
        Ok(Self {
            optimizer: optimizer.clone(),
            step_size: scalar("(step size)"),
            correction: scalar("(bias correction)"),
            rate: scalar("(rate)"),
            shrinkage: (optimizer.rule == Rule::AdamW).then(|| scalar("(shrinkage)")),
            rescaled: (optimizer.rule == Rule::Rescaled).then(|| Rescaled::new(graph)),
        })
    }

    /// Its optimiser's settings.
    pub fn optimizer(&self) -> &Optimizer {
        &self.optimizer
    }

    /// Gives `write` the inputs that make the rescaled rule go at `pace`.
    pub fn prepare_pace(&self, pace: Pace, write: &mut impl FnMut(InputId, f64)) {
        if let Some(rescaled) = self.rescaled {
            rescaled.prepare(pace, write);
        }
    }

    /// How many moments it keeps for each parameter.
    pub fn moment_count(&self) -> usize {
        moment_count(&self.optimizer)
    }

    /// Gives `write` the value of each of its inputs, for the update that follows `steps` others.
    pub fn prepare(
        &self,
        steps: u64,
        change: Option<RateChange>,
        write: &mut impl FnMut(InputId, f64),
    ) -> Result<()> {
        let optimizer = &self.optimizer;
        let base = change.unwrap_or(RateChange { rate: optimizer.rate, since: 0 });
        let decays_first = matches!(optimizer.rule, Rule::ClippedAdam(_));
        let decays = steps.saturating_sub(base.since) + u64::from(decays_first);
        let scheduled = optimizer.schedule.as_ref().map_or(1.0, |factor| factor(steps));
        let rate = base.rate * optimizer.rate_decay.powf(decays as f64) * scheduled;
        check_not_negative("scheduled learning rate", rate)?;

        let first_bias = 1.0 - optimizer.first_beta.powf((steps + 1) as f64);
        let second_bias = 1.0 - optimizer.second_beta.powf((steps + 1) as f64);
        let (step_size, correction) = match optimizer.rule {
            Rule::Adam | Rule::AdamW => (rate / first_bias, second_bias.sqrt().recip()),
            Rule::ClippedAdam(_) => (rate * second_bias.sqrt() / first_bias, 1.0),
            Rule::Sgd | Rule::Rescaled | Rule::Custom(_) => (rate, 1.0),
        };
        write(self.rate, rate);
        write(self.step_size, step_size);
        write(self.correction, correction);
        if let Some(shrinkage) = self.shrinkage {
            write(shrinkage, 1.0 - rate * optimizer.weight_decay);
        }
        Ok(())
    }

    /// What [`Group::prepare`] computes for all, for rows that have each taken their own `steps`.
    fn corrected_by_row(&self, graph: &mut Graph, steps: NodeId) -> Corrected {
        let rate = graph.input(self.rate).node;
        let one = graph.constant(1.0);
        let mut bias = |beta: f64| {
            let exponent = graph.scale(steps, beta.ln());
            let power = graph.unary(Unary::Exp, exponent);
            graph.sub(one, power)
        };
        let first_bias = bias(self.optimizer.first_beta);
        let second_bias = bias(self.optimizer.second_beta);
        let step_size = graph.binary(Binary::Div, rate, first_bias);
        let root = graph.unary(Unary::Sqrt, second_bias);
        match self.optimizer.rule {
            Rule::Adam | Rule::AdamW => Corrected { step_size, correction: graph.reciprocal(root) },
            Rule::ClippedAdam(_) => {
                Corrected { step_size: graph.mul(step_size, root), correction: one }
            }
            Rule::Sgd | Rule::Rescaled | Rule::Custom(_) => {
                Corrected { step_size: rate, correction: one }
            }
        }
    }

    /// Adds the stores that move `parameter`. For rows and under a user's rule, the last of
    /// `moments` counts the steps.
    pub fn update(
        &self,
        graph: &mut Graph,
        mut access: Access,
        parameter: InputId,
        moments: &[InputId],
        meaning: Meaning,
        mut gradient: NodeId,
    ) -> Result<()> {
        let Optimizer { rule, first_beta, second_beta, epsilon, weight_decay, .. } = self.optimizer;
        let mut value = access.read(graph, parameter);
        if let Some(rescaled) = self.rescaled {
            let direction =
                rescaled.direction(graph, &mut access, moments, meaning, value, gradient);
            let change = graph.mul(direction, graph.input(self.rate).node);
            let moved = graph.add(value, change);
            access.write(graph, parameter, moved);
            return Ok(());
        }
        if let Some(rule) = self.optimizer.custom.as_deref() {
            let decay: NodeId = graph.with_number(Binary::MulOrZero, value, weight_decay);
            let gradient: NodeId = graph.add(gradient, decay);
            let rate: NodeId = graph.input(self.rate).node;
            let update: CustomUpdate = CustomUpdate { rule, rate, parameter, moments };
            let preface: String = format!("in its update by the rule `{}`: ", rule.name());
            return update.add(graph, access, gradient).map_err(|error| prefaced(error, &preface));
        }
        let (moments, counter) = moments.split_at(self.moment_count());
        let corrected = if let &[counter] = counter {
            let before = access.read(graph, counter);
            let steps = graph.with_number(Binary::Add, before, 1.0);
            access.write(graph, counter, steps);
            self.corrected_by_row(graph, steps)
        } else {
            let step_size = graph.input(self.step_size).node;
            Corrected { step_size, correction: graph.input(self.correction).node }
        };
        if let Rule::ClippedAdam(bound) = rule {
            gradient = clamp(graph, gradient, bound);
        }
        match self.shrinkage {
            Some(shrinkage) => value = graph.mul(value, graph.input(shrinkage).node),
            None => {
                let decay = graph.with_number(Binary::MulOrZero, value, weight_decay);
                gradient = graph.add(gradient, decay);
            }
        }
        let direction = match *moments {
            [] => gradient,
            [velocity] => access.blend(graph, velocity, first_beta, gradient, 1.0),
            [first, second, ..] => {
                let square = graph.unary(Unary::Square, gradient);
                let mean = access.blend(graph, first, first_beta, gradient, 1.0 - first_beta);
                let spread = access.blend(graph, second, second_beta, square, 1.0 - second_beta);
                let spread = graph.unary(Unary::Sqrt, spread);
                let spread = graph.mul(spread, corrected.correction);
                let spread = graph.with_number(Binary::Add, spread, epsilon);
                graph.binary(Binary::Div, mean, spread)
            }
        };
        let descent = graph.neg(corrected.step_size);
        let change = graph.mul(direction, descent);
        let moved = graph.add(value, change);
        access.write(graph, parameter, moved);
        Ok(())
    }
}

/// `x` held between `-bound` and `bound`. A minimum is the negated maximum of the negations.
fn clamp(graph: &mut Graph, x: NodeId, bound: f64) -> NodeId {
    let raised = graph.with_number(Binary::Max, x, -bound);
    let negated = graph.neg(raised);
    let negated = graph.with_number(Binary::Max, negated, -bound);
    graph.neg(negated)
}
