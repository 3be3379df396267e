//! The state of a trace in progress. Operators reach it through a thread-local that is set only
//! while a model runs, which is what lets values be plain `Copy` handles.

use std::cell::RefCell;
use std::panic::Location;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use rustc_hash::{FxHashMap, FxHashSet};
use sumout_ir::{Binary, DimId, Dims, NodeId, Origin, Ty};

use crate::record::{Line, Range, Record};
use crate::scope::Context;
use crate::{
    Constraint, Dim, Error, ErrorKind, NewError, Outline, Result, Scope, Trace, Value, new_error,
};

thread_local! {
    static CURRENT: RefCell<Option<Tracer>> = const { RefCell::new(None) };
}

const MOST_OPERATIONS: usize = 1 << 23;
const MOST_DIMS: usize = 32;

pub(crate) type Attempt<T> = Result<T, NewError>;

/// Something that a trace keeps in a table. The default belongs to no trace.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Handle {
    trace: u64,
    index: usize,
}

/// What a [`Value`] stands for.
#[derive(Clone, Debug)]
pub(crate) struct Entry {
    pub node: NodeId,
    /// The dimensions that the user sees. The node lacks those along which it is constant.
    pub dims: Dims,
    pub range: Option<Range>,
}

#[derive(Default)]
pub(crate) struct Tracer {
    id: u64,
    pub record: Record,
    entries: Vec<Entry>,
    pub dims: Vec<DimId>,
    pub contexts: Vec<Context>,
    mistake: Option<Error>,
    /// While set, operations are the library's own work for a site, and are attributed to it.
    pinned: Option<Origin>,
    pub in_guide: bool,
    /// Whether a minibatch is its whole plate.
    pub uses_all_rows: bool,
    pub dim_names: FxHashMap<String, DimId>,
    /// Positions among the record's inputs.
    pub inputs: FxHashMap<String, usize>,
    /// Positions among the record's parameters, with their values.
    pub parameters: FxHashMap<String, (usize, Value)>,
    /// The sites of the model, then of the guide.
    pub site_names: [FxHashMap<Arc<str>, Line>; 2],
    /// The scope and support of each latent of the model, by its position.
    pub latents: Vec<(usize, Scope, Constraint)>,
    /// The conditions that dimensions have been required to meet.
    pub requirements: FxHashSet<NodeId>,
    pub conditioned: FxHashSet<String>,
    pub outline: Outline,
    /// The run-time sizes that the outline has given away so far.
    pub hinted: FxHashMap<DimId, usize>,
}

/// Runs `body` and returns what it recorded, or its first mistake. The sizes in `outline` steer
/// choices of cost only.
pub fn trace(outline: Outline, body: impl FnOnce(&Trace)) -> Result<Record> {
    static TRACES: AtomicU64 = AtomicU64::new(1);
    struct Restore(Option<Tracer>);

    impl Drop for Restore {
        fn drop(&mut self) {
            CURRENT.set(self.0.take());
        }
    }

    let mut tracer =
        Tracer { id: TRACES.fetch_add(1, Ordering::Relaxed), outline, ..Tracer::default() };
    let root = tracer.add_scope(Context::default());
    let _restore = Restore(CURRENT.replace(Some(tracer)));
    body(&Trace(root));
    let tracer = CURRENT.take().expect("nested traces restore this one");
    tracer.mistake.map_or(Ok(tracer.record), Err)
}

/// Runs `action` on the current trace. After a mistake nothing more is recorded, and handles that
/// belong to no trace come back.
#[track_caller]
pub(crate) fn attempt<T>(action: impl FnOnce(&mut Tracer) -> Attempt<T>) -> Option<T> {
    let location = Some(Location::caller());
    CURRENT.with_borrow_mut(|tracer| {
        let tracer = tracer.as_mut().filter(|tracer| tracer.mistake.is_none())?;
        let origin = tracer.pinned.clone().unwrap_or(Origin { location, ..Origin::default() });
        tracer.record.graph.origin = origin.clone();
        let result = if tracer.record.graph.node_count() < MOST_OPERATIONS { action(tracer) } else {
    new_error(ErrorKind::TooLarge, format!("a model and its guide have at most {MOST_OPERATIONS} operations; use a plate or a scan in place of a Rust loop")).fail()
};
let result = result.map_err(|error| {
            let error = origin.site.iter().fold(error, |error, site| error.site(site));
            tracer.mistake = Some(origin.location.into_iter().fold(error, NewError::at).into());
        });
        result.ok()
    })
}

/// Like [`attempt`], for an action that makes a value.
#[track_caller]
pub(crate) fn make(action: impl FnOnce(&mut Tracer) -> Attempt<Entry>) -> Value {
    let handle = attempt(|tracer| {
        match action(tracer)? {
    entry if entry.dims.len() <= MOST_DIMS => Ok(tracer.add_value(entry).0),
    _ => new_error(ErrorKind::TooLarge, format!("a value has at most {MOST_DIMS} dimensions; sum some out first, or join them into one")).fail(),
}
    });
    Value(handle.unwrap_or_default())
}

/// Attributes all that `body` does, mistakes included, to `name` at `line`.
pub(crate) fn on_behalf_of<T>(name: Option<&str>, line: Line, body: impl FnOnce() -> T) -> T {
    let swap = |origin: &dyn Fn(&Option<Origin>) -> Option<Origin>| {
        CURRENT.with_borrow_mut(|tracer| {
            let pinned = &mut tracer.as_mut()?.pinned;
            std::mem::replace(pinned, origin(pinned))
        })
    };
    let outer = swap(&|outer| {
        let outer = outer.clone().unwrap_or_default();
        Some(Origin {
            site: name.map(Arc::from).or(outer.site),
            location: outer.location.or(Some(line)),
            adjoint: false,
        })
    });
    let result = body();
    swap(&|_| outer.clone());
    result
}

impl Tracer {
    fn handle(&self, index: usize) -> Handle {
        Handle { trace: self.id, index }
    }

    fn own(&self, handle: Handle, what: &str) -> Attempt<usize> {
        if handle.trace != self.id {
            let message = format!(
                "this {what} was not made by this run of the model, on this thread; make it inside the model"
            );
            return new_error(ErrorKind::InvalidValue, message).fail();
        }
        Ok(handle.index)
    }

    /// The line that the current operation is attributed to.
    pub fn line(&self) -> Line {
        self.record.graph.origin.location.expect("`attempt` sets it")
    }

    pub fn add_value(&mut self, entry: Entry) -> Value {
        self.entries.push(entry);
        Value(self.handle(self.entries.len() - 1))
    }

    pub fn add_scope(&mut self, context: Context) -> Scope {
        self.contexts.push(context);
        Scope(self.handle(self.contexts.len() - 1))
    }

    pub fn dim_handle(&self, dim: DimId) -> Dim {
        Dim(self.handle(dim.index()))
    }

    pub fn entry(&self, value: Value) -> Attempt<Entry> {
        Ok(self.entries[self.own(value.0, "value")?].clone())
    }

    pub fn context(&self, scope: Scope) -> Attempt<Context> {
        Ok(self.contexts[self.own(scope.0, "plate")?].clone())
    }

    pub fn dim(&self, dim: Dim) -> Attempt<DimId> {
        Ok(self.dims[self.own(dim.0, "dimension")?])
    }

    /// `dims` in their order, none twice.
    pub fn order(&self, dims: &[Dim]) -> Attempt<Vec<DimId>> {
        let order: Vec<DimId> = dims.iter().map(|&dim| self.dim(dim)).collect::<Attempt<_>>()?;
        if let Some(at) = (1..order.len()).find(|&at| order[..at].contains(&order[at])) {
            let name = self.record.graph.dim_name(order[at]);
            let message = format!(
                "dimension `{name}` is listed twice; make a second one of its size with `alias`"
            );
            return new_error(ErrorKind::DimensionMismatch, message).fail();
        }
        Ok(order)
    }

    /// `value` as a number.
    pub fn number(&mut self, value: Value) -> Attempt<Entry> {
        let Entry { node, dims, .. } = self.entry(value)?;
        Ok(Entry { node: self.record.graph.to_float(node), dims, range: None })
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
                let message = "a condition must be true or false, and this is a number; compare it, as in `x.gt(0.0)`, or declare the input with `flags`";
                return new_error(ErrorKind::InvalidValue, message).fail();
            }
        };
        Ok(Entry { node, dims, range: None })
    }
}
