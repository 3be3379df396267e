//! Tensors of any number of named dimensions, kept flat. Burn fixes a tensor's rank at compile
//! time, so each operation folds the dimensions before and after the one that it acts on.

use burn_tensor::backend::Backend;
use burn_tensor::{Bool, DType, Element, Int, Numeric, Tensor, TensorData};
use sumout_ir::{DimId, Precision, Ty};

/// Dimensions with their sizes, outermost first.
pub type Axes = Vec<(DimId, usize)>;

pub fn count(axes: &[(DimId, usize)]) -> usize {
    axes.iter().map(|axis| axis.1).product()
}

/// Elements in row-major order. Burn has no empty tensors, so those have none.
#[derive(Clone, Debug)]
pub enum Elements<B: Backend> {
    Numbers(Tensor<B, 1>),
    Indices(Tensor<B, 1, Int>),
    None,
}

/// Applies one generic expression to either kind of tensor.
macro_rules! either_kind {
    ($elements:expr, |$tensor:ident| $result:expr) => {
        match $elements {
            Elements::Numbers($tensor) => Elements::Numbers($result),
            Elements::Indices($tensor) => Elements::Indices($result),
            Elements::None => Elements::None,
        }
    };
}
pub(crate) use either_kind;

#[derive(Clone, Debug)]
pub struct Flat<B: Backend> {
    pub axes: Axes,
    pub elements: Elements<B>,
}

/// Where new tensors are made.
pub struct Factory<B: Backend> {
    pub device: B::Device,
    pub precision: Precision,
}

impl<B: Backend> Factory<B> {
    pub fn float_type(&self) -> DType {
        if self.precision == Precision::F32 { DType::F32 } else { DType::F64 }
    }

    pub fn filled(&self, axes: Axes, ty: Ty, value: f64) -> Flat<B> {
        let elements = match (count(&axes), ty) {
            (0, _) => Elements::None,
            (len, Ty::Index) => Elements::Indices(Tensor::full([len], value as i64, &self.device)),
            (len, _) => {
                Elements::Numbers(Tensor::full([len], value, (&self.device, self.float_type())))
            }
        };
        Flat { axes, elements }
    }

    pub fn uploaded(&self, axes: Axes, ty: Ty, values: Vec<f64>) -> Flat<B> {
        let data = TensorData::new(values, [count(&axes)]);
        let elements = match (count(&axes), ty) {
            (0, _) => Elements::None,
            (_, Ty::Index) => Elements::Indices(Tensor::from_data(data, &self.device)),
            _ => Elements::Numbers(Tensor::from_data(data, (&self.device, self.float_type()))),
        };
        Flat { axes, elements }
    }

    /// `first`, `first + 1`, .. along one dimension.
    pub fn counting(&self, dim: DimId, first: usize, len: usize) -> Flat<B> {
        Flat {
            axes: vec![(dim, len)],
            elements: Elements::Indices(Tensor::arange(
                first as i64..(first + len) as i64,
                &self.device,
            )),
        }
    }

    pub fn numbers_of(&self, condition: Tensor<B, 1, Bool>) -> Tensor<B, 1> {
        Tensor::zeros(condition.dims(), (&self.device, self.float_type())).mask_fill(condition, 1.0)
    }
}

fn assigned<B: Backend, K: Numeric<B>>(
    whole: Tensor<B, 1, K>,
    shape: [usize; 3],
    start: usize,
    part: Tensor<B, 1, K>,
) -> Tensor<B, 1, K>
where
    K::Elem: Element,
{
    let [outer, _, inner] = shape;
    let len = part.dims()[0] / (outer * inner);
    whole
        .reshape(shape)
        .slice_assign([0..outer, start..start + len, 0..inner], part.reshape([outer, len, inner]))
        .reshape([-1])
}

impl<B: Backend> Flat<B> {
    pub fn numbers(self) -> Tensor<B, 1> {
        let Elements::Numbers(numbers) = self.elements else { unreachable!("the graph is typed") };
        numbers
    }

    pub fn indices(self) -> Tensor<B, 1, Int> {
        let Elements::Indices(indices) = self.elements else { unreachable!("the graph is typed") };
        indices
    }

    pub fn downloaded(&self) -> Vec<f64> {
        match &self.elements {
            Elements::Numbers(numbers) => numbers.to_data().iter().collect(),
            Elements::Indices(indices) => indices.to_data().iter().collect(),
            Elements::None => Vec::new(),
        }
    }

    pub fn position(&self, dim: DimId) -> Option<usize> {
        self.axes.iter().position(|axis| axis.0 == dim)
    }

    fn folded_at(&self, at: usize) -> [usize; 3] {
        [count(&self.axes[..at]), self.axes[at].1, count(&self.axes[at + 1..])]
    }

    /// `len` positions of axis `at`, from `start`.
    pub fn narrowed(mut self, at: usize, start: usize, len: usize) -> Self {
        let shape = self.folded_at(at);
        self.axes[at].1 = len;
        self.elements = either_kind!(self.elements, |all| {
            all.reshape(shape).narrow(1, start, len).reshape([-1])
        });
        self
    }

    /// With `part` in place of some positions of axis `at`, from `start`.
    pub fn with_part(self, at: usize, start: usize, part: Self) -> Self {
        let shape = self.folded_at(at);
        let elements = match (self.elements, part.elements) {
            (Elements::Numbers(whole), Elements::Numbers(part)) => {
                Elements::Numbers(assigned(whole, shape, start, part))
            }
            (Elements::Indices(whole), Elements::Indices(part)) => {
                Elements::Indices(assigned(whole, shape, start, part))
            }
            (whole, _) => whole,
        };
        Self { elements, ..self }
    }

    /// Reordered and repeated to have exactly `axes`. Its other axes must have size 1.
    pub fn broadcast(mut self, axes: &[(DimId, usize)]) -> Self {
        self.axes.retain(|axis| axis.1 != 1);
        for (done, &(dim, size)) in axes.iter().filter(|axis| axis.1 != 1).enumerate() {
            let outer = count(&self.axes[..done]);
            match self.position(dim) {
                Some(at) if at == done => continue,
                Some(at) => {
                    let shape =
                        [outer, count(&self.axes[done..at]), size, count(&self.axes[at + 1..])];
                    self.elements = either_kind!(self.elements, |all| {
                        all.reshape(shape).swap_dims(1, 2).reshape([-1])
                    });
                    self.axes.remove(at);
                }
                None => {
                    let inner = count(&self.axes[done..]);
                    self.elements = either_kind!(self.elements, |all| {
                        all.reshape([outer, 1, inner]).expand([outer, size, inner]).reshape([-1])
                    });
                }
            }
            self.axes.insert(done, (dim, size));
        }
        Self { axes: axes.to_vec(), ..self }
    }
}
