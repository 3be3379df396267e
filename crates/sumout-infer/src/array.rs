//! Results.

use std::ops::Deref;

use sumout_ir::{DimId, Graph, Sizes};
use sumout_model::{ErrorKind, Result, new_error};

use crate::draws::quantile;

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

    pub(crate) fn with_last_called(mut self, name: String) -> Self {
        self.dims.last_mut().into_iter().for_each(|last| last.0.clone_from(&name));
        self
    }

    /// With one more dimension in front, which the elements already span.
    pub(crate) fn stacked(mut self, name: &str, size: usize) -> Self {
        self.dims.insert(0, (name.into(), size));
        self
    }

    /// The element at one position along each dimension, if there is one.
    pub fn at(&self, position: &[usize]) -> Option<&T> {
        let step = |offset: usize, (&along, (_, size)): (&usize, &(String, usize))| {
            (along < *size).then(|| offset * size + along)
        };
        self.elements.get(
            position
                .iter()
                .zip(&self.dims)
                .try_fold(0, step)
                .filter(|_| position.len() == self.dims.len())?,
        )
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

impl Array {
    /// The dimensions of one draw, and each of its elements in all draws. The dimensions `chains` and `draws`
    /// count the draws.
    fn by_element(&self) -> (&[(String, usize)], impl Iterator<Item = Vec<f64>>) {
        let is_called = |at: usize, name: &str| self.dims.get(at).is_some_and(|dim| dim.0 == name);
        let leading = if is_called(0, "chains") && is_called(1, "draws") {
            2
        } else {
            usize::from(is_called(0, "draws"))
        };
        let width: usize = self.dims[leading..].iter().map(|dim| dim.1).product();
        (
            &self.dims[leading..],
            (0..width)
                .map(move |element| self.iter().skip(element).step_by(width).copied().collect()),
        )
    }

    /// The mean over the leading dimensions `chains` and `draws`.
    pub fn mean(&self) -> Array {
        let (dims, elements) = self.by_element();
        Self::over(
            dims.to_vec(),
            elements.map(|draws| draws.iter().sum::<f64>() / draws.len() as f64).collect(),
        )
    }

    /// Quantiles over the leading dimensions `chains` and `draws`, along a first dimension `quantiles`. They are
    /// interpolated linearly, as NumPy's are, and are NaN where a draw is.
    pub fn quantiles(&self, probabilities: &[f64]) -> Result<Array> {
        if let Some(wrong) =
            probabilities.iter().find(|probability| !(0.0..=1.0).contains(*probability))
        {
            return new_error(
                ErrorKind::InvalidSetting,
                format!("the quantile {wrong} is asked for; ask for one from 0 to 1"),
            )
            .fail();
        }
        let (dims, elements) = self.by_element();
        let mut rows = vec![Vec::new(); probabilities.len()];
        for mut draws in elements {
            draws.sort_by(f64::total_cmp);
            let is_known = !draws.is_empty() && !draws.iter().any(|x| x.is_nan());
            rows.iter_mut().zip(probabilities).for_each(|(row, &share)| {
                row.push(if is_known { quantile(&draws, share) } else { f64::NAN })
            });
        }
        Ok(Self::over(dims.to_vec(), rows.concat()).stacked("quantiles", probabilities.len()))
    }
}

impl<T> Deref for Array<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        &self.elements
    }
}
