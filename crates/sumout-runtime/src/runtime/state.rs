//! What a runtime holds, and what can be read of it.

use rustc_hash::FxHashSet;
use sumout_ir::{Graph, Input, InputId, NodeId, Op, Precision, Role, Sizes};
use sumout_model::labels::Labels;
use sumout_model::record::Record;
use sumout_model::{ErrorKind, Ranks, Result, Warning, WarningKind, new_error, note_warning};
use sumout_plan::{Activity, Machine, MemoryReport, Plan, PlanId, Source};

use crate::budget::Budget;
use crate::doubts::Doubt;
use crate::minibatch::Minibatch;
use crate::resources::Resources;
use crate::room::room;
use crate::schedules::Schedules;
use crate::sparse_batch::sparse_buffers;

/// A traced program with its data, on a device.
pub struct Runtime {
    pub(super) record: Record,
    pub(super) resources: Resources,
    pub(super) labels: Labels,
    pub(super) machine: Machine,
    pub(super) schedules: Schedules,
    /// The program's place on the machine; none while it is not loaded.
    pub(super) program: Option<PlanId>,
    /// The inputs that data must supply.
    pub(super) required: FxHashSet<InputId>,
    /// The data inputs that hold elements at the current sizes.
    pub(super) held: FxHashSet<InputId>,
    pub(super) minibatches: Vec<Minibatch>,
    pub(super) warnings: Vec<Warning>,
    pub(super) ranks: Ranks,
    /// Whether the host has set a global parameter since the ranks last compared theirs.
    pub(super) has_set_globals: bool,
}

/// The inputs that `roots` are computed from.
pub(super) fn inputs_of(graph: &Graph, roots: &[NodeId]) -> FxHashSet<InputId> {
    let input = |node: NodeId| match graph[node].op {
        Op::Input(input) => Some(input),
        _ => None,
    };
    graph.cone(roots).into_iter().filter_map(input).collect()
}

impl Runtime {
    /// What was traced.
    pub fn record(&self) -> &Record {
        &self.record
    }

    /// The record's graph.
    pub fn graph(&self) -> &Graph {
        &self.record.graph
    }

    /// What it may use.
    pub fn resources(&self) -> &Resources {
        &self.resources
    }

    /// Raises the budget by `bytes` that had been set aside.
    pub fn raise_budget(&mut self, bytes: usize) {
        self.resources.budget = self.resources.budget.map(|budget| budget.saturating_add(bytes));
    }

    /// The labels that the data have given.
    pub fn labels(&self) -> &Labels {
        &self.labels
    }

    /// The doubts about its model and its data.
    pub fn warnings(&self) -> &[Warning] {
        &self.warnings
    }

    /// Takes note of a doubt.
    pub fn warn(&mut self, warning: Warning) {
        note_warning(&mut self.warnings, warning);
    }

    /// Takes back a doubt whose cause has passed.
    pub fn withdraw(&mut self, kind: WarningKind, site: &str) {
        self.warnings.retain(|warning| warning.kind() != kind || warning.site() != site);
    }

    /// A number that changes whenever anything is written or run.
    pub fn revision(&self) -> u64 {
        self.machine.revision()
    }

    /// The current sizes.
    pub fn sizes(&self) -> &Sizes {
        self.machine.sizes()
    }

    /// The type of the device's numbers, which on the reference evaluator is always f64.
    pub fn precision(&self) -> Precision {
        self.machine.target().precision
    }

    /// The size of each of an input's dimensions.
    pub fn shape(&self, input: InputId) -> Vec<usize> {
        self.graph().input(input).order.iter().map(|&dim| self.sizes()[dim]).collect()
    }

    /// How many elements an input has.
    pub fn count(&self, input: InputId) -> usize {
        self.sizes().count(&self.graph().input(input).order)
    }

    /// Sets an input from elements in its declared order.
    pub fn write(&mut self, input: InputId, source: Source) {
        let declared: &Input = self.record.graph.input(input);
        self.has_set_globals |=
            declared.role == Role::Parameter && !self.record.graph.is_local(&declared.order);
        self.machine.write(&self.record.graph, input, source);
    }

    /// An input's elements in its declared order.
    pub fn read(&self, input: InputId) -> Vec<f64> {
        self.machine.input(self.graph(), input)
    }

    /// Like [`Runtime::read`], for an input that may be too large to copy.
    pub fn try_read(&self, input: InputId) -> Result<Vec<f64>> {
        let mut elements = room(self.count(input))?;
        self.visit(input, |element| elements.push(element));
        self.check_device()?;
        Ok(elements)
    }

    /// Gives `take` each of an input's elements in its declared order, and holds none.
    pub fn visit(&self, input: InputId, take: impl FnMut(f64)) {
        self.machine.visit_input(self.graph(), input, take);
    }

    /// The plan of the program's current version.
    pub fn plan(&self) -> &Plan {
        self.schedules.plan()
    }

    /// The history of each kind of shortcut that the program has.
    pub fn doubts(&self) -> &[Doubt] {
        self.schedules.doubts.each()
    }

    /// The limit on memory, and what the program holds of it.
    pub fn budget(&self) -> Budget {
        Budget { bytes: self.resources.budget, held: self.plan().peak_bytes() }
    }

    /// Where the memory goes.
    pub fn memory(&self) -> MemoryReport {
        let mut report = self.schedules.report(Some(self.sizes()));
        report.code_bytes = self.machine.code_bytes();
        if self.machine.target().hardware().is_some() {
            report.reserved_bytes = self.activity().pool_reserved_bytes;
            // The plan counts padding, and settings that stay on the host.
            report.in_use_bytes = report.in_use_bytes.min(report.reserved_bytes);
        }
        self.resources.beside(report, &sparse_buffers(&self.record, &self.plan().shapes.capacity))
    }

    /// What it has asked of a GPU so far.
    pub fn activity(&self) -> Activity {
        self.machine.activity()
    }

    /// Whether it has the data that `roots` of `graph` need.
    pub fn holds(&self, graph: &Graph, roots: &[NodeId]) -> bool {
        self.check_held(&inputs_of(graph, roots)).is_ok()
    }

    pub(super) fn check_held(&self, needed: &FxHashSet<InputId>) -> Result<()> {
        let is_lacking = |input: InputId| needed.contains(&input) && !self.held.contains(&input);
        let Some(input) = self.record.inputs.iter().find(|input| is_lacking(input.id)) else {
            return Ok(());
        };
        let name: &str = self.record.source_of(input);
        let message = format!(
            "this needs the input, which the current data lack; add it with `.with({name:?}, ..)`"
        );
        new_error(ErrorKind::MissingInput, message).site(name).at(input.line).fail()
    }
}
