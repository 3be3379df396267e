//! Tensors of any rank and kind, on their way into a module's function and out of it.

use burn_core::tensor::backend::Backend;
use burn_core::tensor::ops::FloatTensor;
use burn_core::tensor::{
    Bool, DType, Int, Shape, Tensor, TensorData, TensorMetadata, TensorPrimitive,
};
use sumout_ir::external::{Cause, Dense};

/// A tensor of floats, of any rank. Flattening it would cost a copy on some backends.
#[derive(Clone)]
pub struct Shaped<B: Backend>(pub(crate) FloatTensor<B>);

/// What a module's function takes or returns: a tensor of floats, integers or bools, or a tuple of
/// up to six. It cannot be implemented for other types.
pub trait Tensors<B: Backend>: sealed::Convert<B> {}

impl<B: Backend, T: sealed::Convert<B>> Tensors<B> for T {}

pub(crate) mod sealed {
    use super::{Backend, Shaped};

    pub trait Convert<B: Backend>: Sized + 'static {
        /// Appends the rank of each tensor.
        fn ranks(ranks: &mut Vec<usize>);
        /// Takes as many as it has, which must have those ranks.
        fn from_shaped(given: &mut dyn Iterator<Item = Shaped<B>>) -> Self;
        fn into_shaped(self, taken: &mut Vec<Shaped<B>>);
    }
}

impl<B: Backend, const RANK: usize> sealed::Convert<B> for Tensor<B, RANK> {
    fn ranks(ranks: &mut Vec<usize>) {
        ranks.push(RANK);
    }

    fn from_shaped(given: &mut dyn Iterator<Item = Shaped<B>>) -> Self {
        let Shaped(primitive) = given.next().expect("tracing has counted the inputs");
        Tensor::from_primitive(TensorPrimitive::Float(primitive))
    }

    fn into_shaped(self, taken: &mut Vec<Shaped<B>>) {
        taken.push(Shaped(self.into_primitive().tensor()));
    }
}

macro_rules! other_kinds {
    ($($kind:ident $from_floats:expr;)*) => {$(
        impl<B: Backend, const RANK: usize> sealed::Convert<B> for Tensor<B, RANK, $kind> {
            fn ranks(ranks: &mut Vec<usize>) {
                ranks.push(RANK);
            }

            fn from_shaped(given: &mut dyn Iterator<Item = Shaped<B>>) -> Self {
                $from_floats(Tensor::<B, RANK>::from_shaped(given))
            }

            fn into_shaped(self, taken: &mut Vec<Shaped<B>>) {
                self.float().into_shaped(taken);
            }
        }
    )*};
}

other_kinds! {
    Int Tensor::<B, RANK>::int;
    Bool |floats: Tensor<B, RANK>| floats.not_equal_elem(0.0);
}

macro_rules! tuples {
    ($(($($part:ident $at:tt),*))*) => {$(
        impl<B: Backend, $($part: sealed::Convert<B>),*> sealed::Convert<B> for ($($part,)*) {
            fn ranks(ranks: &mut Vec<usize>) {
                $($part::ranks(ranks);)*
            }

            fn from_shaped(given: &mut dyn Iterator<Item = Shaped<B>>) -> Self {
                ($($part::from_shaped(given),)*)
            }

            fn into_shaped(self, taken: &mut Vec<Shaped<B>>) {
                $(self.$at.into_shaped(taken);)*
            }
        }
    )*};
}

tuples! {
    (T 0, U 1)
    (T 0, U 1, V 2)
    (T 0, U 1, V 2, W 3)
    (T 0, U 1, V 2, W 3, X 4)
    (T 0, U 1, V 2, W 3, X 4, Y 5)
}

/// `numbers` in this type. The usual one is converted here, where that runs in vectors.
pub(crate) fn data_of(numbers: &[f64], shape: Shape, dtype: DType) -> TensorData {
    match dtype {
        DType::F32 => TensorData::new(numbers.iter().map(|&number| number as f32).collect(), shape),
        _ => TensorData::new(numbers.to_vec(), shape).convert_dtype(dtype),
    }
}

/// Gives `take` each of `targets` with the element of `data` that is at its place.
pub(crate) fn unload(data: &TensorData, targets: &mut [f64], take: impl Fn(&mut f64, f64)) {
    match data.as_slice::<f32>() {
        Ok(numbers) => targets.iter_mut().zip(numbers).for_each(|(to, &x)| take(to, x.into())),
        Err(_) => targets.iter_mut().zip(data.iter()).for_each(|(to, x)| take(to, x)),
    }
}

/// Sets `targets` to the elements of `data`.
pub(crate) fn copy_out(data: &TensorData, targets: &mut [f64]) {
    unload(data, targets, |target, number| *target = number);
}

/// Whether none of `found` is further from its place in `given` than `tolerance` times the largest
/// of those.
pub(crate) fn are_close(found: impl Iterator<Item = f64>, given: &[f64], tolerance: f64) -> bool {
    let finite = given.iter().filter(|number| number.is_finite());
    let allowed: f64 = tolerance * finite.fold(0.0, |most: f64, number| most.max(number.abs()));
    !found.zip(given).any(|(a, b)| (a - b).abs() > allowed)
}

impl<B: Backend> Shaped<B> {
    /// The input `dense`, with so many `rows`.
    pub(crate) fn input(dense: &Dense, rows: usize, device: &B::Device, dtype: DType) -> Self {
        let shape: Shape = [&[rows], &dense.shape[..]].concat().into();
        let data: TensorData = match dense.is_shared {
            true => data_of(&dense.numbers.repeat(rows), shape, dtype),
            false => data_of(&dense.numbers, shape, dtype),
        };
        Self(B::float_from_data(data, device))
    }

    pub(crate) fn into_data(self) -> TensorData {
        // Reading a tensor does not look at the rank in its type.
        Tensor::<B, 1>::from_primitive(TensorPrimitive::Float(self.0)).into_data()
    }

    /// Its elements, if it is fit to be output `at` of so many `rows`. Axes of size 1 do not count.
    pub(crate) fn output(self, at: usize, dense: &Dense, rows: usize) -> Result<TensorData, Cause> {
        let expected: Vec<usize> = [&[rows], &dense.shape[..]].concat();
        let shape: Vec<usize> = self.0.shape().to_vec();
        let is_long = |size: &&usize| **size != 1;
        if !shape.iter().filter(is_long).eq(expected.iter().filter(is_long)) {
            return Err(Cause::Mistake(format!(
                "the module gave its output {at} the shape {shape:?}, but the rows and the \
                 dimensions listed for it make {expected:?}; list others, or reshape it"
            )));
        }
        Ok(self.into_data())
    }
}
