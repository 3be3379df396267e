//! Results.

use std::ops::Deref;

use sumout_ir::{DimId, Graph, Sizes};

/// Numbers over named dimensions. It derefs to a slice in which the last dimension changes fastest.
#[derive(Clone, Debug, PartialEq)]
pub struct Array<T = f64> {
    dims: Vec<(String, usize)>,
    elements: Vec<T>,
}

impl<T> Array<T> {
    pub(crate) fn new(graph: &Graph, order: &[DimId], sizes: &Sizes, elements: Vec<T>) -> Self {
        Self {
            dims: order.iter().map(|&dim| (graph.dim_name(dim).into(), sizes[dim])).collect(),
            elements,
        }
    }

    /// The name and size of each dimension, outermost first.
    pub fn dims(&self) -> &[(String, usize)] {
        &self.dims
    }

    /// The elements.
    pub fn into_vec(self) -> Vec<T> {
        self.elements
    }
}

impl<T> Deref for Array<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        &self.elements
    }
}
