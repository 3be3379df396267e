//! A module with the functions that apply it.

use std::fmt;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use burn_core::module::AutodiffModule;
use burn_core::tensor::backend::{AutodiffBackend, Backend};
use burn_core::tensor::{DType, Tensor};
use sumout_ir::external::{Cause, Dense};
use sumout_model::{Error, ErrorKind, new_error};

use crate::tensors::sealed::Convert;
use crate::tensors::{Shaped, Tensors, copy_out};
use crate::weights::{Weight, Weights, unshared};

/// A module's function, with the types of its tensors hidden.
pub(crate) struct Forward<B: Backend, M> {
    #[allow(clippy::type_complexity)]
    run: Box<dyn Fn(&M, Vec<Shaped<B>>) -> Vec<Shaped<B>> + Send + Sync>,
    pub input_ranks: Vec<usize>,
    pub output_ranks: Vec<usize>,
}

fn ranks<B: Backend, T: Convert<B>>() -> Vec<usize> {
    let mut ranks: Vec<usize> = Vec::new();
    T::ranks(&mut ranks);
    ranks
}

impl<B: Backend, M> Forward<B, M> {
    fn new<I: Tensors<B>, O: Tensors<B>>(
        function: impl Fn(&M, I) -> O + Send + Sync + 'static,
    ) -> Self {
        let run = move |module: &M, inputs: Vec<Shaped<B>>| {
            let mut outputs: Vec<Shaped<B>> = Vec::new();
            function(module, I::from_shaped(&mut inputs.into_iter())).into_shaped(&mut outputs);
            outputs
        };
        Self { run: Box::new(run), input_ranks: ranks::<B, I>(), output_ranks: ranks::<B, O>() }
    }

    pub fn run(&self, module: &M, inputs: Vec<Shaped<B>>) -> Vec<Shaped<B>> {
        (self.run)(module, inputs)
    }
}

/// What all calls of a module share.
pub(crate) struct Template<B: AutodiffBackend, M: AutodiffModule<B>> {
    /// A module need not be `Sync`.
    module: Mutex<M>,
    pub device: B::Device,
    /// That of its inputs.
    pub dtype: DType,
    pub weights: Weights,
    pub train: Forward<B, M>,
    pub evaluate: Forward<B::InnerBackend, M::InnerModule>,
}

/// No lock here guards anything that a panic could leave half changed.
pub(crate) fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl<B: AutodiffBackend, M: AutodiffModule<B>> Template<B, M> {
    /// A copy of the module that shares nothing with any other.
    pub fn copy(&self) -> M {
        unshared(&*locked(&self.module))
    }

    /// Writes the `outputs` for so many `rows` of `inputs`, with these `weights`. It runs without
    /// autodiff, and so in evaluation mode.
    pub fn evaluate(
        &self,
        weights: &[Dense],
        inputs: &[Dense],
        rows: usize,
        outputs: &mut [Dense],
    ) -> Result<(), Cause> {
        let module: M::InnerModule = locked(&self.module).valid();
        let module = self.weights.put_into(module, &|at| &weights[at].numbers, &|_| false);
        let shaped = |dense: &Dense| Shaped::input(dense, rows, &self.device, self.dtype);
        let own = inputs.iter().take(self.evaluate.input_ranks.len());
        let found = self.evaluate.run(&module, own.map(shaped).collect());
        for (at, (output, dense)) in found.into_iter().zip(outputs).enumerate() {
            copy_out(&output.output(at, dense, rows)?, &mut dense.numbers);
        }
        Ok(())
    }
}

/// A module of Burn, for a model or a guide. Needs the feature `burn`.
///
/// Its weights start the parameters `name.field.field`, which the fit trains, freezes and saves as
/// it does any others; [`Fit::module`] hands them back. It runs on its own backend.
///
/// [`Fit::module`]: struct.Fit.html#method.module
///
/// ```
/// use burn::backend::{Autodiff, NdArray};
/// use burn::nn::{Linear, LinearConfig};
/// use sumout::{BurnModule, prelude::*};
///
/// let linear: Linear<Autodiff<NdArray>> = LinearConfig::new(2, 1).init(&Default::default());
/// let network = BurnModule::new(linear, Linear::forward::<2>, Linear::forward::<2>);
/// let model = |m: &Trace| {
///     let rows = m.plate("rows", ..);
///     let features = m.dim("features", 2);
///     let mean = network.call("net").input(m.input("x", (rows, features)), features).output(());
///     rows.observe("y", Normal::new(mean, 1.0), m.input("y", rows));
/// };
///
/// let x = [[0.0, 0.0], [1.0, 0.0], [0.0, 1.0]];
/// let data = Data::new().with("x", x).with("y", [1.0, 3.0, 0.0]);
/// let mut fit = Svi::new(model, ()).optimizer(Sgd::new(0.2)).build(&data)?;
/// fit.run(300)?;
/// let trained: Linear<_> = fit.module("net", &network)?;
/// let slopes: Vec<f32> = trained.weight.val().into_data().into_vec().unwrap();
/// approx::assert_relative_eq!(slopes[..], [2.0, -1.0], max_relative = 1e-3);
/// # Ok::<(), sumout::Error>(())
/// ```
#[must_use]
pub struct BurnModule<B: AutodiffBackend, M: AutodiffModule<B>> {
    pub(crate) template: Arc<Template<B, M>>,
    pub(crate) scratch_bytes: usize,
}

impl<B: AutodiffBackend, M: AutodiffModule<B>> Clone for BurnModule<B, M> {
    fn clone(&self) -> Self {
        Self { template: self.template.clone(), ..*self }
    }
}

impl<B: AutodiffBackend, M: AutodiffModule<B>> fmt::Debug for BurnModule<B, M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("BurnModule")
            .field("module", &std::any::type_name::<M>())
            .finish_non_exhaustive()
    }
}

impl<B: AutodiffBackend, M: AutodiffModule<B>> BurnModule<B, M> {
    /// Steps apply `module` with `train`, and queries with `evaluate`. In Burn the two modes are
    /// two types, so a function that is generic in its backend is given twice.
    ///
    /// The first axis of each tensor is the rows. No row's result may depend on another row, but
    /// through a layer with running statistics, such as `BatchNorm`.
    pub fn new<TrainIn, TrainOut, EvaluateIn, EvaluateOut>(
        module: M,
        train: impl Fn(&M, TrainIn) -> TrainOut + Send + Sync + 'static,
        evaluate: impl Fn(&M::InnerModule, EvaluateIn) -> EvaluateOut + Send + Sync + 'static,
    ) -> Self
    where
        TrainIn: Tensors<B>,
        TrainOut: Tensors<B>,
        EvaluateIn: Tensors<B::InnerBackend>,
        EvaluateOut: Tensors<B::InnerBackend>,
    {
        let device: B::Device = module.devices().into_iter().next().unwrap_or_default();
        let template = Template {
            dtype: Tensor::<B, 1>::zeros([1], &device).dtype(),
            device,
            weights: Weights::of(&module),
            module: Mutex::new(unshared(&module)),
            train: Forward::new(train),
            evaluate: Forward::new(evaluate),
        };
        Self { template: Arc::new(template), scratch_bytes: 0 }
    }

    /// Declares the `bytes` that Burn takes for each row, its saved activations included. The
    /// memory report and the budget cannot see those otherwise.
    pub fn scratch_bytes_per_row(self, bytes: usize) -> Self {
        Self { scratch_bytes: bytes, ..self }
    }
}

/// The module of `network` with the numbers that `read` has for each parameter under `name`.
pub fn with_weights<B: AutodiffBackend, M: AutodiffModule<B>>(
    network: &BurnModule<B, M>,
    name: &str,
    mut read: impl FnMut(&str) -> Result<(Vec<usize>, Vec<f64>), Error>,
) -> Result<M, Error> {
    let weights: &Weights = &network.template.weights;
    let mut all: Vec<Vec<f64>> = Vec::new();
    for Weight { path, shape, .. } in &weights.all {
        let name: String = format!("{name}{path}");
        let (found, numbers) = read(&name)?;
        if found != *shape {
            let message: String = format!(
                "the fit has it in the shape {found:?}, but this module has {shape:?}; give the \
                 module that the fit was built with"
            );
            return new_error(ErrorKind::DimensionMismatch, message).site(&name).fail();
        }
        all.push(numbers);
    }
    Ok(weights
        .put_into(network.template.copy(), &|at| &all[at], &|at| at < weights.trained_count()))
}
