//! One step of a fit: the loss and its gradients, and then the update.
//!
//! ```text
//! before:  loss
//! after:   first phase   loss, counts of what is wrong, gradients and their norms
//!          second phase  stores of the parameters and the optimiser's moments
//! ```

use sumout_ir::{Graph, Input, InputId, NodeId, Origin, Role, Ty, Unary, gradients};
use sumout_model::record::{Family, Record};
use sumout_model::{ErrorKind, Result, new_error};

use super::rewrites::ready_for_adjoint;
use super::running::Tracked;
use super::speculate::speculate;
use crate::checks;
use crate::loss::{SHORTCUT_KINDS, add_baselines, score_function};
use crate::objective::{Objective, Traced};
use crate::training::{Guard, Rows, Training, Update, meanings};

/// Everything that a fit runs.
pub struct StepProgram {
    /// The record, whose graph has every node.
    pub record: Record,
    /// The loss, site by site.
    pub objective: Objective,
    /// The inputs that the host keeps up to date.
    pub settings: StepSettings,
    /// The roots of each phase of each version, ordered as [`Traced::losses`] are.
    pub versions: Vec<Vec<Vec<NodeId>>>,
}

/// The inputs of a step that are neither data nor parameters.
pub struct StepSettings {
    /// Those of the optimisers.
    pub update: Update,
    /// The running mean of the cost of each guide site whose draw has no gradient.
    pub baselines: Vec<InputId>,
    /// The running statistics that a step replaces.
    pub statistics: Vec<Tracked>,
    /// Whether each parameter is frozen by the user, or is a running statistic.
    pub frozen: Vec<bool>,
    /// Set if steps are queued on a device.
    pub guard: Option<Guard>,
    /// Set if the rows are sharded.
    pub summed: Option<Summed>,
}

/// The inputs in which the host puts what it has summed over the ranks. The update reads these in
/// place of this rank's own shares, and leaves the baselines to the host.
pub struct Summed {
    /// The gradient of each global parameter that moves, with the parameter's position.
    pub gradients: Vec<(usize, InputId)>,
    /// The squared norm of all the gradients.
    pub squared_norm: InputId,
}

impl Summed {
    fn new(graph: &mut Graph, update: &Update) -> Self {
        let mut gradients: Vec<(usize, InputId)> = Vec::new();
        for trained in update.trained() {
            let Input { name, order, node, .. } = graph.input(trained.parameter).clone();
            if !graph.is_local(&order) {
                let order = trained.rows.map_or(order.clone(), |rows| rows.batch_order(&order));
                graph.origin = graph.origin_of(node).clone();
                let (input, _) = graph.add_input(&name, &order, Ty::Float, Role::Optimiser);
                gradients.push((trained.position, input));
            }
        }
        graph.origin = Origin::default();
        let (squared_norm, _) = graph.add_input("(norm)", &[], Ty::Float, Role::Setting);
        Self { gradients, squared_norm }
    }
}

/// The numbers of a step's phases and outputs.
pub struct StepOutputs;

impl StepOutputs {
    /// The phase that computes the loss and the gradients.
    pub const GRADIENT_PHASE: usize = 0;
    /// The phase that moves the parameters, once the first is known to be finite.
    pub const UPDATE_PHASE: usize = 1;

    /// The loss.
    pub const LOSS: usize = 0;
    /// How many elements break a check.
    pub const BREACHES: usize = 1;
    /// The squared norm of all the gradients.
    pub const TOTAL_NORM: usize = 2;
    /// How many results the first kind of shortcut may have got wrong. The other kinds follow.
    pub const MISSPECULATIONS: usize = 3;

    /// The squared norm of one parameter's gradient.
    pub fn norm(parameter: usize) -> usize {
        Self::MISSPECULATIONS + SHORTCUT_KINDS + 2 * parameter
    }

    /// One parameter's gradient; if it is updated row by row, that of the batch's rows.
    pub fn gradient(parameter: usize) -> usize {
        Self::norm(parameter) + 1
    }
}

/// The single numbers that a step is built from.
struct Scalars {
    loss: NodeId,
    /// What to differentiate.
    surrogate: NodeId,
    breaches: NodeId,
    misspeculations: [NodeId; SHORTCUT_KINDS],
    /// The next value of each baseline, and then of each running statistic, which is no scalar.
    remembered: Vec<NodeId>,
}

impl Scalars {
    /// The place of the misspeculations among the roots.
    const MISSPECULATIONS: usize = 3;

    /// All of them, for a rewrite.
    fn into_roots(self) -> Vec<NodeId> {
        [&[self.loss, self.surrogate, self.breaches], &self.misspeculations[..], &self.remembered]
            .concat()
    }

    fn from_roots(roots: &[NodeId]) -> Self {
        let (&[loss, surrogate, breaches], rest) = roots.split_first_chunk().expect("it has these");
        let (&misspeculations, remembered) = rest.split_first_chunk().expect("the counts follow");
        Self { loss, surrogate, breaches, misspeculations, remembered: remembered.to_vec() }
    }

    /// Lookups stay as they are if one would read a parameter past its `lazy` rows, and so be left
    /// out of their gradient.
    fn with_merged_lookups(graph: &mut Graph, roots: &[NodeId], lazy: &[Option<Rows>]) -> Self {
        let merged = Self::from_roots(&ready_for_adjoint(graph, roots));
        let is_sound: bool = Rows::are_only_readers(graph, lazy, merged.surrogate);
        if is_sound { merged } else { Self::from_roots(roots) }
    }
}

/// The gradient of every parameter. They are sealed, so that the update recomputes none of them.
struct Gradients {
    each: Vec<NodeId>,
    squared_norms: Vec<NodeId>,
    total_squared_norm: NodeId,
}

impl StepProgram {
    /// Adds the gradients and the update. `queues_steps` asks for a [`Guard`].
    pub fn new(traced: Traced, training: &Training, queues_steps: bool) -> Result<Self> {
        let Traced { mut record, objective, losses } = traced;
        let joint = &objective.joint;
        let parameters: Vec<InputId> =
            record.parameters.iter().map(|parameter| parameter.id).collect();
        let totals: Vec<NodeId> = losses.iter().map(|loss| loss.total).collect();
        let lazy = Rows::of_parameters(&record, &totals);

        let meanings = meanings(&record);
        // A Laplace approximation is computed, and a step would only spoil it.
        let is_computed = record.has_guide(Family::Laplace);
        let names = parameters.iter().map(|&input| &*record.graph.input(input).name);
        let statistics: Vec<Tracked> = Tracked::all(&record)?;
        let name_of = |own: &Tracked| &*record.graph.input(own.input).name;
        if let Some(own) =
            statistics.iter().find(|own| is_computed && !training.is_frozen(name_of(own)))
        {
            let message: &str = "only steps keep this running statistic, and `AutoLaplace` takes \
                none; use another guide, or freeze a layer that is trained already";
            return new_error(ErrorKind::UnsupportedGuide, message).site(name_of(own)).fail();
        }
        let training: &Training = &training.freezing(statistics.iter().map(name_of));
        let frozen = names.clone().map(|name| training.is_frozen(name)).collect();
        let training = &training.freezing(names.filter(|_| is_computed));

        let graph = &mut record.graph;
        record.limit.admit(graph, training.fewest_nodes(graph, &parameters))?;
        let update = Update::new(graph, training, &parameters, &lazy, &meanings)?;
        let breaches = checks::breaches(graph, joint);
        let breaches = objective.over_weighed_draws(graph, breaches);
        let baselines = add_baselines(graph, joint);
        let summed: Option<Summed> = graph.is_first().map(|_| Summed::new(graph, &update));
        // The host waits at each call or sum anyway, and must hear of a failure before the update.
        let waits: bool = graph.has_calls() || summed.is_some();
        let guard = (queues_steps && !waits).then(|| Guard::new(graph));
        let of_draw = |own: &Tracked| objective.over_weighed_draws(graph, own.next);
        let next_statistics: Vec<NodeId> = statistics.iter().map(of_draw).collect();
        let settings = StepSettings { update, baselines, statistics, frozen, guard, summed };

        let mut roots = Vec::new();
        for loss in losses {
            let score = score_function(graph, joint, &loss.terms, &settings.baselines)?;
            let scalars = Scalars {
                loss: loss.total,
                surrogate: graph.add(loss.total, score.surrogate),
                breaches,
                misspeculations: loss.misspeculations,
                remembered: [score.baselines, next_statistics.clone()].concat(),
            };
            roots.push(scalars.into_roots());
        }
        let mut versions = Vec::new();
        for roots in speculate(graph, roots, Scalars::MISSPECULATIONS) {
            let roots: Vec<NodeId> = objective.combine_particles(graph, &roots);
            let scalars = Scalars::with_merged_lookups(graph, &roots, &lazy);
            record.limit.admit(graph, 0)?;
            let gradients = Gradients::new(graph, scalars.surrogate, &parameters, &settings.update);
            record.limit.admit(graph, 0)?;
            versions.push(settings.phases(graph, &scalars, &gradients)?);
        }
        Ok(Self { record, objective, settings, versions })
    }
}

impl Gradients {
    fn new(graph: &mut Graph, surrogate: NodeId, parameters: &[InputId], update: &Update) -> Self {
        // What each gradient is taken in: the parameter, or the batch's rows of it.
        let mut leaves: Vec<NodeId> =
            parameters.iter().map(|&input| graph.input(input).node).collect();
        for trained in update.trained() {
            if let Some(rows) = trained.rows {
                leaves[trained.position] = rows.picked;
            }
        }
        let moving: Vec<NodeId> =
            update.trained().iter().map(|trained| leaves[trained.position]).collect();
        let slopes = gradients(graph, surrogate, &moving);
        let mut each = vec![graph.constant(0.0); leaves.len()];
        for (trained, slope) in update.trained().iter().zip(slopes) {
            each[trained.position] = match trained.rows {
                Some(rows) => rows.combine(graph, slope),
                None => slope,
            };
        }

        let mut squared_norms = Vec::new();
        for (&leaf, gradient) in leaves.iter().zip(&mut each) {
            graph.origin = Origin { adjoint: true, ..graph.origin_of(leaf).clone() };
            *gradient = graph.seal(*gradient);
            let squares = graph.unary(Unary::Square, *gradient);
            squared_norms.push(graph.sum(squares, &graph[leaf].dims.clone()));
        }
        graph.origin = Origin::default();
        let total = graph.add_all(&squared_norms);
        Self { each, squared_norms, total_squared_norm: graph.seal(total) }
    }
}

impl StepSettings {
    /// The optimiser's moments and the baselines, which a restart clears.
    pub fn memory(&self) -> Vec<InputId> {
        let moments = self.update.trained().iter().flat_map(|trained| &trained.moments);
        moments.chain(&self.baselines).copied().collect()
    }

    /// The output that is the next value of the first baseline, in a fit with this many
    /// `parameters`. Those of the others follow it.
    pub fn first_baseline_output(&self, parameters: usize) -> usize {
        StepOutputs::norm(parameters) + if self.guard.is_some() { 2 } else { 0 }
    }

    /// The same for the running statistics.
    pub fn first_statistic_output(&self, parameters: usize) -> usize {
        self.first_baseline_output(parameters) + self.baselines.len()
    }

    /// The roots of the two phases, in the order of [`StepOutputs`].
    fn phases(
        &self,
        graph: &mut Graph,
        scalars: &Scalars,
        gradients: &Gradients,
    ) -> Result<Vec<Vec<NodeId>>> {
        let &Scalars { loss, breaches, misspeculations, .. } = scalars;
        let norm = gradients.total_squared_norm;
        let mut outputs = [&[loss, breaches, norm], &misspeculations[..]].concat();
        for (&norm, &gradient) in gradients.squared_norms.iter().zip(&gradients.each) {
            outputs.extend([norm, gradient]);
        }
        let verdict = self.guard.map(|guard| {
            let doubted: NodeId = graph.add_all(&misspeculations);
            guard.verdict(graph, [loss, norm], [breaches, doubted])
        });
        let always = graph.typed_constant(1.0, Ty::Bool);
        let allowed = verdict.map_or(always, |verdict| verdict.allowed);
        let mut each: Vec<NodeId> = gradients.each.clone();
        for &(position, input) in self.summed.iter().flat_map(|summed| &summed.gradients) {
            each[position] = graph.input(input).node;
        }
        let norm = self.summed.as_ref().map_or(norm, |own| graph.input(own.squared_norm).node);
        let mut stores = self.update.stores(graph, &each, norm, allowed)?;
        // The next values of the guard and of what is remembered are outputs of the first phase, so
        // that they see the inputs before any store.
        if let Some((guard, verdict)) = self.guard.zip(verdict) {
            outputs.extend([verdict.allowed, verdict.taken]);
            stores.push(graph.store(guard.taken, verdict.taken));
        }
        let statistics = self.statistics.iter().map(|own| &own.input);
        for (&input, &next) in self.baselines.iter().chain(statistics).zip(&scalars.remembered) {
            let next = graph.select(allowed, next, graph.input(input).node);
            let next = graph.seal(next);
            outputs.push(next);
            stores.extend(self.summed.is_none().then(|| graph.store(input, next)));
        }
        Ok(vec![outputs, stores])
    }
}
