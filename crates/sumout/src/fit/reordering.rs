//! Finds each row of a parameter in a checkpoint whose labels come in another order.
//!
//! ```text
//! saved     groups = [a, b, c]
//! this fit  groups = [c, a, b]
//! sources            [2, 0, 1]
//! ```

use rustc_hash::FxHashMap;
use sumout_ir::{DimId, InputId};
use sumout_model::Result;
use sumout_model::labels::Labels;
use sumout_model::record::{Parameter, Record, Site};
use sumout_runtime::Runtime;

use super::constraints::mapped_sites;
use crate::checkpoint::Saved;
use crate::store::room;

/// For each dimension whose labels have moved, by its root: where each position was when saved.
#[derive(Default)]
pub(super) struct Reordering(FxHashMap<DimId, Vec<usize>>);

/// The saved position of each of `own`, or the cause of there being none.
fn find(own: &[String], saved: &[String], sources: &mut Vec<usize>) -> Result<(), String> {
    let positions: FxHashMap<&String, usize> = saved.iter().zip(0..).collect();
    for label in own {
        sources.push(*positions.get(label).ok_or_else(|| format!("lack `{label}`"))?);
    }
    Ok(())
}

/// Whether the unconstrained numbers along `root` keep their meaning in any order. Those of an
/// increasing vector are its gaps, and a square matrix may be triangular.
fn is_free_of_order(record: &Record, root: DimId) -> bool {
    let graph = &record.graph;
    let axes = |order: &[DimId]| order.iter().filter(|&&dim| graph.root(dim) == root).count();
    let ties = |words: &str, order: &[DimId]| {
        let is_named = |&dim: &DimId| words.contains(&format!("`{}`", graph.dim_name(dim)));
        let is_tied = |dim: &DimId| is_named(dim) || words.contains("triangular");
        order.iter().any(|dim| graph.root(*dim) == root && is_tied(dim))
    };
    let order_of = |parameter: &Parameter| &graph.input(parameter.id).order;
    let parameter_is_free = |parameter: &Parameter| {
        let words = &parameter.constraint;
        let is_softmax = words.starts_with("probabilities that sum to 1 along");
        axes(order_of(parameter)) <= 1 && (is_softmax || !ties(words, order_of(parameter)))
    };
    // A site that is not itself a parameter holds the last of its probabilities fixed.
    let site_is_free = |site: &Site| {
        let is_point = record.parameters.iter().any(|own| graph.input(own.id).name == site.name);
        is_point || !ties(&site.support, &site.event)
    };
    record.parameters.iter().any(|parameter| axes(order_of(parameter)) > 0)
        && record.parameters.iter().all(parameter_is_free)
        && mapped_sites(record).all(site_is_free)
}

impl Reordering {
    /// From the labels of `saved` to the `labels` of `runtime`, whose parameters have the same shapes.
    pub fn new(runtime: &Runtime, labels: &Labels, saved: &Saved) -> Result<Self> {
        let saved_labels = saved.labels()?;
        let record = runtime.record();
        let graph = &record.graph;
        let mut moved = FxHashMap::default();
        for dim in graph.dim_ids() {
            let name = graph.dim_name(dim);
            let Some((own, theirs)) = labels.get(name).zip(saved_labels.get(name)) else {
                continue;
            };
            let root = graph.root(dim);
            if own == theirs || moved.contains_key(&root) || !record.is_fitted_along(dim) {
                continue;
            }
            let refusal = |cause: &str| {
                saved.refusal(format!(
                    "its labels of `{name}` {cause}; use `resume`, or give this fit the same \
                     labels in the same order with `Data::labels`"
                ))
            };
            let mut sources = room(own.len())?;
            find(own, theirs, &mut sources).map_err(|cause| refusal(&cause))?;
            if own.len() != theirs.len() || own.len() != runtime.whole_size(dim) {
                return Err(refusal("are not as many as this fit's rows"));
            }
            if !is_free_of_order(record, root) {
                return Err(refusal("come in another order, on which the parameters depend"));
            }
            moved.insert(root, sources);
        }
        Ok(Self(moved))
    }

    /// Maps the row-major position of each element of `input` to its saved one.
    pub fn of(&self, runtime: &Runtime, input: InputId) -> Moves<'_> {
        let graph = runtime.graph();
        let mut axes = Vec::new();
        let mut stride = 1;
        for &dim in graph.input(input).order.iter().rev() {
            if let Some(sources) = self.0.get(&graph.root(dim)) {
                axes.push(MovedAxis { stride, sources });
            }
            stride *= runtime.whole_size(dim);
        }
        Moves(axes)
    }
}

struct MovedAxis<'a> {
    stride: usize,
    sources: &'a [usize],
}

/// The axes of one input whose labels have moved.
pub(super) struct Moves<'a>(Vec<MovedAxis<'a>>);

impl Moves<'_> {
    /// Where element `at` was when saved.
    pub fn source(&self, at: usize) -> usize {
        let mut source = at;
        for MovedAxis { stride, sources } in &self.0 {
            let position = at / stride % sources.len();
            source = source - position * stride + sources[position] * stride;
        }
        source
    }
}
