//! Finds a module's weights and running statistics, and puts others in their places.

use std::collections::HashMap;

use burn_core::module::{AutodiffModule, Module, ModuleMapper, ModuleVisitor, Param, ParamId};
use burn_core::tensor::backend::{AutodiffBackend, Backend};
use burn_core::tensor::{Tensor, TensorData};

use crate::tensors::data_of;

/// A tensor of a module that the fit holds.
#[derive(Clone, Debug)]
pub struct Weight {
    /// The fields that lead to it, each after a dot.
    pub path: String,
    pub id: ParamId,
    pub shape: Vec<usize>,
    /// What the module had.
    pub start: Vec<f64>,
    /// Whether the module updates it, and no optimiser.
    pub is_statistic: bool,
}

/// The weights of a module, and then its statistics. One that is tied to another is listed once,
/// and one that needs no gradient not at all.
pub struct Weights {
    pub all: Vec<Weight>,
    positions: HashMap<ParamId, usize>,
}

/// Lists every tensor of floats, as a statistic if it needs no gradient.
#[derive(Default)]
struct Listing {
    path: Vec<String>,
    found: Vec<Weight>,
}

impl<B: Backend> ModuleVisitor<B> for Listing {
    fn enter_module(&mut self, name: &str, _: &str) {
        self.path.push(format!(".{name}"));
    }

    fn exit_module(&mut self, _: &str, _: &str) {
        self.path.pop();
    }

    fn visit_float<const RANK: usize>(&mut self, param: &Param<Tensor<B, RANK>>) {
        let tensor: Tensor<B, RANK> = param.val();
        if self.found.iter().all(|known| known.id != param.id) {
            self.found.push(Weight {
                path: self.path.concat(),
                id: param.id,
                shape: tensor.dims().into(),
                is_statistic: !tensor.is_require_grad(),
                start: tensor.into_data().iter().collect(),
            });
        }
    }
}

fn list<B: Backend>(module: &impl Module<B>) -> Vec<Weight> {
    let mut listing = Listing::default();
    module.visit(&mut listing);
    listing.found
}

/// Gives each tensor that has a position the numbers that `numbers` has for that.
struct Replacing<'a> {
    positions: &'a HashMap<ParamId, usize>,
    numbers: &'a dyn Fn(usize) -> &'a [f64],
    needs_gradient: &'a dyn Fn(usize) -> bool,
}

impl<B: Backend> ModuleMapper<B> for Replacing<'_> {
    fn map_float<const RANK: usize>(
        &mut self,
        param: Param<Tensor<B, RANK>>,
    ) -> Param<Tensor<B, RANK>> {
        let Some(&at) = self.positions.get(&param.id) else { return param };
        param.map(|old| {
            let data: TensorData = data_of((self.numbers)(at), old.shape(), old.dtype());
            let new: Tensor<B, RANK> = Tensor::from_data(data, (&old.device(), old.dtype()));
            new.set_require_grad((self.needs_gradient)(at))
        })
    }
}

/// Shows each tensor that has a position to a function.
struct Reading<'a, F> {
    positions: &'a HashMap<ParamId, usize>,
    visit: F,
}

impl<B: Backend, F: FnMut(usize, &dyn Fn() -> TensorData)> ModuleVisitor<B> for Reading<'_, F> {
    fn visit_float<const RANK: usize>(&mut self, param: &Param<Tensor<B, RANK>>) {
        if let Some(&at) = self.positions.get(&param.id) {
            (self.visit)(at, &|| param.val().into_data());
        }
    }
}

/// The same for the gradient of each that has one.
struct Differentiating<'a, B: AutodiffBackend> {
    positions: &'a HashMap<ParamId, usize>,
    gradients: &'a mut B::Gradients,
    visit: &'a mut dyn FnMut(usize, TensorData),
}

impl<B: AutodiffBackend> ModuleVisitor<B> for Differentiating<'_, B> {
    fn visit_float<const RANK: usize>(&mut self, param: &Param<Tensor<B, RANK>>) {
        if let Some(&at) = self.positions.get(&param.id)
            && let Some(gradient) = param.val().grad_remove(self.gradients)
        {
            (self.visit)(at, gradient.into_data());
        }
    }
}

/// A copy of `module` with running statistics of its own. A clone shares them.
pub fn unshared<B: AutodiffBackend, M: AutodiffModule<B>>(module: &M) -> M {
    M::from_inner(module.valid())
}

impl Weights {
    fn new(all: Vec<Weight>) -> Self {
        Self { positions: all.iter().map(|weight| weight.id).zip(0..).collect(), all }
    }

    pub fn of<B: AutodiffBackend, M: AutodiffModule<B>>(module: &M) -> Self {
        let (fixed, trained): (Vec<Weight>, Vec<Weight>) =
            list(module).into_iter().partition(|weight| weight.is_statistic);
        // Burn shows a statistic as it does a fixed weight. But only a statistic changes with a
        // clone.
        let fixed = Self::new(fixed);
        let marks: Vec<Vec<f64>> =
            fixed.all.iter().map(|own| vec![f64::NAN; own.start.len()]).collect();
        let probe: M = unshared(module);
        fixed.put_into(probe.clone(), &|at| &marks[at], &|_| false);
        let mut statistics: Vec<Weight> = Vec::new();
        fixed.read(&probe, |at, numbers| {
            let own: &Weight = &fixed.all[at];
            let is_marked: bool = numbers().iter().any(f64::is_nan);
            let was_marked: bool = own.start.iter().any(|number| number.is_nan());
            if is_marked && !was_marked && statistics.iter().all(|known| known.id != own.id) {
                statistics.push(own.clone());
            }
        });
        Self::new([trained, statistics].concat())
    }

    /// How many are no statistics.
    pub fn trained_count(&self) -> usize {
        self.all.partition_point(|weight| !weight.is_statistic)
    }

    /// `module` with the `numbers` of each weight, by its position.
    pub fn put_into<'a, B: Backend, M: Module<B>>(
        &'a self,
        module: M,
        numbers: &'a dyn Fn(usize) -> &'a [f64],
        needs_gradient: &'a dyn Fn(usize) -> bool,
    ) -> M {
        module.map(&mut Replacing { positions: &self.positions, numbers, needs_gradient })
    }

    /// Gives `visit` the position of each weight of `module`, and the means to read it.
    pub fn read<B: Backend>(
        &self,
        module: &impl Module<B>,
        visit: impl FnMut(usize, &dyn Fn() -> TensorData),
    ) {
        module.visit(&mut Reading { positions: &self.positions, visit });
    }

    /// Gives `visit` each gradient of a weight of `module`. Tied weights have one for each place.
    pub fn take_gradients<B: AutodiffBackend>(
        &self,
        module: &impl Module<B>,
        gradients: &mut B::Gradients,
        visit: &mut dyn FnMut(usize, TensorData),
    ) {
        module.visit(&mut Differentiating::<B> { positions: &self.positions, gradients, visit });
    }
}
