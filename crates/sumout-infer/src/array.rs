//! Results.

use std::ops::Deref;

use sumout_ir::{DimId, Graph, Sizes};

pub fn named_sizes(graph: &Graph, order: &[DimId], sizes: &Sizes) -> Vec<(String, usize)> {
    order.iter().map(|&dim| (graph.dim_name(dim).into(), sizes[dim])).collect()
}

/// Numbers over named dimensions. It derefs to a slice in which the last dimension changes fastest.
#[derive(Clone, Debug, PartialEq)]
pub struct Array<T = f64> {
    dims: Vec<(String, usize)>,
    elements: Vec<T>,
}

impl<T> Array<T> {
    pub(crate) fn new(graph: &Graph, order: &[DimId], sizes: &Sizes, elements: Vec<T>) -> Self {
        Self::over(named_sizes(graph, order, sizes), elements)
    }

    pub(crate) fn over(dims: Vec<(String, usize)>, elements: Vec<T>) -> Self {
        Self { dims, elements }
    }

    /// With one more dimension in front, which the elements already span.
    pub(crate) fn stacked(mut self, name: &str, size: usize) -> Self {
        self.dims.insert(0, (name.into(), size));
        self
    }

    /// With another first dimension, and other elements.
    pub(crate) fn summarised(mut self, name: &str, size: usize, elements: Vec<T>) -> Self {
        self.dims[0] = (name.into(), size);
        Self { elements, ..self }
    }

    /// The name and size of each dimension, outermost first.
    pub fn dims(&self) -> &[(String, usize)] {
        &self.dims
    }

    /// The elements as an `ndarray` of its shape. It needs the feature `ndarray`.
    #[cfg(feature = "ndarray")]
    pub fn into_ndarray(self) -> ndarray::ArrayD<T> {
        let shape: Vec<usize> = self.dims.iter().map(|dim| dim.1).collect();
        ndarray::ArrayD::from_shape_vec(shape, self.elements)
            .expect("the elements span the dimensions")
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
