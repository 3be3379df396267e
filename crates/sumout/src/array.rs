//! Results.

use std::ops::Deref;

use sumout_ir::{DimId, Graph, Sizes};
use sumout_model::labels::Labels;
use sumout_model::{ErrorKind, Result, new_error, unknown_name};
use sumout_stats::quantile;

use crate::store::{filled, room};

/// The name and size of each of `order`.
pub fn named_sizes(graph: &Graph, order: &[DimId], sizes: &Sizes) -> Vec<(String, usize)> {
    order.iter().map(|&dim| (graph.dim_name(dim).into(), sizes[dim])).collect()
}

/// Numbers over named dimensions. It derefs to a slice in which the last dimension changes fastest.
///
/// ```
/// use sumout::prelude::*;
///
/// let model = |m: &Trace| _ = m.plate("groups", 3).sample("effect", Normal::new(0.0, 1.0));
/// let mut fit = Svi::new(model, AutoNormal::new()).build(&Data::new())?;
/// let draws = fit.posterior().with_draws(10).draws("effect")?;
/// assert_eq!(draws.dims(), [("draws".into(), 10), ("groups".into(), 3)]);
/// assert_eq!(draws.at(&[1, 2]), Some(&draws[5]));
/// assert_eq!(draws.mean().len(), 3);
/// # Ok::<(), sumout::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Array<T = f64> {
    dims: Vec<(String, usize)>,
    /// Those of its dimensions that have any.
    labels: Labels,
    elements: Vec<T>,
}

impl<T> Array<T> {
    pub(crate) fn new(graph: &Graph, order: &[DimId], sizes: &Sizes, elements: Vec<T>) -> Self {
        Self::over(named_sizes(graph, order, sizes), elements)
    }

    pub(crate) fn over(dims: Vec<(String, usize)>, elements: Vec<T>) -> Self {
        Self { dims, labels: Labels::new(), elements }
    }

    /// With those of `labels` that belong to its dimensions.
    pub(crate) fn labelled(mut self, labels: &Labels) -> Self {
        let of_dim = |(name, size): &(String, usize)| {
            let own = labels.get(name).filter(|own| own.len() == *size)?;
            Some((name.clone(), own.clone()))
        };
        self.labels = self.dims.iter().filter_map(of_dim).collect();
        self
    }

    /// Whether each dimension that both label has the same labels in `other`.
    pub(crate) fn has_labels_of(&self, other: &Self) -> bool {
        self.labels
            .iter()
            .all(|(dim, own)| other.labels.get(dim).is_none_or(|theirs| theirs == own))
    }

    pub(crate) fn map<U>(self, change: impl FnMut(T) -> U) -> Array<U> {
        let elements = self.elements.into_iter().map(change).collect();
        Array { dims: self.dims, labels: self.labels, elements }
    }

    /// The labels of a dimension's positions, if the data gave any.
    pub fn labels(&self, dim: &str) -> Option<&[String]> {
        self.labels.get(dim).map(|labels| &labels[..])
    }

    /// The elements at one label of the dimension `dim`, which the result lacks.
    ///
    /// ```
    /// use sumout::prelude::*;
    ///
    /// let model = |m: &Trace| _ = m.plate("farms", ..).sample("level", Normal::new(0.0, 9.0));
    /// let data = Data::new().labels("farms", ["north", "south"]);
    /// let mut fit = Svi::new(model, AutoDelta::new().start_at("level", [1, 2])).build(&data)?;
    /// assert_eq!(fit.posterior().draws("level")?.select("farms", "south")?.mean()[0], 2.0);
    /// # Ok::<(), sumout::Error>(())
    /// ```
    pub fn select(&self, dim: &str, label: &str) -> Result<Self>
    where
        T: Clone,
    {
        let axis = self.dims.iter().position(|(name, _)| name == dim);
        let Some((axis, labels)) = axis.zip(self.labels(dim)) else {
            let known = self.labels.keys().map(String::as_str);
            return unknown_name(dim, "labelled dimension of this array", known).fail();
        };
        let Some(position) = labels.iter().position(|own| own == label) else {
            let what = format!("position along `{dim}`");
            return unknown_name(label, &what, labels.iter().map(String::as_str)).fail();
        };
        let inner: usize = self.dims[axis + 1..].iter().map(|&(_, size)| size).product();
        let stretches = self.chunks(inner.max(1)).skip(position).step_by(labels.len());
        let mut dims = self.dims.clone();
        dims.remove(axis);
        Ok(Self::over(dims, stretches.flatten().cloned().collect()).labelled(&self.labels))
    }

    /// The label or the position of an `element` along each dimension.
    #[cfg(feature = "plots")]
    pub(crate) fn place_of(&self, element: usize) -> String {
        crate::store::element_place(&self.dims, &self.labels, element)
    }

    pub(crate) fn with_last_called(mut self, name: String) -> Self {
        if let Some((last, _)) = self.dims.last_mut() {
            *last = name;
        }
        self
    }

    /// With one more dimension in front, which the elements already span.
    pub(crate) fn stacked(mut self, name: &str, size: usize) -> Self {
        self.dims.insert(0, (name.into(), size));
        self
    }

    /// The element at one position along each dimension, if there is one.
    pub fn at(&self, position: &[usize]) -> Option<&T> {
        if position.len() != self.dims.len() {
            return None;
        }
        let mut offset = 0;
        for (&along, &(_, size)) in position.iter().zip(&self.dims) {
            if along >= size {
                return None;
            }
            offset = offset * size + along;
        }
        self.elements.get(offset)
    }

    /// The name and size of each dimension, outermost first.
    pub fn dims(&self) -> &[(String, usize)] {
        &self.dims
    }

    /// The elements as an `ndarray` of its shape. It needs the feature `ndarray`.
    #[cfg(feature = "ndarray")]
    pub fn into_ndarray(self) -> ndarray::ArrayD<T> {
        let shape: Vec<usize> = self.dims.iter().map(|&(_, size)| size).collect();
        ndarray::ArrayD::from_shape_vec(shape, self.elements)
            .expect("the elements span the dimensions")
    }

    /// The elements.
    pub fn into_vec(self) -> Vec<T> {
        self.elements
    }
}

impl Array {
    /// The dimensions of one draw: those after any leading `chains` and `draws`.
    fn dims_of_a_draw(&self) -> &[(String, usize)] {
        match &self.dims[..] {
            [(first, _), (second, _), rest @ ..] if first == "chains" && second == "draws" => rest,
            [(first, _), rest @ ..] if first == "draws" => rest,
            all => all,
        }
    }

    /// How many elements one draw has.
    pub(crate) fn width(&self) -> usize {
        self.dims_of_a_draw().iter().map(|&(_, size)| size).product()
    }

    /// The values of one element of a draw, in all draws.
    fn draws_of(&self, element: usize) -> impl ExactSizeIterator<Item = f64> {
        self.iter().skip(element).step_by(self.width()).copied()
    }

    /// The mean over the leading dimensions `chains` and `draws`.
    pub fn mean(&self) -> Array {
        let means = (0..self.width()).map(|element| {
            let draws = self.draws_of(element);
            let count = draws.len() as f64;
            draws.sum::<f64>() / count
        });
        Self::over(self.dims_of_a_draw().to_vec(), means.collect()).labelled(&self.labels)
    }

    /// Quantiles over the leading dimensions `chains` and `draws`, along a first dimension
    /// `quantiles`, which they label. They are interpolated linearly, as NumPy's are, and are NaN
    /// where a draw is.
    pub fn quantiles(&self, probabilities: &[f64]) -> Result<Array> {
        if let Some(wrong) = probabilities.iter().find(|&share| !(0.0..=1.0).contains(share)) {
            let message = format!("the quantile {wrong} is asked for; ask for one from 0 to 1");
            return new_error(ErrorKind::InvalidSetting, message).fail();
        }
        let width = self.width();
        let mut rows = filled(f64::NAN, width.saturating_mul(probabilities.len()))?;
        let mut draws = room(self.len() / width.max(1))?;
        for element in 0..width {
            draws.clear();
            draws.extend(self.draws_of(element));
            draws.sort_unstable_by(f64::total_cmp);
            if draws.is_empty() || draws.iter().any(|x| x.is_nan()) {
                continue;
            }
            for (row, &share) in rows.chunks_mut(width).zip(probabilities) {
                row[element] = quantile(&draws, share);
            }
        }
        let quantiles = Self::over(self.dims_of_a_draw().to_vec(), rows);
        let mut labels: Labels = self.labels.clone();
        labels.insert("quantiles".into(), probabilities.iter().map(f64::to_string).collect());
        Ok(quantiles.stacked("quantiles", probabilities.len()).labelled(&labels))
    }
}

/// An array without labels equals one with the same dimensions and elements that has some.
impl<T: PartialEq> PartialEq for Array<T> {
    fn eq(&self, other: &Self) -> bool {
        self.dims == other.dims && self.elements == other.elements && self.has_labels_of(other)
    }
}

impl<T> Deref for Array<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        &self.elements
    }
}
