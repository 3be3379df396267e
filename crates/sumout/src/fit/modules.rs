//! Hands a Burn module back with the weights that a fit has given it.

use burn_core::module::AutodiffModule;
use burn_core::tensor::backend::AutodiffBackend;
use sumout_model::Result;
use sumout_modules::{BurnModule, with_weights};

use super::state::Fit;
use crate::array::Array;

impl Fit {
    /// The module of `network`, with the weights and the running statistics that the fit has under
    /// `name`. Needs the feature `burn`; [`BurnModule`] has an example.
    pub fn module<B: AutodiffBackend, M: AutodiffModule<B>>(
        &mut self,
        name: &str,
        network: &BurnModule<B, M>,
    ) -> Result<M> {
        with_weights(network, name, |parameter| {
            let array: Array = self.value(parameter)?;
            Ok((array.dims().iter().map(|&(_, size)| size).collect(), array.to_vec()))
        })
    }
}
