//! What a network of another library needs of the tracer: parameters of given shapes, and a seed.

use super::call::Argument;
use crate::declare::table;
use crate::dim::declare;
use crate::distributions::Noise;
use crate::mode::Statistic;
use crate::parameter::layer_parameter;
use crate::prefix::qualified;
use crate::recorded::Line;
use crate::tracer::{attempt, on_behalf_of};
use crate::{Dim, ErrorKind, Value, new_error};

/// One application of such a network.
#[derive(Debug)]
pub struct Layer {
    name: String,
}

impl Layer {
    /// Runs `body` on behalf of the network `name`, which is applied on `line`.
    pub fn trace<T>(name: &str, line: Line, body: impl FnOnce(&Self) -> T) -> T {
        let layer = Self { name: qualified(name) };
        on_behalf_of(Some(&layer.name), line, || body(&layer))
    }

    /// Its name, with any prefix.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Refuses its name if a network of another `identity` has that.
    pub fn claim(&self, identity: usize) {
        attempt(|tracer| {
            if *tracer.networks.entry(self.name.clone()).or_insert(identity) == identity {
                return Ok(());
            }
            let message: &str = "another module has this name, and the two would share their \
                weights; rename one, or make the module once, outside the model and the guide";
            new_error(ErrorKind::RepeatedName, message).fail()
        });
    }

    /// Makes the trace fail.
    pub fn refuse(&self, message: String) {
        attempt::<()>(|_| new_error(ErrorKind::DimensionMismatch, message).fail());
    }

    /// The name and the dimensions of the tensor at `path`, and a value to start it from.
    fn tensor(&self, path: &str, shape: &[usize], start: &[f64]) -> (String, Vec<Dim>, Value) {
        let name: String = format!("{}{path}", self.name);
        let axis_name = |axis: usize| format!("({name} {axis})");
        let is_known = attempt(|tracer| Ok(tracer.dim_names.contains_key(&axis_name(0))));
        let axis = |(axis, &size): (usize, &usize)| declare(&axis_name(axis), size.into());
        let dims: Vec<Dim> = shape.iter().enumerate().map(axis).collect();
        // Only the first start counts, so a second call holds no second copy.
        let start: Value = match is_known {
            Some(false) => table(&dims, start.to_vec()),
            _ => 0.0.into(),
        };
        (name, dims, start)
    }

    /// Declares the weights at `path`, which is empty or starts with a dot.
    pub fn weight(&self, path: &str, shape: &[usize], start: &[f64]) -> Argument {
        let (name, dims, start) = self.tensor(path, shape, start);
        Argument { value: layer_parameter(&name, &dims, start), dims, is_weight: true }
    }

    /// The same for a running statistic.
    pub fn statistic(&self, path: &str, shape: &[usize], start: &[f64]) -> (Statistic, Vec<Dim>) {
        let (name, dims, start) = self.tensor(path, shape, start);
        (Statistic::new(&name, &dims, start), dims)
    }

    /// The dimensions of `inputs` that pass through.
    pub fn rows(&self, inputs: &[Argument]) -> Vec<Dim> {
        let with_rows_of =
            |all: Value, own: &Argument| all.broadcast(own.value.dims_without(&own.dims));
        inputs.iter().fold(Value::from(0.0), with_rows_of).dims_without(&[])
    }

    /// A fresh random number for each of `rows`.
    pub fn seeds(&self, rows: &[Dim]) -> Value {
        Noise::over(rows).uniform()
    }
}
