//! Bayesian networks: under a prior, the weights that a layer asks for are a latent site.
//!
//! ```text
//! before   m.prior("net", Normal::new(0, 1));  Linear::new("net", inputs, outputs).apply(x)
//! after    m.sample("net.weight", Normal::new(0, 1).over((outputs, inputs))), and so for its bias
//! ```

use std::panic::Location;
use std::rc::Rc;

use sumout_ir::{DimId, Dims};

use crate::distributions::Distribution;
use crate::prefix::qualified;
use crate::priors::{LatentWeights, Prior, Sampler};
use crate::recorded::{Line, Site};
use crate::tracer::{Attempt, Entry, Tracer, attempt, on_behalf_of};
use crate::{Dim, ErrorKind, Scope, Trace, Value, new_error};

impl Trace {
    /// Makes the weights of some [layers](crate::nn) latent sites of the same names, whose numbers
    /// are independent draws from `distribution`. Call it before the model applies those layers.
    ///
    /// `layers` names one parameter, as `"net.0.bias"` does, or all whose names go on with a dot,
    /// as `"net"` does. `""` covers every layer of the model. Where priors overlap, the longest
    /// name wins.
    ///
    /// The sites lie outside all plates. Automatic guides and samplers start them where the layer
    /// would start its parameters.
    ///
    /// ```
    /// use sumout::{nn::Linear, prelude::*};
    ///
    /// fn model(m: &Trace) {
    ///     m.prior("line", Normal::new(0.0, 1.0));
    ///     let rows = m.plate("rows", ..);
    ///     let mean = Linear::new("line", (), ()).without_bias().apply(m.input("x", rows));
    ///     rows.observe("y", Normal::new(mean, 1.0), m.input("y", rows));
    /// }
    ///
    /// let data = Data::new().with("x", [1.0, 2.0]).with("y", [2.0, 5.0]);
    /// let mut fit = Svi::new(model, AutoDelta::new()).fit(&data)?;
    /// // The posterior's mean is Σ x y / (1 + Σ x²).
    /// approx::assert_relative_eq!(fit.value("line.weight")?[0], 12.0 / 6.0, max_relative = 1e-3);
    /// # Ok::<(), sumout::Error>(())
    /// ```
    #[track_caller]
    pub fn prior(&self, layers: &str, distribution: impl Distribution + Clone + 'static) {
        let line: Line = Location::caller();
        let mut prefix: String = qualified(layers);
        if !layers.is_empty() {
            prefix.push('.');
        }
        let root: Scope = self.0;
        let is_continuous: bool = distribution.support().is_continuous();
        let sample: Sampler = Rc::new(move |name: &str, dims: &[Dim]| {
            root.sample(name, distribution.clone().over(dims))
        });
        let prior: Prior = Prior { prefix, line, sample };
        let name: String = prior.name().to_owned();
        on_behalf_of(Some(&name), line, || {
            attempt(|tracer| {
                tracer.check_prior(&prior, is_continuous)?;
                tracer.priors.all.push(prior);
                Ok(())
            })
        });
    }
}

/// What a layer gets for its weights.
enum Weights {
    Parameter,
    NewSite(Sampler),
    Site(Value),
}

/// The site that the weights `name` are, if a prior covers them.
pub(crate) fn layer_site(name: &str, dims: &[Dim], start: Value) -> Option<Value> {
    let sample: Sampler = match attempt(|tracer| tracer.weights(name, dims))? {
        Weights::Parameter => return None,
        Weights::Site(value) => return Some(value),
        Weights::NewSite(sample) => sample,
    };
    let value: Value = sample(name, dims);
    attempt(|tracer| {
        let order: Vec<DimId> = tracer.order(dims)?;
        let weights: LatentWeights = LatentWeights { value, start, order, line: tracer.line() };
        tracer.priors.latent.insert(name.into(), weights);
        Ok(())
    });
    Some(value)
}

/// Where its layer would start the site `name`, if that is a layer's weights.
pub(crate) fn layer_start(name: &str) -> Option<Value> {
    attempt(|tracer| Ok(tracer.priors.latent.get(name).map(|weights| weights.start)))?
}

impl Tracer {
    fn check_prior(&self, prior: &Prior, is_continuous: bool) -> Attempt<()> {
        if self.in_guide {
            let message: &str = "a prior belongs to the model; move it there";
            return new_error(ErrorKind::UnsupportedGuide, message).fail();
        }
        if !is_continuous {
            let message: &str = "weights are continuous, and this prior is not; choose another";
            return new_error(ErrorKind::InvalidValue, message).fail();
        }
        if let Some(twin) = self.priors.all.iter().find(|own| own.prefix == prior.prefix) {
            let line: u32 = twin.line.line();
            let message: String =
                format!("line {line} gives these layers a prior already; keep one");
            return new_error(ErrorKind::RepeatedName, message).fail();
        }
        let would_win = |name: &&String| {
            let is_longest = |other: &Prior| other.prefix.len() < prior.prefix.len();
            prior.covers(name) && self.priors.of(name).is_none_or(is_longest)
        };
        if let Some(name) = self.priors.weights.iter().find(would_win) {
            let message: String = format!(
                "the model has used the weights `{name}` already; move the prior above their layer"
            );
            return new_error(ErrorKind::InvalidValue, message).fail();
        }
        Ok(())
    }

    fn weights(&mut self, name: &str, dims: &[Dim]) -> Attempt<Weights> {
        if let Some(known) = self.priors.latent.get(name).cloned() {
            return self.known_site(name, dims, known).map(Weights::Site);
        }
        // A layer that the guide alone has, such as an encoder, is no part of the model.
        if self.in_guide {
            return Ok(Weights::Parameter);
        }
        let sample: Option<Sampler> = self.priors.of(name).map(|prior| prior.sample.clone());
        if sample.is_some() || !self.parameters.contains_key(name) {
            self.priors.weights.push(name.into());
        }
        Ok(sample.map_or(Weights::Parameter, Weights::NewSite))
    }

    /// The value of weights that a layer asks for again.
    fn known_site(&mut self, name: &str, dims: &[Dim], known: LatentWeights) -> Attempt<Value> {
        if self.order(dims)? != known.order {
            let line: u32 = known.line.line();
            let message: String = format!(
                "these weights have other dimensions on line {line}; make the two layers agree, or \
                 rename one"
            );
            return new_error(ErrorKind::RepeatedName, message).site(name).fail();
        }
        let is_latent = |site: &Site| *site.name == *name && site.is_latent();
        // Weights that `condition` observes are data, which a guide may read.
        if !self.in_guide || !self.record.model.iter().any(is_latent) {
            return Ok(known.value);
        }
        let Some(site) = self.record.guide.iter().find(|site| *site.name == *name) else {
            let message: &str = "the guide applies a layer that has a prior before it draws these \
                                 weights; put their guide first, as in \
                                 `(AutoNormal::new().only([..]), guide)`";
            return new_error(ErrorKind::UnsupportedGuide, message).site(name).fail();
        };
        let entry: Entry = Entry::new(site.value, Dims::from(&known.order[..]));
        Ok(self.add_value(entry))
    }
}
