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
use sumout_model::Result;

use super::lazy::Rows;
use super::optimizer::{Optimizer, Rule, check_not_negative};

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
}

/// What Adam's bias corrections make of the rate.
struct Corrected {
    step_size: NodeId,
    /// The factor on the root of the second moment.
    correction: NodeId,
}

/// Reads and writes one parameter and its moments: whole, or the rows of a batch.
pub struct Access<'a> {
    pub rows: Option<Rows>,
    /// Nothing changes unless this holds.
    pub allowed: NodeId,
    pub stores: &'a mut Vec<NodeId>,
}

impl Access<'_> {
    fn read(&self, graph: &mut Graph, input: InputId) -> NodeId {
        match self.rows {
            Some(rows) => rows.read(graph, input),
            None => graph.input(input).node,
        }
    }

    fn write(&mut self, graph: &mut Graph, input: InputId, value: NodeId) {
        let before = self.read(graph, input);
        let value = graph.select(self.allowed, value, before);
        self.stores.push(match self.rows {
            Some(rows) => rows.write(graph, input, value),
            None => graph.store(input, value),
        });
    }

    /// Sets `moment` to `kept` times itself plus `added` times `latest`, and returns that.
    fn blend(
        &mut self,
        graph: &mut Graph,
        moment: InputId,
        kept: f64,
        latest: NodeId,
        added: f64,
    ) -> NodeId {
        let before = self.read(graph, moment);
        let kept = graph.scale(before, kept);
        let added = graph.scale(latest, added);
        let after = graph.add(kept, added);
        self.write(graph, moment, after);
        after
    }
}

/// How many moments `optimizer` keeps for each parameter.
pub fn moment_count(optimizer: &Optimizer) -> usize {
    match optimizer.rule {
        Rule::Sgd => usize::from(optimizer.first_beta > 0.0),
        Rule::Adam | Rule::AdamW | Rule::ClippedAdam(_) => 2,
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
        })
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
            Rule::Sgd => (rate, 1.0),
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
            Rule::Sgd => Corrected { step_size: rate, correction: one },
        }
    }

    /// Adds the stores that move `parameter`. For rows, the last of `moments` counts their steps.
    pub fn update(
        &self,
        graph: &mut Graph,
        mut access: Access,
        parameter: InputId,
        moments: &[InputId],
        mut gradient: NodeId,
    ) {
        let Optimizer { rule, first_beta, second_beta, epsilon, weight_decay, .. } = self.optimizer;
        let mut value = access.read(graph, parameter);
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
    }
}

/// `x` held between `-bound` and `bound`. A minimum is the negated maximum of the negations.
fn clamp(graph: &mut Graph, x: NodeId, bound: f64) -> NodeId {
    let raised = graph.with_number(Binary::Max, x, -bound);
    let negated = graph.neg(raised);
    let negated = graph.with_number(Binary::Max, negated, -bound);
    graph.neg(negated)
}
