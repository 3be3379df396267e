//! The optimisers' updates, as nodes of the graph.

use sumout_ir::{Binary, Graph, InputId, NodeId, Origin, Role, Ty, Unary};
use sumout_model::Result;
use sumout_plan::Machine;

use crate::guard::Guard;
use crate::lazy::Rows;
use crate::optimizer::{Optimizer, Rule, Training, check_not_negative};
use crate::parameters::unknown_name;

/// Parameters that share an optimiser.
#[derive(Clone, Debug)]
struct Group {
    optimizer: Optimizer,
    /// The rate and the bias corrections, which the host computes in f64.
    rate: InputId,
    step_size: InputId,
    correction: InputId,
    /// What AdamW multiplies parameters by.
    shrinkage: Option<InputId>,
}

/// A parameter that is not frozen.
#[derive(Clone, Debug)]
pub struct Trained {
    /// Its position among all parameters.
    pub position: usize,
    pub parameter: InputId,
    /// If it is updated lazily, the last counts each row's steps.
    pub moments: Vec<InputId>,
    pub rows: Option<Rows>,
    group: usize,
}

/// The optimisers' part of a program.
#[derive(Clone, Debug)]
pub struct Update {
    /// The main optimiser's first.
    groups: Vec<Group>,
    pub trained: Vec<Trained>,
    pub baselines: Vec<InputId>,
    pub guard: Option<Guard>,
    clip_norm: Option<f64>,
    /// A rate that has replaced the main optimiser's own, and the step from which it decays.
    pub rate: Option<(f64, u64)>,
}

fn is_under(name: &str, prefix: &str) -> bool {
    name.strip_prefix(prefix).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
}

impl Update {
    pub fn new(
        graph: &mut Graph,
        training: &Training,
        parameters: &[InputId],
        lazy: &[Option<Rows>],
    ) -> Result<Self> {
        let Training { optimizer, exceptions, clip_norm } = training;
        check_not_negative("bound on the gradient's norm", clip_norm.unwrap_or(0.0))?;
        let names = || parameters.iter().map(|&parameter| &*graph.input(parameter).name);
        if let Some((prefix, _)) =
            exceptions.iter().find(|(prefix, _)| !names().any(|name| is_under(name, prefix)))
        {
            return unknown_name(prefix, "parameter or layer", names()).fail();
        }
        graph.origin = Origin::default();
        let mut groups = Vec::new();
        for optimizer in [optimizer]
            .into_iter()
            .chain(exceptions.iter().filter_map(|exception| exception.1.as_ref()))
        {
            optimizer.check()?;
            let mut scalar = |name: &str| graph.add_input(name, &[], Ty::Float, Role::Setting).0;
            let step_size = scalar("(step size)");
            let correction = scalar("(bias correction)");
            groups.push(Group {
                optimizer: optimizer.clone(),
                rate: scalar("(rate)"),
                step_size,
                correction,
                shrinkage: (optimizer.rule == Rule::AdamW).then(|| scalar("(shrinkage)")),
            });
        }

        let mut trained = Vec::new();
        for (position, &parameter) in parameters.iter().enumerate() {
            let declared = graph.input(parameter).clone();
            let group =
                match exceptions.iter().rposition(|(prefix, _)| is_under(&declared.name, prefix)) {
                    Some(at) if exceptions[at].1.is_none() => continue,
                    Some(at) => {
                        exceptions[..=at].iter().filter(|exception| exception.1.is_some()).count()
                    }
                    None => 0,
                };
            let Optimizer { rule, betas, .. } = groups[group].optimizer;
            let count = if rule == Rule::Sgd { usize::from(betas.0 > 0.0) } else { 2 };
            graph.origin = graph.origin_of(declared.node).clone();
            let mut moments: Vec<InputId> = (0..count)
                .map(|_| {
                    graph.add_input(&declared.name, &declared.order, Ty::Float, Role::Optimiser).0
                })
                .collect();
            let rows = lazy[position];
            moments.extend(rows.map(|rows| {
                graph.add_input(&declared.name, &[rows.source.full], Ty::Float, Role::Optimiser).0
            }));
            trained.push(Trained { position, parameter, moments, rows, group });
        }
        Ok(Self {
            groups,
            trained,
            baselines: Vec::new(),
            guard: None,
            clip_norm: *clip_norm,
            rate: None,
        })
    }

    pub fn moments(&self) -> Vec<InputId> {
        self.trained
            .iter()
            .flat_map(|trained| trained.moments.clone())
            .chain(self.baselines.clone())
            .collect()
    }

    /// What one update writes, given the gradient of every parameter and their squared norm. It
    /// changes nothing unless `allowed` holds.
    pub fn stores(
        &self,
        graph: &mut Graph,
        gradients: &[NodeId],
        squared_norm: NodeId,
        allowed: NodeId,
    ) -> Vec<NodeId> {
        let one = graph.constant(1.0);
        let clipping = self.clip_norm.map_or(one, |bound| {
            let norm = graph.unary(Unary::Sqrt, squared_norm);
            let bound = graph.constant(bound);
            let is_over = graph.binary(Binary::Less, bound, norm);
            let share = graph.binary(Binary::Div, bound, norm);
            graph.select(is_over, share, one)
        });
        let mut stores = Vec::new();
        for trained in &self.trained {
            graph.origin = graph.origin_of(graph.input(trained.parameter).node).clone();
            let gradient = graph.mul(gradients[trained.position], clipping);
            self.groups[trained.group].update(graph, trained, gradient, allowed, &mut stores);
        }
        stores
    }

    /// Readies the update that follows `steps` others.
    pub fn prepare(&self, machine: &mut Machine, graph: &Graph, steps: u64) -> Result<()> {
        for (at, Group { optimizer, rate: rate_input, step_size, correction, shrinkage }) in
            self.groups.iter().enumerate()
        {
            let (base, since) = self.rate.filter(|_| at == 0).unwrap_or((optimizer.rate, 0));
            let decays = steps.saturating_sub(since)
                + u64::from(matches!(optimizer.rule, Rule::ClippedAdam(_)));
            let rate = base
                * optimizer.rate_decay.powf(decays as f64)
                * optimizer.schedule.as_ref().map_or(1.0, |factor| factor(steps));
            check_not_negative("scheduled learning rate", rate)?;
            let [first, second] = [optimizer.betas.0, optimizer.betas.1]
                .map(|beta| 1.0 - beta.powf((steps + 1) as f64));
            let (size, spread) = match optimizer.rule {
                Rule::Adam | Rule::AdamW => (rate / first, second.sqrt().recip()),
                Rule::ClippedAdam(_) => (rate * second.sqrt() / first, 1.0),
                Rule::Sgd => (rate, 1.0),
            };
            machine.write(graph, *rate_input, &|_| rate);
            machine.write(graph, *step_size, &|_| size);
            machine.write(graph, *correction, &|_| spread);
            shrinkage.iter().for_each(|&input| {
                machine.write(graph, input, &|_| 1.0 - rate * optimizer.weight_decay)
            });
        }
        Ok(())
    }
}

impl Group {
    fn update(
        &self,
        graph: &mut Graph,
        Trained { parameter, moments, rows, .. }: &Trained,
        mut gradient: NodeId,
        allowed: NodeId,
        stores: &mut Vec<NodeId>,
    ) {
        let Optimizer { rule, betas, epsilon, weight_decay, .. } = self.optimizer;
        let read = |graph: &mut Graph, input: InputId| {
            rows.map_or(graph.input(input).node, |rows| rows.read(graph, input))
        };
        let mut write = |graph: &mut Graph, input: InputId, value: NodeId| {
            let before = read(graph, input);
            let value = graph.select(allowed, value, before);
            stores.push(if let Some(rows) = rows {
                rows.write(graph, input, value)
            } else {
                graph.store(input, value)
            });
        };
        let mut value = read(graph, *parameter);
        let mut moments = &moments[..];
        let [mut step_size, mut correction] =
            [self.step_size, self.correction].map(|input| graph.input(input).node);
        if let Some((&counter, others)) = moments.split_last().filter(|_| rows.is_some()) {
            let before = read(graph, counter);
            let steps = graph.with_number(Binary::Add, before, 1.0);
            write(graph, counter, steps);
            (moments, [step_size, correction]) = (others, self.corrections(graph, steps));
        }
        if let Rule::ClippedAdam(bound) = rule {
            for _ in 0..2 {
                let above = graph.with_number(Binary::Max, gradient, -bound);
                gradient = graph.neg(above);
            }
        }
        match self.shrinkage {
            Some(shrinkage) => value = graph.mul(value, graph.input(shrinkage).node),
            None => {
                let decay = graph.with_number(Binary::MulOrZero, value, weight_decay);
                gradient = graph.add(gradient, decay);
            }
        }
        let mut blend =
            |graph: &mut Graph, moment: InputId, kept: f64, latest: NodeId, added: f64| {
                let before = read(graph, moment);
                let kept = graph.scale(before, kept);
                let added = graph.scale(latest, added);
                let after = graph.add(kept, added);
                write(graph, moment, after);
                after
            };
        let direction = match *moments {
            [] => gradient,
            [velocity] => blend(graph, velocity, betas.0, gradient, 1.0),
            [first, second, ..] => {
                let square = graph.unary(Unary::Square, gradient);
                let mean = blend(graph, first, betas.0, gradient, 1.0 - betas.0);
                let mean_square = blend(graph, second, betas.1, square, 1.0 - betas.1);
                let spread = graph.unary(Unary::Sqrt, mean_square);
                let spread = graph.mul(spread, correction);
                let spread = graph.with_number(Binary::Add, spread, epsilon);
                graph.binary(Binary::Div, mean, spread)
            }
        };
        let descent = graph.neg(step_size);
        let change = graph.mul(direction, descent);
        let moved = graph.add(value, change);
        write(graph, *parameter, moved);
    }

    /// What [`Update::prepare`] computes for all, for rows that have each taken their own `steps`.
    fn corrections(&self, graph: &mut Graph, steps: NodeId) -> [NodeId; 2] {
        let Optimizer { rule, betas, .. } = &self.optimizer;
        let rate = graph.input(self.rate).node;
        let one = graph.constant(1.0);
        let [first, second] = [betas.0, betas.1].map(|beta| {
            let exponent = graph.scale(steps, beta.ln());
            let power = graph.unary(Unary::Exp, exponent);
            graph.sub(one, power)
        });
        let size = graph.binary(Binary::Div, rate, first);
        let root = graph.unary(Unary::Sqrt, second);
        match rule {
            Rule::Adam | Rule::AdamW => [size, graph.reciprocal(root)],
            Rule::ClippedAdam(_) => [graph.mul(size, root), one],
            Rule::Sgd => [rate, one],
        }
    }
}
