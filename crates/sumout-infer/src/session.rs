//! An executor that holds a record's data and parameters, one plan that runs again and again, and
//! for a moment the plans of queries.

use rustc_hash::FxHashSet;
use sumout_ir::random::Key;
use sumout_ir::{DimId, Graph, InputId, NodeId, Op, Sizes};
use sumout_model::bind::{Binding, Needs};
use sumout_model::labels::Labels;
use sumout_model::record::Record;
use sumout_model::{Data, ErrorKind, Result, knowing, new_error};
use sumout_plan::{Machine, MemoryReport, Plan, PlanId, Planner};

use crate::budget::{Budget, load_failed};
use crate::device::Resources;
use crate::minibatch::Minibatch;
use crate::schedules::{Phases, Schedules};

pub struct Session {
    pub record: Record,
    pub resources: Resources,
    pub labels: Labels,
    pub machine: Machine,
    schedules: Schedules,
    /// None after the system has refused the plan's memory.
    loaded: Option<PlanId>,
    /// The inputs that data must supply.
    read: FxHashSet<InputId>,
    /// The data inputs that hold elements at the current sizes.
    held: FxHashSet<InputId>,
    minibatches: Vec<Minibatch>,
}

fn inputs_of(graph: &Graph, roots: &[NodeId]) -> FxHashSet<InputId> {
    graph
        .cone(roots)
        .into_iter()
        .filter_map(|node| if let Op::Input(input) = graph[node].op { Some(input) } else { None })
        .collect()
}

impl Session {
    /// `later` is what queries are sure to compute, so that data must cover it too. `previous` gives
    /// the sizes on which `data` are silent.
    pub fn new(
        record: Record,
        versions: Vec<Phases>,
        later: &[NodeId],
        resources: Resources,
        data: &Data,
        previous: Option<&Sizes>,
    ) -> Result<Self> {
        let graph = &record.graph;
        let mut read = inputs_of(graph, &[&versions.concat().concat(), later].concat());
        let minibatches = Minibatch::all(&record, |input| read.contains(&input));
        read.retain(|&input| {
            minibatches.iter().all(|minibatch| minibatch.indices != input || !minibatch.may_draw)
        });
        let needs = Needs {
            record: &record,
            is_read: &|input| read.contains(&input),
            previous,
            is_held: &|_| false,
        };
        let Binding { sizes, labels, inputs } = needs.bind(data)?;
        if let Some(previous) = previous {
            check_parameter_sizes(&record, previous, &sizes)?;
        }
        let executor = resources.executor()?;
        let schedules = Schedules::new(&record, versions, &resources, executor.target(), &sizes)?;
        let plan = schedules.plan();
        let mut machine =
            Machine::new(executor, graph, plan.shapes.clone(), sizes).map_err(load_failed)?;
        inputs.iter().for_each(|(input, source)| machine.write(graph, *input, source));
        let written: Vec<InputId> = inputs.into_iter().map(|(input, _)| input).collect();
        let loaded = Some(machine.push(plan).map_err(load_failed)?);
        let mut this = Self {
            record,
            resources,
            labels,
            machine,
            schedules,
            loaded,
            read,
            held: FxHashSet::default(),
            minibatches,
        };
        this.take_note(&written);
        Ok(this)
    }

    pub fn sizes(&self) -> &Sizes {
        self.machine.sizes()
    }

    pub fn shape(&self, input: InputId) -> Vec<usize> {
        self.record.graph.input(input).order.iter().map(|&dim| self.sizes()[dim]).collect()
    }

    pub fn memory(&self) -> MemoryReport {
        let mut report = self.schedules.report(Some(self.sizes()));
        if self.machine.target().hardware().is_some() {
            report.reserved_bytes = self.machine.activity().pool_reserved_bytes;
        }
        report
    }

    /// Refuses to go on with results from a device that has failed.
    pub fn check_device(&self) -> Result<()> {
        self.machine.fault().map_or(Ok(()), |cause| {
let message = format!("the device has failed, and its state is lost; resume from a checkpoint, on this device or another. It reports: {cause}");
new_error(ErrorKind::Device, message).site(&self.resources.device.to_string()).fail()
})
    }

    pub fn schedule(&self) -> &Plan {
        self.schedules.plan()
    }

    /// The plan that runs again and again.
    pub fn loaded(&mut self) -> Result<PlanId> {
        if let Some(loaded) = self.loaded {
            return Ok(loaded);
        }
        self.check_held(self.read.iter().copied())?;
        self.machine
            .reshape(&self.record.graph, self.schedules.plan().shapes.clone())
            .map_err(load_failed)?;
        Ok(*self.loaded.insert(self.machine.push(self.schedules.plan()).map_err(load_failed)?))
    }

    fn check_held(&self, needed: impl Iterator<Item = InputId>) -> Result<()> {
        let lacking: FxHashSet<InputId> =
            needed.filter(|input| !self.held.contains(input)).collect();
        let Some(input) = self.record.inputs.iter().find(|input| lacking.contains(&input.id))
        else {
            return Ok(());
        };
        let name = &self.record.graph.input(input.id).name;
        let message = format!(
            "this needs the input, which the current data lack; add it with `.with({name:?}, ..)`"
        );
        new_error(ErrorKind::MissingInput, message).site(name).at(input.line).fail()
    }

    pub fn budget(&self) -> Budget {
        Budget { bytes: self.resources.budget, held: self.schedules.plan().peak_bytes() }
    }

    /// Replaces the inputs that `data` have. If they are refused, nothing changes.
    pub fn set_data(&mut self, data: &Data) -> Result<()> {
        let graph = &self.record.graph;
        let previous = self.sizes().clone();
        let is_read = |input| self.read.contains(&input);
        let is_held = |input| self.held.contains(&input);
        let needs = Needs {
            record: &self.record,
            is_read: &is_read,
            previous: Some(&previous),
            is_held: &is_held,
        };
        let data = knowing(data, &self.labels);
        let Binding { sizes, labels, inputs } = needs.bind(&data)?;
        check_parameter_sizes(&self.record, &previous, &sizes)?;

        let capacity = &self.schedule().shapes.capacity;
        let larger = match sizes.fit_in(capacity) {
            true => None,
            // Room for all sizes so far saves planning again; failing that, room for these alone.
            false => Some(self.schedules.replanned(
                self.budget(),
                &[Sizes::new(graph, |dim| sizes[dim].max(capacity[dim])), sizes.clone()],
            )?),
        };
        let common = Sizes::new(graph, |dim| sizes[dim].min(previous[dim]));
        let keep = |held: &mut FxHashSet<InputId>, sizes: &Sizes| {
            held.retain(|&input| {
                graph.input(input).order.iter().all(|&dim| sizes[dim] == previous[dim])
            })
        };
        if larger.is_some() || self.loaded.is_none() {
            // If the system refuses, the old plan is loaded again when it is next needed.
            self.loaded = None;
            keep(&mut self.held, &common);
            self.machine.resize(&common);
            let plan = larger.as_ref().map_or(self.schedules.plan(), |plans| &plans[0]);
            self.machine.reshape(graph, plan.shapes.clone()).map_err(load_failed)?;
            self.loaded = Some(self.machine.push(plan).map_err(load_failed)?);
            larger.into_iter().for_each(|plans| self.schedules.plans = plans);
        }
        keep(&mut self.held, &sizes);
        self.machine.resize(&sizes);
        inputs.iter().for_each(|(input, source)| self.machine.write(graph, *input, source));
        self.labels = labels;
        self.take_note(&inputs.into_iter().map(|(input, _)| input).collect::<Vec<_>>());
        Ok(())
    }

    fn take_note(&mut self, written: &[InputId]) {
        self.held.extend(written);
        for minibatch in &mut self.minibatches {
            minibatch.is_given = written.contains(&minibatch.indices)
                || (minibatch.is_given && self.held.contains(&minibatch.indices));
            if written.contains(&minibatch.indices) {
                minibatch.take_given(&mut self.machine, &self.record.graph);
            }
        }
    }

    /// Draws the rows of step `step` for each minibatch that the data do not give.
    pub fn draw_rows(&mut self, seed: u64, step: u64) {
        for minibatch in self
            .minibatches
            .iter_mut()
            .filter(|minibatch| minibatch.may_draw && !minibatch.is_given)
        {
            minibatch.draw(&mut self.machine, &self.record.graph, seed, step);
            self.held.insert(minibatch.indices);
        }
    }

    /// Whether it has the data that `roots` need.
    pub fn holds(&self, graph: &Graph, roots: &[NodeId]) -> bool {
        self.check_held(inputs_of(graph, roots).into_iter()).is_ok()
    }

    /// Plans again with room for the current sizes alone.
    pub fn shrink_to_fit(&mut self) -> Result<()> {
        self.schedules.plans = self.schedules.replanned(self.budget(), &[self.sizes().clone()])?;
        self.loaded = None;
        self.loaded().map(drop)
    }

    /// How many versions of the step remain.
    pub fn versions(&self) -> usize {
        self.schedules.plans.len()
    }

    /// Gives up the current version of the step for the next, for good.
    pub fn fall_back(&mut self) {
        self.schedules.drop_first();
        self.loaded = None;
    }

    /// Loads `roots` of `graph`, a copy of the record's, for as long as `run` takes. The copy may add
    /// nodes, fixed dimensions, and inputs for `run` to write.
    pub fn with_query<T>(
        &mut self,
        graph: Graph,
        roots: Vec<NodeId>,
        run: impl FnOnce(&mut Machine, PlanId) -> T,
    ) -> Result<T> {
        self.loaded()?;
        self.check_held(inputs_of(&graph, &roots).into_iter())?;
        let planner = Planner::new(graph, vec![roots], self.machine.target());
        let result = self
            .machine
            .adapt(planner.graph())
            .map_err(load_failed)
            .and_then(|()| self.run_query(&planner, run));
        self.machine.adapt(&self.record.graph).map_err(load_failed)?;
        self.loaded().map(drop).and(self.check_device()).and(result)
    }

    fn run_query<T>(
        &mut self,
        planner: &Planner,
        run: impl FnOnce(&mut Machine, PlanId) -> T,
    ) -> Result<T> {
        let plan = self
            .budget()
            .plan(planner, self.machine.shapes())
            .map_err(|overrun| self.budget().explain(planner, overrun))?;
        // The step's work space makes way for a query that is not small beside it.
        let together = plan.peak_bytes().saturating_add(self.schedules.plan().work_bytes());
        if together
            > self
                .resources
                .budget
                .unwrap_or(self.schedules.plan().peak_bytes().saturating_add(1 << 20))
            && self.loaded.take().is_some()
        {
            self.machine.pop();
        }
        let query = self.machine.push(&plan).map_err(load_failed)?;
        let result = run(&mut self.machine, query);
        self.machine.pop();
        Ok(result)
    }

    /// The elements of each node in the order that comes with it.
    pub fn query(
        &mut self,
        graph: Graph,
        outputs: &[(NodeId, &[DimId])],
        key: Key,
    ) -> Result<Vec<Vec<f64>>> {
        self.with_query(graph, outputs.iter().map(|output| output.0).collect(), |machine, query| {
            machine.run(query, 0, key);
            outputs
                .iter()
                .enumerate()
                .map(|(at, (_, order))| machine.output(query, at, order))
                .collect()
        })
    }

    /// The values of nodes without dimensions.
    pub fn scalars(&mut self, graph: Graph, nodes: &[NodeId], key: Key) -> Result<Vec<f64>> {
        Ok(self
            .query(graph, &nodes.iter().map(|&node| (node, &[][..])).collect::<Vec<_>>(), key)?
            .concat())
    }
}

fn check_parameter_sizes(record: &Record, previous: &Sizes, sizes: &Sizes) -> Result<()> {
    for parameter in &record.parameters {
        let declared = record.graph.input(parameter.id);
        if let Some(&dim) = declared.order.iter().find(|&&dim| sizes[dim] != previous[dim]) {
            let name = record.graph.dim_name(dim);
            let before = previous[dim];
            let after = sizes[dim];
            let message = format!(
                "this parameter has {before} elements along `{name}`, but the new data have {after}; build a new fit, or subsample the plate"
            );
            return new_error(ErrorKind::InvalidInput, message)
                .site(&declared.name)
                .at(parameter.line)
                .fail();
        }
    }
    Ok(())
}
