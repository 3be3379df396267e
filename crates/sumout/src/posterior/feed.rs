//! What a posterior on new data takes from the one that was fitted.

use rustc_hash::FxHashMap;
use sumout_ir::{DimId, Graph, InputId, NodeId, Sizes};

use super::positions::Matches;

/// An input of a query that is neither data nor a parameter, and is the same at every draw.
pub struct Constant {
    pub input: InputId,
    pub element: Box<dyn Fn(usize) -> f64 + Send>,
}

/// An input that takes its elements from a node of the fitted posterior.
#[derive(Clone)]
pub struct Feed {
    pub input: InputId,
    pub node: NodeId,
    /// What it holds at the elements that the fit does not have.
    pub filler: f64,
    /// Whether it differs from draw to draw.
    pub varies: bool,
}

/// Which fitted element each new one is. Along a root dimension that is not listed, they agree.
#[derive(Default)]
pub struct Places(pub FxHashMap<DimId, Matches>);

impl Places {
    /// For a value over `order`, the function from each of its elements to the fitted one.
    pub fn of<'a>(
        &'a self,
        graph: &Graph,
        order: &[DimId],
        fitted: &Sizes,
    ) -> impl Fn(usize) -> Option<usize> + use<'a> {
        let axis = |&dim: &DimId| (self.0.get(&graph.root(dim)), fitted[dim]);
        let axes: Vec<_> = order.iter().rev().map(axis).collect();
        let is_same = axes.iter().all(|(places, _)| places.is_none());
        move |at: usize| {
            let mut rest = at;
            let mut place = 0;
            let mut stride = 1;
            for &(places, fitted_size) in axes.iter().filter(|_| !is_same) {
                let size = places.map_or(fitted_size, Matches::len);
                place += stride * places.map_or(Some(rest % size), |own| own.at(rest % size))?;
                stride *= fitted_size;
                rest /= size;
            }
            Some(if is_same { at } else { place })
        }
    }
}
