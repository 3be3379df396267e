//! A fit in progress.

use std::fmt;
use std::path::Path;
use std::sync::Arc;

use sumout_ir::NodeId;
use sumout_ir::random::Key;
use sumout_model::{Column, Data, ErrorKind, Outline, Result, new_error};
use sumout_plan::{Activity, MemoryReport};

use crate::device::Resources;
use crate::objective::Objective;
use crate::optimizer::check_not_negative;
use crate::program::{Program, gradient_output};
use crate::session::Session;
use crate::update::Update;
use crate::{Array, EliminationReport, Evaluation, Posterior, diagnose};

/// Parameters, data and optimiser, with all the memory that a step needs. [`Svi`](crate::Svi) makes it.
///
/// A step allocates nothing and keeps no history. Fits share nothing, and may move between threads.
pub struct Fit {
    pub(crate) session: Session,
    pub(crate) objective: Arc<Objective>,
    pub(crate) update: Update,
    pub(crate) outline: Outline,
    pub(crate) seed: u64,
    pub(crate) steps: u64,
    /// Failed steps count here too, so that trying again draws afresh.
    pub(crate) attempts: u64,
    pub(crate) kl_weight: f64,
}

impl fmt::Debug for Fit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Fit")
            .field("parameters", &self.parameters().collect::<Vec<_>>())
            .field("steps", &self.steps)
            .finish_non_exhaustive()
    }
}

impl Fit {
    pub(crate) fn new(
        Program { record, objective, update, versions, outline }: Program,
        resources: Resources,
        data: &Data,
        seed: u64,
    ) -> Result<Self> {
        let starts: Vec<NodeId> =
            record.parameters.iter().map(|parameter| parameter.start).collect();
        let mut session = Session::new(record, versions, &starts, resources, data, None)?;
        session.draw_rows(seed, 0);
        diagnose::check_data(&mut session, &objective.joint)?;
        session.start(seed, &update.moments())?;
        session.machine.write(&session.record.graph, objective.kl_weight, &|_| 1.0);
        Ok(Self {
            session,
            objective: Arc::new(objective),
            update,
            outline,
            seed,
            steps: 0,
            attempts: 0,
            kl_weight: 1.0,
        })
    }

    /// The loss that the next step would return, without the update. It is +∞ for impossible data.
    pub fn loss(&mut self) -> Result<f64> {
        let key = self.ready();
        Ok(self.differentiate(key)?.1)
    }

    /// Like [`Fit::loss`], with its gradient in each parameter on the unconstrained scale.
    pub fn loss_and_gradients(&mut self) -> Result<Evaluation> {
        let key = self.ready();
        let (plan, loss) = self.differentiate(key)?;
        let Session { machine, record, .. } = &self.session;
        let mut gradients = Vec::new();
        for (at, parameter) in record.parameters.iter().enumerate() {
            let declared = record.graph.input(parameter.id);
            let sizes = machine.sizes();
            let rows = self
                .update
                .trained
                .iter()
                .find(|trained| trained.position == at)
                .and_then(|trained| trained.rows);
            let elements = match rows {
                None => machine.output(plan, gradient_output(at), &declared.order),
                Some(rows) => rows.spread(machine, &record.graph, &declared.order, |order| {
                    machine.output(plan, gradient_output(at), order)
                }),
            };
            gradients.push((
                declared.name.to_string(),
                Array::new(&record.graph, &declared.order, sizes, elements),
            ));
        }
        Ok(Evaluation::new(Array::new(&record.graph, &[], machine.sizes(), vec![loss]), gradients))
    }

    /// How many steps it has taken since it started.
    pub fn steps(&self) -> u64 {
        self.steps
    }

    /// The names of the parameters.
    pub fn parameters(&self) -> impl Iterator<Item = &str> {
        self.session.parameter_names()
    }

    /// The labels of a dimension's positions, if the data gave any.
    pub fn labels(&self, dim: &str) -> Option<&[String]> {
        self.session.labels.get(dim).map(|labels| &labels[..])
    }

    /// The current value of a parameter, a deterministic value or a site. A random guide is held at its
    /// centre, which for a normal one is the median; [`Fit::posterior`] has means and draws.
    pub fn value(&mut self, name: &str) -> Result<Array> {
        self.ready();
        self.session.value(name)
    }

    /// Sets a parameter, on its constrained scale, to all its elements or to one number.
    pub fn set<'a>(&mut self, parameter: &str, elements: impl Into<Column<'a>>) -> Result<()> {
        self.session.set(parameter, &elements.into().to_vec(), self.key())
    }

    /// Sets parameters from a safetensors file, such as PyTorch's `state_dict`.
    ///
    /// The tensor `weight` goes to the parameter `prefix.weight`, or to `weight` if `prefix` is empty.
    /// Each tensor needs a parameter of its shape and, given a prefix, each parameter under it needs a
    /// tensor. If the file is refused, nothing changes.
    pub fn load_weights(&mut self, path: impl AsRef<Path>, prefix: &str) -> Result<()> {
        self.session.load_weights(path.as_ref(), prefix, self.key())
    }

    /// Sets the main optimiser's learning rate from the next step on. A decay or a schedule goes on from it.
    pub fn set_learning_rate(&mut self, rate: f64) -> Result<()> {
        check_not_negative("learning rate", rate)
            .map(|()| self.update.rate = Some((rate, self.steps)))
    }

    /// Multiplies, from the next step on, the guide's log density and the model's priors for the sites
    /// that the guide has. It starts at 1; raising it from near 0 is KL annealing.
    pub fn set_kl_weight(&mut self, weight: f64) -> Result<()> {
        check_not_negative("KL weight", weight)?;
        self.kl_weight = weight;
        self.session
            .machine
            .write(&self.session.record.graph, self.objective.kl_weight, &|_| weight);
        Ok(())
    }

    /// Replaces the inputs that `data` have, and keeps the others. Sizes may change, except along a
    /// dimension that a parameter has. If the data are refused, the fit keeps the old ones.
    pub fn set_data(&mut self, data: &Data) -> Result<()> {
        self.session.set_data(data)
    }

    /// Takes one step on each of `batches`, which may stream from a source larger than memory. Returns
    /// the last loss.
    pub fn run_on<'a>(&mut self, batches: impl IntoIterator<Item = Data<'a>>) -> Result<f64> {
        let last = batches.into_iter().try_fold(None, |_, batch| {
            self.set_data(&batch).and_then(|()| self.step()).map(Some)
        })?;
        last.map_or_else(|| self.loss(), Ok)
    }

    fn restart(&mut self, seed: u64) -> Result<()> {
        self.seed = seed;
        self.steps = 0;
        self.attempts = 0;
        self.update.rate = None;
        self.session.start(seed, &self.update.moments())
    }

    /// Starts afresh `starts` times, and keeps the parameters with the lowest loss, which it returns.
    ///
    /// After each start, `adjust` gets the fit and that start's seed. It may [`set`](Fit::set)
    /// parameters or take some steps. A start whose loss is not finite is passed over. The optimiser
    /// begins anew at the end.
    pub fn best_of(
        &mut self,
        starts: u64,
        mut adjust: impl FnMut(&mut Fit, u64) -> Result<()>,
    ) -> Result<f64> {
        let seed = self.seed;
        let mut best = new_error(
            ErrorKind::InvalidSetting,
            "the best of 0 starts is asked for; ask for at least 1",
        )
        .fail();
        for start in 0..starts {
            let [low, high] = Key::new(seed, u64::MAX - 1).bits(start);
            let own = u64::from(high) << 32 | u64::from(low);
            let loss = self.restart(own).and_then(|()| adjust(self, own)).and_then(|()| {
                // The same draws for all, so that luck does not pick the winner.
                self.seed = seed;
                self.attempts = 0;
                match self.loss()? {
                    loss if loss.is_finite() => Ok(loss),
                    _ => Err(diagnose::explain_loss(
                        &mut self.session,
                        &self.objective,
                        Key::new(seed, 0),
                    )),
                }
            });
            self.seed = seed;
            match (loss, &best) {
                (Ok(loss), Ok((lowest, _))) if loss >= *lowest => {}
                (Ok(loss), _) => best = Ok((loss, self.session.snapshot())),
                (Err(error), _) if error.kind() != ErrorKind::NotFinite => return Err(error),
                (Err(error), Err(_)) => best = Err(error),
                (Err(_), Ok(_)) => {}
            }
        }
        let (loss, parameters) = best?;
        self.restart(seed)?;
        self.session.restore(&parameters);
        Ok(loss)
    }

    /// The posterior, on the fit's own data.
    pub fn posterior(&mut self) -> Posterior<'_> {
        self.ready();
        Posterior::new(&mut self.session, &self.objective, self.seed)
    }

    /// The posterior on other data, at the current parameters. Only what is asked for needs its inputs.
    pub fn posterior_on(&self, data: &Data) -> Result<Posterior<'_>> {
        Posterior::on(&self.session, &self.objective, self.seed, data)
    }

    /// Where the memory goes.
    pub fn memory(&self) -> MemoryReport {
        self.session.memory()
    }

    /// What it has asked of a GPU so far.
    pub fn activity(&self) -> Activity {
        self.session.machine.activity()
    }

    /// Gives back the memory that only larger data than the current ones would need.
    pub fn shrink_to_fit(&mut self) -> Result<()> {
        self.session.shrink_to_fit()
    }

    /// The order in which discrete sites are summed out, and what each costs.
    pub fn elimination(&self) -> EliminationReport {
        EliminationReport::new(
            &self.session.record.graph,
            self.session.sizes(),
            &self.objective.eliminations,
        )
    }

    /// The fused loops of a step, as text for the curious. Its form may change.
    pub fn fused_loops(&self) -> String {
        self.session.schedule().to_string()
    }
}
