//! Queries: graphs that are planned, run and dropped, on the data and parameters of the program.

use sumout_ir::external::Failure;
use sumout_ir::random::Key;
use sumout_ir::{DimId, Graph, NodeId};
use sumout_model::Result;
use sumout_plan::{LARGE_TABLE, Planner};

use super::state::{Runtime, inputs_of};
use crate::budget::{Budget, load_failed};
use crate::loaded::Loaded;
use crate::tangle::check_untangled;

/// With no budget, a query may raise the peak by this much before the program makes way for it.
const SMALL_QUERY_BYTES: usize = 1 << 20;

/// Something to compute beside the program.
pub struct Query {
    graph: Graph,
    roots: Vec<NodeId>,
    set_aside: usize,
}

impl Query {
    /// Computes `roots` of `graph`, a copy of the runtime's. The copy may add nodes, fixed
    /// dimensions, and inputs for the caller to write.
    pub fn new(graph: Graph, roots: Vec<NodeId>) -> Self {
        Self { graph, roots, set_aside: 0 }
    }

    /// Leaves `bytes` of the budget for what the caller holds meanwhile.
    pub fn setting_aside(self, bytes: usize) -> Self {
        Self { set_aside: bytes, ..self }
    }
}

impl Runtime {
    /// Loads `query` for as long as `body` takes, which runs it as often as it likes.
    pub fn query<T>(
        &mut self,
        query: Query,
        body: impl FnOnce(&mut Loaded) -> Result<T>,
    ) -> Result<T> {
        let Query { graph, roots, set_aside } = query;
        if *self.machine.shapes() != self.plan().shapes {
            self.load()?;
        }
        let was_loaded = self.program.is_some();
        let inputs = inputs_of(&graph, &roots);
        self.check_held(&inputs)?;
        check_untangled(&graph, &roots)?;
        let mut budget = self.budget();
        budget.bytes = budget.bytes.map(|bytes| bytes.saturating_sub(set_aside));
        self.occupy(&inputs, budget)?;
        let mut planner = Planner::new(graph, vec![roots], self.machine.target());
        // It would take longer to put sorted rows back than to run on them.
        if self.plan().grouping.is_some() {
            planner = planner.sorting_rows(LARGE_TABLE);
        }
        let answer = self.run_query(&planner, budget, body);

        // Whatever the answer, the program must be as it was. But if the budget has no room for it
        // beside a large answer, it is loaded when it is next needed.
        self.machine.adapt(&self.record.graph).map_err(load_failed)?;
        if was_loaded && self.has_room_beside_program(set_aside) {
            self.load()?;
        }
        self.check_device()?;
        answer
    }

    fn run_query<T>(
        &mut self,
        planner: &Planner,
        budget: Budget,
        body: impl FnOnce(&mut Loaded) -> Result<T>,
    ) -> Result<T> {
        let planned = budget.plan(planner, &self.machine.shapes().adapted(planner.graph()));
        // A step that needs next to no tiles must not make every other call too large.
        let planned = planned.or_else(|overrun| overrun.forgiving_tiles(SMALL_QUERY_BYTES));
        let plan = planned.map_err(|overrun| budget.explain(planner, overrun))?;

        let together = plan.peak_bytes().saturating_add(self.plan().work_bytes());
        let room = budget.bytes.unwrap_or(budget.held.saturating_add(SMALL_QUERY_BYTES));
        if together > room {
            self.unload();
        }
        self.machine.adapt(planner.graph()).map_err(load_failed)?;
        let loaded = self.machine.push(&plan).map_err(load_failed)?;
        let answer = body(&mut Loaded::new(&mut self.machine, planner.graph(), loaded));
        self.machine.pop();
        let failure: Option<Failure> = self.machine.take_failure();
        self.report(failure, planner.graph())?;
        answer
    }

    /// Runs once a query whose roots have no dimensions, and returns their values.
    pub fn scalars(&mut self, query: Query, key: Key) -> Result<Vec<f64>> {
        let outputs = 0..query.roots.len();
        self.query(query, |loaded| {
            loaded.run(0, key);
            Ok(outputs.map(|output| loaded.scalar(output)).collect())
        })
    }

    /// Runs once a query of one root, and returns its elements in row-major `order`.
    pub fn elements(&mut self, query: Query, order: &[DimId], key: Key) -> Result<Vec<f64>> {
        self.query(query, |loaded| {
            loaded.run(0, key);
            loaded.elements(0, order)
        })
    }
}
