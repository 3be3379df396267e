//! Data in, arrays out, and errors.

use std::fmt::{Debug, Display};
use std::io::Read;
use std::ops::Deref;
use std::panic::{Location, RefUnwindSafe, UnwindSafe};
use std::path::Path;

use sumout::{Array, Column, Csv, Data, Element, Error, ErrorKind, Result, Table};

use crate::checks::AutoTraits;

methods! {
    impl['a] Data<'a> {
        fn new() -> Self;
        fn with(self, name: &str, elements: impl Into<Column<'a>>) -> Self;
        fn size(self, dim: &str, size: usize) -> Self;
        fn labels(self, dim: &str, labels: impl IntoIterator<Item = impl AsRef<str>>) -> Self;
    }
    impl['a] Column<'a> {
        fn of_labels(rows: impl IntoIterator<Item = impl AsRef<str>>) -> Self;
        fn to_vec(&self) -> Vec<f64>;
    }
    impl[] Csv {
        fn new() -> Self;
        fn numbers<'a>(self, columns: impl IntoIterator<Item = &'a str>) -> Self;
        fn labels<'a>(self, columns: impl IntoIterator<Item = &'a str>) -> Self;
        fn decimal_comma(self, is_comma: bool) -> Self;
        fn read(&self, path: impl AsRef<Path>) -> Result<Table>;
        fn read_from(&self, source: impl Read) -> Result<Table>;
    }
    impl[] Table {
        fn rows(&self) -> usize;
        fn column(&self, name: &str) -> Result<&[f64]>;
        fn labels(&self, name: &str) -> Result<&[String]>;
        fn matrix<'a>(&self, names: impl IntoIterator<Item = &'a str>) -> Result<Vec<f64>>;
        fn data(&self) -> Data<'_>;
    }
    impl[T] Array<T> {
        fn at(&self, position: &[usize]) -> Option<&T>;
        fn dims(&self) -> &[(String, usize)];
        fn into_vec(self) -> Vec<T>;
    }
    impl[] Array<f64> {
        fn mean(&self) -> Array;
        fn quantiles(&self, probabilities: &[f64]) -> Result<Array>;
    }
    impl[] Error {
        fn kind(&self) -> ErrorKind;
        fn site(&self) -> Option<&str>;
        fn location(&self) -> Option<&'static Location<'static>>;
        fn row(&self) -> &[(String, usize)];
    }
}

implements! {
    Data<'a>: Send, Sync, Unpin, Clone, Debug, Default where ['a];
    Column<'a>: Send, Sync, Unpin, Clone, Debug where ['a];
    Column<'a>: From<f32>, From<f64>, From<bool> where ['a];
    Column<'a>: From<i8>, From<i16>, From<i32>, From<i64>, From<isize> where ['a];
    Column<'a>: From<u8>, From<u16>, From<u32>, From<u64>, From<usize> where ['a];
    Column<'a>: From<&'a [E]>, From<&'a Vec<E>>, From<Vec<E>> where ['a, E: Element + 'a];
    Column<'a>: From<[E; N]>, From<&'a [E; N]> where ['a, E: Element + 'a, const N: usize];
    Csv: AutoTraits, Clone, Debug, Default;
    Table: AutoTraits, Clone, Debug, PartialEq;
    Array<T>: Send where [T: Send];
    Array<T>: Sync where [T: Sync];
    Array<T>: Unpin where [T: Unpin];
    Array<T>: UnwindSafe where [T: UnwindSafe];
    Array<T>: RefUnwindSafe where [T: RefUnwindSafe];
    Array<T>: Clone where [T: Clone];
    Array<T>: Debug where [T: Debug];
    Array<T>: PartialEq where [T: PartialEq];
    Array<T>: Deref<Target = [T]> where [T];
    Error: AutoTraits, Clone, Eq, Display, Debug, std::error::Error;
    ErrorKind: AutoTraits, Copy, Debug, Eq;
}

numbered! {
    ErrorKind:
    DimensionMismatch, RepeatedName, UnknownName, InvalidValue, MissingInput, InvalidInput,
    InvalidObservation, InvalidParameter, UnguidedLatent, UnsupportedGuide, GuideSiteNotInModel,
    DependenceLeavesPlate, IntractablePlates, EnumeratedOutsideSubsample, ScaleMismatch,
    EnumeratedOutsideGuidePlate, TooLarge, NotFinite, InvalidSetting, File, Device
}

implements! {
    f32: Element;
    f64: Element;
    i8: Element;
    i16: Element;
    i32: Element;
    i64: Element;
    isize: Element;
    u8: Element;
    u16: Element;
    u32: Element;
    u64: Element;
    usize: Element;
    bool: Element;
    Option<E>: Element where [E: Element];
    [E; N]: Element where [E: Element, const N: usize];
}

// The defaults of type parameters.
const _: fn(Array) -> Array<f64> = |array| array;
const _: fn(Result<u8>) -> std::result::Result<u8, Error> = |result| result;
const _: fn(Result<u8, i8>) -> std::result::Result<u8, i8> = |result| result;
