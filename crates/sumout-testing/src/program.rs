//! A graph with values for its inputs, ready to run on any executor.

use std::cell::RefCell;
use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};

use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use sumout_ir::random::Key;
use sumout_ir::{DimId, Dims, Extent, Graph, InputId, NodeId, Role, Sizes, Ty, Unary, gradients};
use sumout_plan::{Executor, Machine, Plan, PlanId, Planner, Reference, Shapes, Split, Target};

/// A program under construction.
#[derive(Clone, Default)]
pub struct Program {
    /// Its graph.
    pub graph: Graph,
    /// What it computes.
    pub roots: Vec<NodeId>,
    /// The elements of each input.
    pub inputs: Vec<(InputId, Vec<f64>)>,
    dims: Vec<RuntimeDim>,
}

#[derive(Clone)]
struct RuntimeDim {
    dim: DimId,
    size: usize,
    capacity: usize,
}

thread_local! {
    /// The evaluator takes far longer than the executors, of which one test may try several.
    static EXPECTED: RefCell<HashMap<u64, Vec<Vec<f64>>>> = RefCell::default();
}

impl Program {
    /// Its results by the f64 evaluator.
    pub(crate) fn expected(&self) -> Vec<Vec<f64>> {
        let mut key = DefaultHasher::new();
        (self.graph.listing(&self.roots), &self.roots).hash(&mut key);
        self.dims.iter().for_each(|own| own.size.hash(&mut key));
        self.inputs.iter().flat_map(|(_, own)| own).for_each(|x| x.to_bits().hash(&mut key));
        let evaluate = || self.run(Box::new(Reference::default()), &[]);
        EXPECTED.with_borrow_mut(|known| known.entry(key.finish()).or_insert_with(evaluate).clone())
    }

    /// Adds a run-time dimension.
    pub fn dim(&mut self, size: usize, capacity: usize) -> DimId {
        let dim =
            self.graph.add_dim(&format!("d{}", self.graph.dim_ids().count()), Extent::Runtime);
        self.graph.hint(dim, size);
        self.dims.push(RuntimeDim { dim, size, capacity });
        dim
    }

    fn sizes_by(&self, pick: fn(&RuntimeDim) -> usize) -> Sizes {
        Sizes::new(&self.graph, |dim| self.dims.iter().find(|own| own.dim == dim).map_or(0, pick))
    }

    /// The current sizes.
    pub fn sizes(&self) -> Sizes {
        self.sizes_by(|dim| dim.size)
    }

    /// Adds an input whose elements are exact in f32.
    pub fn input(
        &mut self,
        order: &[DimId],
        ty: Ty,
        role: Role,
        element: impl FnMut(usize) -> f64,
    ) -> NodeId {
        let (input, node) =
            self.graph.add_input(&format!("in{}", self.inputs.len()), order, ty, role);
        let elements =
            (0..self.sizes().count(order)).map(element).map(|value| f64::from(value as f32));
        self.inputs.push((input, elements.collect()));
        node
    }

    /// Adds a parameter with elements in (-1, 1).
    pub fn parameter(&mut self, order: &[DimId]) -> NodeId {
        let mut rng = StdRng::seed_from_u64(self.inputs.len() as u64);
        self.input(order, Ty::Float, Role::Parameter, |_| rng.random_range(-1.0..1.0))
    }

    /// Makes the roots the sum of `terms`' elements, then its gradient in each parameter.
    pub fn differentiate(&mut self, terms: &[NodeId]) {
        let graph = &mut self.graph;
        let totals: Vec<NodeId> =
            terms.iter().map(|&term| graph.sum(term, &graph[term].dims.clone())).collect();
        let loss = graph.add_all(&totals);
        let inputs = graph.input_ids().map(|input| graph.input(input));
        let parameters: Vec<NodeId> =
            inputs.filter(|input| input.role == Role::Parameter).map(|input| input.node).collect();
        self.roots = [vec![loss], gradients(graph, loss, &parameters)].concat();
    }

    /// The plan for an executor.
    pub fn plan(&self, executor: &dyn Executor, splits: &[Split]) -> Plan {
        self.plan_for(executor.target(), splits)
    }

    /// The plan for a target, which needs no device.
    pub fn plan_for(&self, target: Target, splits: &[Split]) -> Plan {
        let shapes = Shapes::new(&self.graph, self.sizes_by(|dim| dim.capacity), &target);
        let planner = Planner::new(self.graph.clone(), vec![self.roots.clone()], target);
        // Rows are sorted however small their table, so that small programs test that too.
        planner.sorting_rows(0).plan(&shapes, splits)
    }

    /// An executor that holds the inputs and the plan.
    pub fn load(&self, executor: Box<dyn Executor>, plan: &Plan) -> (Machine, PlanId) {
        let mut machine = Machine::new(executor, &self.graph, plan.shapes.clone(), self.sizes())
            .expect("it is small");
        for (input, elements) in &self.inputs {
            machine.write(&self.graph, *input, &|at| elements[at]);
        }
        let loaded = machine.push(plan).expect("it is small");
        (machine, loaded)
    }

    /// The elements of each root. It runs twice, so that whatever a run leaves behind would show.
    pub fn run(&self, executor: Box<dyn Executor>, splits: &[Split]) -> Vec<Vec<f64>> {
        let plan = self.plan(&*executor, splits);
        let (mut machine, loaded) = self.load(executor, &plan);
        for step in 0..2 {
            machine.run(loaded, 0, Key::new(7, step));
        }
        self.roots
            .iter()
            .enumerate()
            .map(|(at, &root)| machine.output(loaded, at, &self.graph[root].dims))
            .collect()
    }
}

/// `links` products of a `rows` × `width` matrix with square ones, each through tanh. The loss is
/// not linear in the total, so the adjoint cannot start until every product is done.
pub fn series_of_contractions(links: usize, rows: usize, width: usize) -> Program {
    let mut program = Program::default();
    let rows = program.dim(rows, rows);
    let sides = [program.dim(width, width), program.dim(width, width)];
    let mut value = program.parameter(&[rows, sides[0]]);
    for link in 0..links {
        let weights = program.parameter(&sides);
        let terms = program.graph.mul(value, weights);
        let product = program.graph.sum(terms, &Dims::one(sides[link % 2]));
        value = program.graph.unary(Unary::Tanh, product);
    }
    let total = program.graph.sum(value, &program.graph[value].dims.clone());
    let loss = program.graph.unary(Unary::Square, total);
    program.differentiate(&[loss]);
    program
}
