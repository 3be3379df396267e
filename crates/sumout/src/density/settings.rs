//! Setting up a log density.

use sumout_ir::Precision;
use sumout_model::{Data, Outline, Result, Trace};
use sumout_objective::DensityProgram;
use sumout_runtime::{Resources, agreed, for_resources, ranks_of};

use super::evaluate::LogDensity;
use crate::settings::resource_settings;
use crate::store::Keep;

/// The settings from which [`Density::build`] makes a [`LogDensity`].
///
/// ```
/// use sumout::Density;
/// use sumout::prelude::*;
///
/// let model = |m: &Trace| _ = m.sample("shares", Dirichlet::new(1.0, m.dim("parties", 3)));
/// let density = Density::new(model).precision(Precision::F32).build(&Data::new())?;
/// assert_eq!(density.dimension(), 2); // the third share follows from the others
/// # Ok::<(), sumout::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Density<M> {
    model: M,
    keep: Keep,
    resources: Resources,
}

impl<M: Fn(&Trace)> Density<M> {
    /// The density of `model`, in f64.
    pub fn new(model: M) -> Self {
        Self { model, keep: Keep::default(), resources: Resources::in_precision(Precision::F64) }
    }

    resource_settings!();

    /// What [`LogDensity::draws`] keeps.
    pub fn keep(self, keep: Keep) -> Self {
        Self { keep, ..self }
    }

    /// Traces the model, checks it against `data`, and allocates all that an evaluation will use.
    pub fn build(&self, data: &Data) -> Result<LogDensity> {
        ranks_of(data).agree("building a density", self.build_here(data))
    }

    fn build_here(&self, data: &Data) -> Result<LogDensity> {
        let Self { model, keep, resources } = self;
        let model = for_resources(model, resources);
        let program =
            DensityProgram::new(&model, Outline::of(data), resources.precision, keep.names())?;
        let data: Data = agreed(&program.record, data, None)?;
        LogDensity::new(program, keep.clone(), resources.clone(), &data, 0)
    }
}
