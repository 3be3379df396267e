//! What a guide is.

use sumout_model::Trace;

/// An approximate posterior: a function like a model, an automatic guide such as
/// [`AutoNormal`](crate::AutoNormal), `()` for a model with no continuous latents, or a tuple of
/// guides for different sites.
///
/// ```
/// use sumout::prelude::*;
///
/// fn model(m: &Trace) {
///     let mean = m.sample("mean", Normal::new(0.0, 1.0));
///     m.observe("y", Normal::new(mean, 1.0), 3.0);
/// }
///
/// fn guide(g: &Trace) {
///     g.sample("mean", Normal::new(g.param("loc", (), 0.0), 0.5f64.sqrt()));
/// }
///
/// let svi = Svi::new(model, guide).particles(64);
/// let mut fit = svi.optimizer(Adam::new(0.1).decay_to(0.001, 500)).build(&Data::new())?;
/// fit.run(500)?;
/// assert!((fit.value("loc")?[0] - 1.5).abs() < 0.05);
/// # Ok::<(), sumout::Error>(())
/// ```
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
