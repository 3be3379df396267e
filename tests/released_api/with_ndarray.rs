//! What the feature `ndarray` adds.

use ndarray::{ArrayBase, ArrayView, CowArray, Dimension};
use sumout::{Array, Column, Element};

methods! {
    impl[T] Array<T> {
        fn into_ndarray(self) -> ndarray::ArrayD<T>;
    }
}

implements! {
    Column<'a>: From<ndarray::Array<E, D>>, From<CowArray<'a, E, D>>, From<ArrayView<'a, E, D>>
        where ['a, E: Element + 'a, D: Dimension + 'a];
    Column<'a>: From<&'a ArrayBase<S, D>>
        where ['a, E: Element + 'a, S: ndarray::Data<Elem = E> + 'a, D: Dimension + 'a];
}
