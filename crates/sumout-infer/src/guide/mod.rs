//! Guides.

mod auto;
mod settings;

pub use auto::{AutoDelta, AutoLowRank, AutoMultivariateNormal, AutoNormal};
pub use settings::Start;
use sumout_model::Trace;

/// An approximate posterior: a function like a model, an automatic guide such as [`AutoNormal`], `()` for a
/// model with no continuous latents, or a tuple of guides for different sites.
pub trait Guide {
    /// Samples the sites that it covers, after the model has run.
    fn trace(&self, trace: &Trace);
}

impl<F: Fn(&Trace)> Guide for F {
    fn trace(&self, trace: &Trace) {
        self(trace);
    }
}

macro_rules! tuples {
    ($(($($part:ident $at:tt),*))*) => {$(
        impl<$($part: Guide),*> Guide for ($($part,)*) {
            #[allow(unused_variables)]
            fn trace(&self, trace: &Trace) {
                $(self.$at.trace(trace);)*
            }
        }
    )*};
}

tuples! { () (A 0, B 1) (A 0, B 1, C 2) (A 0, B 1, C 2, D 3) }
