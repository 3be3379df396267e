//! Tracing: runs a model once, and turns each operation on a handle into nodes of a graph and each
//! site into an entry of the record.
//!
//! ```text
//! before   rows.observe("y", Normal::new(mean, 1.0), y)
//! after    Site { name: "y", plates: [rows], log_density: -0.5 (y - mean)² - 0.919, .. }
//! ```

mod current;

use std::cell::Cell;
use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};
use sumout_ir::{Binary, DimId, Dims, NodeId, Ty};

pub use self::current::{aim_at_gpu, limit_growth, trace};
pub(crate) use self::current::{attempt, is_on_behalf, make, on_behalf_of};
use crate::bijector::Bijector;
use crate::growth::Stage;
use crate::handles::Handle;
use crate::namesakes::Namesake;
use crate::priors::Priors;
use crate::recorded::{Line, Range, Record};
use crate::{
    Constraint, Dim, Error, ErrorKind, NewError, Outline, Result, Scope, Sparse, Value, new_error,
};

const MOST_OPERATIONS: usize = 1 << 23;
const MOST_DIMS: usize = 32;
/// How many operations pass between two looks at a trace's memory. Most models have fewer in all.
const OPERATIONS_BETWEEN_LOOKS: usize = 1 << 12;

/// The result of an operation whose error does not have its site and line yet.
pub(crate) type Attempt<T> = Result<T, NewError>;

/// What a [`Value`] stands for.
#[derive(Clone, Debug)]
pub(crate) struct Entry {
    pub node: NodeId,
    /// The dimensions that the user sees. The node lacks those along which it is constant.
    pub dims: Dims,
    pub range: Option<Range>,
}

impl Entry {
    /// A value that is not an index.
    pub fn new(node: NodeId, dims: Dims) -> Self {
        Self { node, dims, range: None }
    }
}

/// The entries in one page of [`Entries`].
const PAGE: usize = 1 << 8;

/// The entry of each value. A long trace has millions, so they grow by pages and never double.
#[derive(Default)]
struct Entries {
    pages: Vec<Vec<Entry>>,
    len: usize,
}

impl Entries {
    fn push(&mut self, entry: Entry) {
        if self.len.is_multiple_of(PAGE) {
            self.pages.push(Vec::with_capacity(PAGE));
        }
        self.pages[self.len / PAGE].push(entry);
        self.len += 1;
    }

    fn get(&self, at: usize) -> Option<&Entry> {
        self.pages.get(at / PAGE)?.get(at % PAGE)
    }
}

/// What a [`Scope`] stands for.
#[derive(Clone, Debug, Default)]
pub(crate) struct Context {
    pub plates: Vec<DimId>,
    pub masks: Vec<Entry>,
    pub scales: Vec<Scale>,
}

/// One call of [`Scope::scale`].
#[derive(Clone, Debug)]
pub(crate) struct Scale {
    /// The position of the scope that it made. Two calls with equal weights both count.
    pub scope: usize,
    pub weight: Entry,
}

/// A parameter that has been declared.
#[derive(Clone, Copy)]
pub(crate) struct KnownParameter {
    /// Among the record's parameters.
    pub position: usize,
    pub value: Value,
}

/// What an automatic guide needs of a latent site, besides its entry in the record.
#[derive(Clone, Copy)]
pub(crate) struct KnownLatent {
    /// Among the model's sites.
    pub position: usize,
    pub scope: Scope,
    pub support: Constraint,
}

/// A count of the model that is summed out, as it is to be if the guide draws it after all.
#[derive(Clone, Copy)]
pub(crate) struct KnownCount {
    /// Among the model's sites.
    pub position: usize,
    pub value: NodeId,
    pub draw: Option<NodeId>,
    pub inside: NodeId,
}

/// The nodes of a sparse matrix's entries: all, or those of a minibatch.
#[derive(Clone, Copy)]
pub(crate) struct Listed {
    /// The position of the matrix in the record.
    pub matrix: usize,
    pub entries: DimId,
    /// Its rows and its columns,
    pub sides: [DimId; 2],
    /// and where each entry is along those.
    pub indices: [NodeId; 2],
    pub values: NodeId,
    /// One for each row.
    pub zeros: NodeId,
}

/// What a trace remembers of its sparse matrices.
#[derive(Default)]
pub(crate) struct SparseTables {
    /// What each [`Sparse`](crate::Sparse) stands for.
    pub listed: Vec<Listed>,
    /// For each sum of a matrix's entries by row: the matrix, and what multiplies it.
    pub products: FxHashMap<NodeId, (Listed, NodeId)>,
}

/// The state of a trace in progress.
#[derive(Default)]
pub(crate) struct Tracer {
    id: u64,
    pub record: Record,
    entries: Entries,
    pub contexts: Vec<Context>,
    /// The maps of the constraints that the user has written.
    bijectors: Vec<Rc<dyn Bijector>>,
    mistake: Option<Error>,
    /// The other trace whose handle this one has been given, if any.
    foreign: Cell<Option<u64>>,
    pub in_guide: bool,
    /// The prefixes that are open, each with its dot.
    pub prefix: String,
    /// Whether a minibatch is its whole plate, and layers evaluate, as they do for a sampler.
    pub uses_all_rows: bool,
    /// The dimensions of the scans whose steps are being traced.
    pub open_scans: Vec<DimId>,
    /// For each dimension that has been given lengths, where the latest leave no padding.
    pub within_lengths: BTreeMap<DimId, Value>,
    /// For each name of another library's network, what tells that from others.
    pub networks: FxHashMap<String, usize>,
    pub dim_names: FxHashMap<String, DimId>,
    /// Positions among the record's inputs.
    pub inputs: FxHashMap<String, usize>,
    pub parameters: FxHashMap<String, KnownParameter>,
    /// Where each site or named value of the model was declared.
    pub model_names: FxHashMap<Arc<str>, Line>,
    /// The same for the guide.
    pub guide_names: FxHashMap<Arc<str>, Line>,
    pub latents: Vec<KnownLatent>,
    pub counts: FxHashMap<String, KnownCount>,
    /// The parameters that no site of the model should share its name with.
    pub namesakes: Vec<Namesake>,
    pub priors: Priors,
    /// How many spare random streams are taken.
    pub spare_streams: u32,
    /// The conditions that dimensions have been required to meet.
    pub requirements: FxHashSet<NodeId>,
    /// The sites that [`condition`](crate::condition) observes, until the model declares them.
    pub conditioned: FxHashSet<String>,
    pub outline: Outline,
    /// The run-time sizes that have been inferred from the outline so far.
    pub hinted: FxHashMap<DimId, usize>,
    pub sparse: SparseTables,
    /// How many operations have been tried, whether or not they have added a node.
    operations: usize,
}

fn too_many_operations() -> NewError {
    let message = format!(
        "a model and its guide have at most {MOST_OPERATIONS} operations; use a plate or a scan \
         in place of a Rust loop"
    );
    new_error(ErrorKind::TooLarge, message)
}

impl Tracer {
    /// Refuses to go on if the trace has grown too large.
    fn admit_operation(&mut self) -> Attempt<()> {
        if self.record.graph.node_count() >= MOST_OPERATIONS {
            return Err(too_many_operations());
        }
        self.operations += 1;
        if !self.operations.is_multiple_of(OPERATIONS_BETWEEN_LOOKS) {
            return Ok(());
        }
        let stage = Stage::Tracing { other_bytes: self.list_bytes() };
        self.record.limit.check(&self.record.graph, stage)
    }

    /// Adds `entry`, unless it has too many dimensions.
    fn admit_value(&mut self, entry: Entry) -> Attempt<Value> {
        if entry.dims.len() > MOST_DIMS {
            let message = format!(
                "a value has at most {MOST_DIMS} dimensions; sum some out first, or join them \
                 into one"
            );
            return new_error(ErrorKind::TooLarge, message).fail();
        }
        Ok(self.add_value(entry))
    }

    /// What the lists that grow with a loop may take by the next look. Those without pages count
    /// twice, as a full list doubles.
    fn list_bytes(&self) -> usize {
        let Record { model, guide, deterministics, .. } = &self.record;
        let values = self.entries.len * size_of::<Entry>();
        let scopes = size_of_val(&self.contexts[..]);
        let sites = size_of_val(&model[..]) + size_of_val(&guide[..]);
        values + 2 * (scopes + sites + size_of_val(&deterministics[..]))
    }

    fn handle(&self, index: usize) -> Handle {
        Handle { trace: self.id, index }
    }

    /// What `handle` has `found` in its table, if it belongs to this trace.
    fn own<T: Clone>(&self, found: Option<&T>, handle: Handle, what: &str) -> Attempt<T> {
        let Some(found) = found.filter(|_| handle.trace == self.id) else {
            self.foreign.set(Some(handle.trace));
            let message = format!(
                "this {what} was not made by this run of the model, on this thread; make it \
                 inside the model"
            );
            return new_error(ErrorKind::InvalidValue, message).fail();
        };
        Ok(found.clone())
    }

    /// The line that the current operation is attributed to.
    pub fn line(&self) -> Line {
        self.record.graph.origin.location.expect("`attempt` sets it")
    }

    pub fn add_value(&mut self, entry: Entry) -> Value {
        self.entries.push(entry);
        Value(self.handle(self.entries.len - 1))
    }

    pub fn add_scope(&mut self, context: Context) -> Scope {
        self.contexts.push(context);
        Scope(self.handle(self.contexts.len() - 1))
    }

    pub fn add_bijector(&mut self, bijector: Rc<dyn Bijector>) -> Handle {
        self.bijectors.push(bijector);
        self.handle(self.bijectors.len() - 1)
    }

    pub fn add_sparse(&mut self, listed: Listed) -> Sparse {
        self.sparse.listed.push(listed);
        Sparse(self.handle(self.sparse.listed.len() - 1))
    }

    pub fn listed(&self, matrix: Sparse) -> Attempt<Listed> {
        self.own(self.sparse.listed.get(matrix.0.index), matrix.0, "matrix")
    }

    pub fn bijector(&self, handle: Handle) -> Attempt<Rc<dyn Bijector>> {
        self.own(self.bijectors.get(handle.index), handle, "constraint")
    }

    pub fn dim_handle(&self, dim: DimId) -> Dim {
        Dim(self.handle(dim.index()))
    }

    pub fn dim_handles(&self, dims: &[DimId]) -> Vec<Dim> {
        dims.iter().map(|&dim| self.dim_handle(dim)).collect()
    }

    pub fn entry(&self, value: Value) -> Attempt<Entry> {
        self.own(self.entries.get(value.0.index), value.0, "value")
    }

    pub fn context(&self, scope: Scope) -> Attempt<Context> {
        self.own(self.contexts.get(scope.0.index), scope.0, "plate")
    }

    pub fn dim(&self, dim: Dim) -> Attempt<DimId> {
        let is_known: bool = dim.0.index < self.record.graph.dim_ids().len();
        self.own(is_known.then_some(&DimId::from_index(dim.0.index)), dim.0, "dimension")
    }

    pub fn dim_name(&self, dim: Dim) -> Attempt<&str> {
        Ok(self.record.graph.dim_name(self.dim(dim)?))
    }

    /// `dims` in their order, none twice.
    pub fn order(&self, dims: &[Dim]) -> Attempt<Vec<DimId>> {
        let order: Vec<DimId> = dims.iter().map(|&dim| self.dim(dim)).collect::<Attempt<_>>()?;
        if let Some(at) = (1..order.len()).find(|&at| order[..at].contains(&order[at])) {
            let name = self.record.graph.dim_name(order[at]);
            let message = format!(
                "dimension `{name}` is listed twice; make a second one of its size with `alias`. A \
                 site that is one vector along it must lie outside its plate"
            );
            return new_error(ErrorKind::DimensionMismatch, message).fail();
        }
        Ok(order)
    }

    /// `value` as a number.
    pub fn number(&mut self, value: Value) -> Attempt<Entry> {
        let Entry { node, dims, .. } = self.entry(value)?;
        Ok(Entry::new(self.record.graph.to_float(node), dims))
    }

    /// `value` as a bool.
    pub fn condition(&mut self, value: Value) -> Attempt<Entry> {
        let Entry { node, dims, range } = self.entry(value)?;
        let graph = &mut self.record.graph;
        let node = match (graph[node].ty, range) {
            (Ty::Bool, _) => node,
            (_, Some(Range::Binary)) => {
                let number = graph.to_float(node);
                graph.with_number(Binary::Equal, number, 1.0)
            }
            _ => {
                let message = "a condition must be true or false, and this is a number; compare \
                    it, as in `x.gt(0.0)`, or declare the input with `flags`";
                return new_error(ErrorKind::InvalidValue, message).fail();
            }
        };
        Ok(Entry::new(node, dims))
    }
}
