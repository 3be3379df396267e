//! The elements of an array that has no others inside it, as numbers or as the codes of labels.

use std::ops::Range;

use arrow_array::cast::AsArray;
use arrow_array::types::{self, ArrowPrimitiveType};
use arrow_array::{Array, downcast_integer_array};
use arrow_buffer::{ArrowNativeType, NullBuffer, ScalarBuffer};
use arrow_schema::{DataType, TimeUnit};

/// Elements by their positions. NaN is missing.
pub trait Elements: Send + Sync {
    fn at(&self, position: usize) -> f64;

    /// Appends many to `out`, for the price of one call.
    fn append(&self, positions: Range<usize>, out: &mut Vec<f64>);
}

impl<F: Fn(usize) -> f64 + Send + Sync> Elements for F {
    fn at(&self, position: usize) -> f64 {
        self(position)
    }

    fn append(&self, positions: Range<usize>, out: &mut Vec<f64>) {
        out.extend(positions.map(self));
    }
}

/// Those of `.0`, but NaN at the nulls.
struct WithNulls(Number, NullBuffer);

impl Elements for WithNulls {
    fn at(&self, position: usize) -> f64 {
        if self.1.is_valid(position) { self.0.at(position) } else { f64::NAN }
    }

    fn append(&self, positions: Range<usize>, out: &mut Vec<f64>) {
        let first: usize = out.len();
        let nulls = !&self.1.inner().slice(positions.start, positions.len());
        self.0.append(positions, out);
        nulls.set_indices().for_each(|at| out[first + at] = f64::NAN);
    }
}

pub type Number = Box<dyn Elements>;

/// Gives a label its code, or NaN if it may have none.
pub type Coder<'a> = &'a mut dyn FnMut(&str) -> f64;

const MILLISECONDS_IN_A_DAY: f64 = 86_400_000.0;

fn primitive<T: ArrowPrimitiveType>(
    array: &dyn Array,
    number: impl Fn(T::Native) -> f64 + Send + Sync + 'static,
) -> Number {
    let values = array.as_primitive::<T>().values().clone();
    Box::new(move |at: usize| number(values[at]))
}

/// The integers of a time, a date or a decimal, of which so many make one.
fn in_units<T: ArrowNativeType>(array: &dyn Array, in_one: f64, float: fn(T) -> f64) -> Number {
    let data = array.to_data();
    let values = ScalarBuffer::<T>::new(data.buffers()[0].clone(), data.offset(), data.len());
    Box::new(move |at: usize| float(values[at]) / in_one)
}

fn in_a_second(unit: TimeUnit) -> f64 {
    match unit {
        TimeUnit::Second => 1.0,
        TimeUnit::Millisecond => 1e3,
        TimeUnit::Microsecond => 1e6,
        TimeUnit::Nanosecond => 1e9,
    }
}

/// The numbers of `array`, whatever is under its nulls.
fn raw_numbers(array: &dyn Array) -> Number {
    let narrow = |in_one: f64| in_units::<i32>(array, in_one, f64::from);
    let wide = |in_one: f64| in_units::<i64>(array, in_one, |x| x as f64);
    match *array.data_type() {
        DataType::Float64 => primitive::<types::Float64Type>(array, |x| x),
        DataType::Float32 => primitive::<types::Float32Type>(array, f64::from),
        DataType::Float16 => primitive::<types::Float16Type>(array, f64::from),
        DataType::Int8 => primitive::<types::Int8Type>(array, f64::from),
        DataType::Int16 => primitive::<types::Int16Type>(array, f64::from),
        DataType::Int32 => primitive::<types::Int32Type>(array, f64::from),
        DataType::Int64 => primitive::<types::Int64Type>(array, |x| x as f64),
        DataType::UInt8 => primitive::<types::UInt8Type>(array, f64::from),
        DataType::UInt16 => primitive::<types::UInt16Type>(array, f64::from),
        DataType::UInt32 => primitive::<types::UInt32Type>(array, f64::from),
        DataType::UInt64 => primitive::<types::UInt64Type>(array, |x| x as f64),
        DataType::Boolean => {
            let flags = array.as_boolean().values().clone();
            Box::new(move |at| flags.value(at).into())
        }
        DataType::Date32 => narrow(1.0),
        DataType::Date64 => wide(MILLISECONDS_IN_A_DAY),
        DataType::Time32(unit) => narrow(in_a_second(unit)),
        DataType::Time64(unit) | DataType::Timestamp(unit, _) | DataType::Duration(unit) => {
            wide(in_a_second(unit))
        }
        DataType::Decimal32(_, scale) => narrow(10f64.powi(scale.into())),
        DataType::Decimal64(_, scale) => wide(10f64.powi(scale.into())),
        DataType::Decimal128(_, scale) => {
            let in_one: f64 = 10f64.powi(scale.into());
            primitive::<types::Decimal128Type>(array, move |x| x as f64 / in_one)
        }
        _ => Box::new(|_| f64::NAN),
    }
}

/// The numbers of `array`, which are missing at `nulls`.
pub fn numbers(array: &dyn Array, nulls: Option<NullBuffer>) -> Number {
    let raw: Number = raw_numbers(array);
    match nulls.filter(|nulls| nulls.null_count() > 0) {
        Some(nulls) => Box::new(WithNulls(raw, nulls)),
        None => raw,
    }
}

/// Gives the code of the element at a position of `array`. A number is labelled as it prints.
fn coder_of<'a>(array: &'a dyn Array, code: Coder<'a>) -> Box<dyn FnMut(usize) -> f64 + 'a> {
    if let Some(dictionary) = array.as_any_dictionary_opt().filter(|own| !own.values().is_empty()) {
        let keys: Vec<usize> = dictionary.normalized_keys();
        let mut known: Vec<Option<f64>> = vec![None; dictionary.values().len()];
        let mut of_value = coder_of(dictionary.values(), code);
        return Box::new(move |at| *known[keys[at]].get_or_insert_with(|| of_value(keys[at])));
    }
    downcast_integer_array!(
        array => Box::new(move |at| code(&array.value(at).to_string())),
        DataType::Utf8 => Box::new(move |at| code(array.as_string::<i32>().value(at))),
        DataType::LargeUtf8 => Box::new(move |at| code(array.as_string::<i64>().value(at))),
        DataType::Utf8View => Box::new(move |at| code(array.as_string_view().value(at))),
        DataType::Boolean => Box::new(move |at| code(&array.as_boolean().value(at).to_string())),
        _ => {
            let number: Number = raw_numbers(array);
            Box::new(move |at| if number.at(at).is_nan() { f64::NAN } else { code(&number.at(at).to_string()) })
        }
    )
}

/// The codes of the labels of `array`, which are missing at `nulls`.
pub fn codes(array: &dyn Array, nulls: Option<NullBuffer>, code: Coder) -> Number {
    let mut code_at = coder_of(array, code);
    let is_valid = |at: usize| nulls.as_ref().is_none_or(|nulls| nulls.is_valid(at));
    let codes: Vec<f64> =
        (0..array.len()).map(|at| if is_valid(at) { code_at(at) } else { f64::NAN }).collect();
    Box::new(move |at: usize| codes[at])
}
