//! What automatic guides and expressions need from a trace in progress.

use sumout_ir::Dims;

pub use crate::constraint::Bijection;
use crate::declare::parameter;
use crate::distributions::Noise;
use crate::record::{Line, Named, SiteKind};
use crate::site::Draft;
use crate::tracer::{attempt, on_behalf_of};
use crate::{Constraint, Dim, NewError, Plate, Scope, Value};

/// Ends the model: sites from now on are the guide's.
pub fn begin_guide() {
    attempt(|tracer| {
        tracer.in_guide = true;
        Ok(())
    });
}

/// Records a mistake.
#[track_caller]
pub fn fail(error: NewError) {
    attempt::<()>(|_| Err(error));
}

/// The record's view of `value`.
#[track_caller]
pub fn named(name: &str, value: Value) -> Option<Named> {
    attempt(|tracer| {
        let entry = tracer.number(value)?;
        Ok(Named {
            name: name.into(),
            line: tracer.line(),
            node: entry.node,
            order: entry.dims.to_vec(),
        })
    })
}

/// A latent site of the model.
pub struct Latent {
    /// Its name.
    pub name: String,
    /// Whether the guide has it already.
    pub is_guided: bool,
    line: Line,
    scope: Scope,
    support: Constraint,
    event: Vec<Dim>,
    /// Each plate, with the whole plate if it is a minibatch.
    plates: Vec<(Dim, Option<Dim>)>,
}

/// The model's latent sites, in order.
pub fn latents() -> Vec<Latent> {
    let latents = attempt(|tracer| {
        let latent = |&(at, scope, support): &(usize, Scope, Constraint)| {
            let site = &tracer.record.model[at];
            let full = |dim| {
                tracer.record.subsamples.get(dim).map(|subsample| tracer.dim_handle(subsample.full))
            };
            Latent {
                name: site.name.to_string(),
                is_guided: tracer.site_names[1].contains_key(&site.name),
                line: site.line,
                scope,
                support,
                event: site.event.iter().map(|&dim| tracer.dim_handle(dim)).collect(),
                plates: site
                    .plates
                    .iter()
                    .map(|dim| (tracer.dim_handle(*dim), full(dim)))
                    .collect(),
            }
        };
        Ok(tracer.latents.iter().map(latent).collect())
    });
    latents.unwrap_or_default()
}

impl Latent {
    /// Whether it takes any value in a range.
    pub fn is_continuous(&self) -> bool {
        self.support.is_continuous()
    }

    /// Runs `guide`, which returns a value in the support and the log density of each of its
    /// numbers, and records that as the guide's site.
    pub fn guide(&self, guide: impl FnOnce() -> (Value, Value)) {
        on_behalf_of(Some(&self.name), self.line, || {
            let (value, log_density) = guide();
            let log_density = log_density.broadcast(&self.event[..]).sum(&self.event[..]);
            let kind = SiteKind::Drawn { in_model_support: true };
            self.scope.add_site(
                &self.name,
                Draft::unchecked(kind, value, self.event.clone(), log_density),
            );
        });
    }

    fn full_dims(&self) -> Vec<Dim> {
        self.plates
            .iter()
            .map(|&(plate, full)| full.unwrap_or(plate))
            .chain(self.event.iter().copied())
            .collect()
    }

    /// Noise for each of the site's numbers, in the current minibatch.
    pub fn noise(&self) -> Noise {
        Noise::over(&[self.scope.plates(), self.event.clone()].concat())
    }

    /// Noise for each of the site's numbers, in all rows.
    pub fn full_noise(&self) -> Noise {
        Noise::over(&self.full_dims())
    }

    /// A parameter for each of the site's numbers, of which the minibatch's come back.
    pub fn parameter(&self, name: &str, raw_start: Value, constraint: Constraint) -> Value {
        let batches = self
            .plates
            .iter()
            .filter_map(|&(dim, full)| Some((Plate::new(self.scope, dim), full?)));
        batches.fold(
            parameter(name, &self.full_dims(), raw_start, constraint),
            |all, (batch, full)| all.at_dim(full, batch),
        )
    }

    /// A point in the support, held by a parameter of the site's own name.
    pub fn point(&self, raw_start: Value) -> Value {
        let Constraint::Interval(low, high) = self.support else {
            return self.parameter(&self.name, raw_start, self.support);
        };
        // Bounds that vary along a minibatch exist for its rows only, and so apply after picking.
        let varies_by_batch = attempt(|tracer| {
            let dims: Dims = tracer.entry(low)?.dims.union(&tracer.entry(high)?.dims);
            Ok(dims.iter().any(|dim| tracer.record.subsamples.contains_key(dim)))
        });
        if varies_by_batch == Some(true) {
            return self.support.constrain(self.parameter(
                &format!("{}.logit", self.name),
                raw_start,
                Constraint::Real,
            ));
        }
        self.parameter(&self.name, raw_start, self.support)
    }

    /// The image of `raw` in the support.
    pub fn bijection(&self, raw: Value) -> Bijection {
        self.support.bijection(raw)
    }
}
