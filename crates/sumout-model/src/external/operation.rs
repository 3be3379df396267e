//! The trait of a user's own operation.

use std::panic::Location;
use std::sync::Arc;

use sumout_ir::external::{Block, Cause, Dense, Function};

use super::call::{Argument, Call, Grouping};
use crate::prefix::qualified;
use crate::tracer::on_behalf_of;
use crate::{Dim, Value};

/// Why an [`External`] operation has no answer. `?` makes one of any error, and `.into()` of text.
pub type ExternalError = Box<dyn std::error::Error + Send + Sync>;

/// An operation of your own on plain numbers, with so many inputs and outputs.
///
/// Each slice lists its dimensions in row-major order. The operation is called once for each
/// element of its inputs' other dimensions, which its outputs get too, and for each particle and
/// summed-out value. Calls run on several threads, and may be repeated or left out, so the outputs
/// must depend on the inputs alone. An element whose inputs have a NaN gets NaN, without a call.
///
/// ```
/// use sumout::{Expression, External, ExternalError, prelude::*};
///
/// /// The length of a vector along a dimension.
/// struct Length(Dim);
///
/// impl External<1> for Length {
///     fn input_dims(&self) -> [Vec<Dim>; 1] {
///         [vec![self.0]]
///     }
///
///     fn output_dims(&self) -> [Vec<Dim>; 1] {
///         [vec![]]
///     }
///
///     fn forward(&self, [x]: [&[f64]; 1], [norm]: [&mut [f64]; 1]) -> Result<(), ExternalError> {
///         norm[0] = x.iter().copied().fold(0.0, f64::hypot);
///         Ok(())
///     }
///
///     fn backward(
///         &self,
///         [x]: [&[f64]; 1],
///         [length]: [&[f64]; 1],
///         [cotangent]: [&[f64]; 1],
///         [gradient]: [&mut [f64]; 1],
///     ) -> Result<(), ExternalError> {
///         for (slope, x) in gradient.iter_mut().zip(x) {
///             *slope = cotangent[0] * x / length[0];
///         }
///         Ok(())
///     }
/// }
///
/// let lengths = Expression::new(|m| {
///     let axes = m.dim("axes", 2);
///     let [length] = Length(axes).apply("length", [m.input("x", (m.dim("rows", ..), axes))]);
///     length
/// });
/// let data = Data::new().with("x", [[3.0, 4.0], [5.0, 12.0]]);
/// assert_eq!(**lengths.evaluate(&data)?.value(), [5.0, 13.0]);
/// lengths.check_gradients(&data, ["x"])?;
/// # Ok::<(), sumout::Error>(())
/// ```
pub trait External<const INPUTS: usize, const OUTPUTS: usize = 1>: Send + Sync + 'static {
    /// The dimensions of each input.
    fn input_dims(&self) -> [Vec<Dim>; INPUTS];

    /// The dimensions of each output.
    fn output_dims(&self) -> [Vec<Dim>; OUTPUTS];

    /// Writes the outputs, which start as NaN.
    fn forward(
        &self,
        inputs: [&[f64]; INPUTS],
        outputs: [&mut [f64]; OUTPUTS],
    ) -> Result<(), ExternalError>;

    /// The vector-Jacobian product: given the gradient of a loss in each output, its `cotangents`,
    /// writes the gradient of that loss in each input.
    ///
    /// The gradients do not start at 0. One that is left alone is unknown, which is an error only
    /// if a fit needs it. By default, all are.
    fn backward(
        &self,
        inputs: [&[f64]; INPUTS],
        outputs: [&[f64]; OUTPUTS],
        cotangents: [&[f64]; OUTPUTS],
        gradients: [&mut [f64]; INPUTS],
    ) -> Result<(), ExternalError> {
        let _ = (inputs, outputs, cotangents, gradients);
        Ok(())
    }

    /// The most bytes that one call allocates, when its slices have these lengths. The memory
    /// report and the budget count them for each thread.
    fn scratch_bytes(&self, inputs: [usize; INPUTS], outputs: [usize; OUTPUTS]) -> usize {
        let _ = (inputs, outputs);
        0
    }

    /// Its outputs for these inputs. Errors and the memory report call it `name`.
    #[track_caller]
    fn apply(self, name: &str, inputs: [Value; INPUTS]) -> [Value; OUTPUTS]
    where
        Self: Sized,
    {
        let name: String = qualified(name);
        let argument = |(value, dims)| Argument { value, dims, is_weight: false };
        let call = Call {
            inputs: inputs.into_iter().zip(self.input_dims()).map(argument).collect(),
            results: self.output_dims().into(),
            summaries: Vec::new(),
            grouping: Grouping::Single,
            function: Arc::new(OnSlices::<Self, INPUTS, OUTPUTS>(self)),
            name,
        };
        let outputs: Vec<Value> =
            on_behalf_of(Some(&call.name), Location::caller(), || call.outputs());
        std::array::from_fn(|at| outputs[at])
    }
}

/// A NaN that no arithmetic makes, but which adding to it keeps.
const UNSET: f64 = f64::from_bits(0x7ff8_0000_756e_7365);

/// An operation as the graph calls it, on blocks of one row.
struct OnSlices<E, const INPUTS: usize, const OUTPUTS: usize>(E);

fn slices<const COUNT: usize>(all: &[Dense]) -> [&[f64]; COUNT] {
    std::array::from_fn(|at| &all[at].numbers[..])
}

fn slices_mut<const COUNT: usize>(all: &mut [Dense]) -> [&mut [f64]; COUNT] {
    let all: &mut [Dense; COUNT] = all.try_into().expect("a block has one for each port");
    all.each_mut().map(|dense| &mut dense.numbers[..])
}

impl<E, const INPUTS: usize, const OUTPUTS: usize> Function for OnSlices<E, INPUTS, OUTPUTS>
where
    E: External<INPUTS, OUTPUTS>,
{
    fn forward(&self, block: &mut Block) -> Result<(), Cause> {
        block.outputs.iter_mut().for_each(|dense| dense.numbers.fill(f64::NAN));
        let outcome = self.0.forward(slices(&block.inputs), slices_mut(&mut block.outputs));
        outcome.map_err(|error| Cause::Refusal(error.to_string()))
    }

    fn backward(&self, block: &mut Block) -> Result<(), Cause> {
        let Block { inputs, outputs, cotangents, gradients, is_wanted, .. } = block;
        let wanted = || (0..INPUTS).filter(|&at| is_wanted[at]);
        wanted().for_each(|at| gradients[at].numbers.fill(UNSET));
        self.0
            .backward(slices(inputs), slices(outputs), slices(cotangents), slices_mut(gradients))
            .map_err(|error| Cause::Refusal(error.to_string()))?;
        let is_unset = |number: &f64| number.abs().to_bits() == UNSET.to_bits();
        match wanted().find(|&at| gradients[at].numbers.iter().any(is_unset)) {
            Some(input) => Err(Cause::Unset(input)),
            None => Ok(()),
        }
    }

    fn scratch_bytes(&self, inputs: &[usize], outputs: &[usize]) -> usize {
        self.0.scratch_bytes(
            std::array::from_fn(|at| inputs[at]),
            std::array::from_fn(|at| outputs[at]),
        )
    }
}
