//! The update of all parameters: which optimiser moves each, and what it remembers of each.

use sumout_ir::{Binary, DimId, Graph, InputId, NodeId, Origin, Role, Ty, Unary};
use sumout_model::Result;

use super::access::Access;
use super::lazy::Rows;
use super::meaning::Meaning;
use super::optimizer::{Adam, MOST_STATES, Optimizer, Rule, check_not_negative};
use super::rescaled::{Pace, Rescaled};
use super::rule::{Group, RateChange, moment_count};
use sumout_model::unknown_name;

/// How a fit's parameters move.
#[derive(Clone, Debug)]
pub struct Training {
    /// The main optimiser.
    pub optimizer: Optimizer,
    /// For a parameter or a prefix, its own optimiser, or none if it is frozen. The last match
    /// wins.
    pub exceptions: Vec<(String, Option<Optimizer>)>,
    /// The bound on the joint norm of the gradients.
    pub clip_norm: Option<f64>,
    /// Whether the user has chosen the main optimiser.
    pub is_chosen: bool,
}

impl Default for Training {
    fn default() -> Self {
        Self {
            optimizer: Adam::new(0.01).into(),
            exceptions: Vec::new(),
            clip_norm: None,
            is_chosen: false,
        }
    }
}

/// A parameter that is not frozen.
#[derive(Clone, Debug)]
pub struct Trained {
    /// Its position among all parameters.
    pub position: usize,
    /// Its input.
    pub parameter: InputId,
    /// What its optimiser remembers. If it is updated by rows, or by a user's rule, the last counts
    /// the steps of each row, or of all.
    pub moments: Vec<InputId>,
    /// Set if only the rows of a minibatch move.
    pub rows: Option<Rows>,
    /// What it stands for.
    pub meaning: Meaning,
    group: usize,
}

/// The optimisers' part of a program.
#[derive(Clone, Debug)]
pub struct Update {
    /// The main optimiser's first.
    groups: Vec<Group>,
    trained: Vec<Trained>,
    clip_norm: Option<f64>,
}

fn is_under(name: &str, prefix: &str) -> bool {
    name.strip_prefix(prefix).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
}

impl Training {
    /// The same with steps in each parameter's own units, unless the user has chosen how to step.
    pub fn rescaled(&self) -> Self {
        let rescaled = Optimizer::new(Rule::Rescaled, 0.1);
        let optimizer = if self.is_chosen { self.optimizer.clone() } else { rescaled };
        Self { optimizer, ..self.clone() }
    }

    /// The same, with every parameter of `names` frozen.
    pub(crate) fn freezing<'a>(&self, names: impl Iterator<Item = &'a str>) -> Self {
        let mut frozen = self.clone();
        frozen.exceptions.extend(names.map(|name| (name.to_owned(), None)));
        frozen
    }

    /// Whether the user has frozen the parameter `name`.
    pub fn is_frozen(&self, name: &str) -> bool {
        self.group_of(name).is_none()
    }

    /// The main optimiser, and then that of each exception that has one.
    fn optimizers(&self) -> impl Iterator<Item = &Optimizer> {
        let others = self.exceptions.iter().filter_map(|(_, optimizer)| optimizer.as_ref());
        std::iter::once(&self.optimizer).chain(others)
    }

    /// The fewest nodes that the update of `parameters` adds: a store for each that moves, and for
    /// each of its moments an input, a sum and a store.
    pub(crate) fn fewest_nodes(&self, graph: &Graph, parameters: &[InputId]) -> usize {
        let moments: Vec<usize> = self.optimizers().map(moment_count).collect();
        let groups = parameters.iter().filter_map(|&input| self.group_of(&graph.input(input).name));
        groups.map(|group| 1 + 3 * moments[group].min(MOST_STATES)).sum()
    }

    /// Which of the optimisers moves the parameter `name`; none if it is frozen.
    fn group_of(&self, name: &str) -> Option<usize> {
        let mut group = Some(0);
        let mut count = 0;
        for (prefix, optimizer) in &self.exceptions {
            count += usize::from(optimizer.is_some());
            if is_under(name, prefix) {
                group = optimizer.is_some().then_some(count);
            }
        }
        group
    }
}

impl Update {
    /// Adds the optimisers' inputs. `lazy` has the rows of each parameter that moves by rows.
    pub(crate) fn new(
        graph: &mut Graph,
        training: &Training,
        parameters: &[InputId],
        lazy: &[Option<Rows>],
        meanings: &[Meaning],
    ) -> Result<Self> {
        check_not_negative("bound on the gradient's norm", training.clip_norm.unwrap_or(0.0))?;
        let names = || parameters.iter().map(|&parameter| &*graph.input(parameter).name);
        for (prefix, _) in &training.exceptions {
            if !names().any(|name| is_under(name, prefix)) {
                return unknown_name(prefix, "parameter or layer", names()).fail();
            }
        }
        graph.origin = Origin::default();
        let groups = training.optimizers().map(|optimizer| Group::new(graph, optimizer));
        let groups: Vec<Group> = groups.collect::<Result<_>>()?;

        let mut trained = Vec::with_capacity(parameters.len());
        for (position, (&parameter, &rows)) in parameters.iter().zip(lazy).enumerate() {
            let declared = graph.input(parameter).clone();
            let Some(group) = training.group_of(&declared.name) else { continue };
            graph.origin = graph.origin_of(declared.node).clone();
            let mut add_moment = |order: &[DimId]| {
                graph.add_input(&declared.name, order, Ty::Float, Role::Optimiser).0
            };
            let mut moments: Vec<InputId> =
                (0..groups[group].moment_count()).map(|_| add_moment(&declared.order)).collect();
            match (groups[group].optimizer().rule, rows) {
                (Rule::Rescaled, _) => {}
                (_, Some(rows)) => moments.push(add_moment(&[rows.source.full])),
                (Rule::Custom(_), None) => moments.push(add_moment(&[])),
                (_, None) => {}
            }
            let meaning = meanings[position];
            trained.push(Trained { position, parameter, moments, rows, meaning, group });
        }
        Ok(Self { groups, trained, clip_norm: training.clip_norm })
    }

    /// The parameters that are not frozen.
    pub fn trained(&self) -> &[Trained] {
        &self.trained
    }

    /// The main optimiser's first rate.
    pub fn rate(&self) -> f64 {
        self.groups[0].optimizer().rate
    }

    /// Whether the user has chosen the optimiser of any parameter.
    pub fn has_chosen_optimizer(&self) -> bool {
        self.groups.len() > 1 || !self.is_rescaled()
    }

    /// Whether the main optimiser's rate changes by itself.
    pub fn has_schedule(&self) -> bool {
        let optimizer = self.groups[0].optimizer();
        optimizer.schedule.is_some() || optimizer.rate_decay != 1.0
    }

    /// Whether the main optimiser steps in each parameter's own units.
    pub fn is_rescaled(&self) -> bool {
        self.groups[0].optimizer().rule == Rule::Rescaled
    }

    /// Whether `trained` moves by about its rate whatever the gradient is, as under any Adam.
    pub fn is_adam(&self, trained: &Trained) -> bool {
        let rule: Rule = self.groups[trained.group].optimizer().rule;
        matches!(rule, Rule::Adam | Rule::AdamW | Rule::ClippedAdam(_))
    }

    /// The name of the rule that moves `trained`, if it is a user's own.
    pub fn custom_rule(&self, trained: &Trained) -> Option<&str> {
        self.groups[trained.group].optimizer().custom.as_ref().map(|rule| rule.name())
    }

    /// The input that holds the logarithm of the unit of each element of `trained`, if it has any.
    pub fn log_units(&self, trained: &Trained) -> Option<InputId> {
        (trained.group == 0 && self.is_rescaled()).then(|| trained.moments[Rescaled::MOMENTS - 1])
    }

    /// The input that holds the mean square of its gradient, if it has units.
    pub fn mean_squares(&self, trained: &Trained) -> Option<InputId> {
        self.log_units(trained).map(|_| trained.moments[1])
    }

    /// Whether steps come to rest where the gradient is 0.
    pub fn has_no_decay(&self) -> bool {
        self.groups.iter().all(|group| group.optimizer().weight_decay == 0.0)
    }

    /// Gives `write` the settings that make rescaled steps go at `pace`.
    pub fn prepare_pace(&self, pace: Pace, mut write: impl FnMut(InputId, f64)) {
        self.groups[0].prepare_pace(pace, &mut write);
    }

    /// Gives `write` the value of each setting, for the update that follows `steps` others.
    /// `change` applies to the main optimiser.
    pub fn prepare(
        &self,
        steps: u64,
        change: Option<RateChange>,
        mut write: impl FnMut(InputId, f64),
    ) -> Result<()> {
        for (at, group) in self.groups.iter().enumerate() {
            group.prepare(steps, if at == 0 { change } else { None }, &mut write)?;
        }
        Ok(())
    }

    /// What one update writes, given the gradient of every parameter and their squared norm. It
    /// changes nothing unless `allowed` holds.
    pub(crate) fn stores(
        &self,
        graph: &mut Graph,
        gradients: &[NodeId],
        squared_norm: NodeId,
        allowed: NodeId,
    ) -> Result<Vec<NodeId>> {
        let clipping = self.clipping(graph, squared_norm);
        let mut stores = Vec::new();
        for Trained { position, parameter, moments, rows, meaning, group } in &self.trained {
            graph.origin = graph.origin_of(graph.input(*parameter).node).clone();
            let gradient = graph.mul(gradients[*position], clipping);
            let access = Access { rows: *rows, allowed, stores: &mut stores };
            self.groups[*group].update(graph, access, *parameter, moments, *meaning, gradient)?;
        }
        Ok(stores)
    }

    /// The factor that brings the gradients' norm within its bound.
    fn clipping(&self, graph: &mut Graph, squared_norm: NodeId) -> NodeId {
        let one = graph.constant(1.0);
        let Some(bound) = self.clip_norm else { return one };
        let norm = graph.unary(Unary::Sqrt, squared_norm);
        let bound = graph.constant(bound);
        let is_over = graph.binary(Binary::Less, bound, norm);
        let share = graph.binary(Binary::Div, bound, norm);
        graph.select(is_over, share, one)
    }
}
