//! What automatic guides and expressions need from a trace in progress.

mod start;

use std::f64::consts::PI;

use sumout_ir::{NodeId, Ty};

use crate::angle::log_share_in_window;
use crate::automatic::{AutomaticGuide, AutomaticSite, Family, Start};
pub use crate::bijection::Bijection;
use crate::distributions::Noise;
use crate::draft::Draft;
use crate::parameter::parameter;
use crate::recorded::{Averaged, Check, Line, Named, Record, Site, SiteKind};
use crate::tracer::{Entry, KnownLatent, Tracer, attempt, make, on_behalf_of};
use crate::{
    Constraint, Dim, ErrorKind, NewError, Plate, Scope, Value, WarningKind, new_error, new_warning,
    note_warning,
};

/// Ends the model: sites from now on are the guide's.
pub fn begin_guide() {
    attempt(|tracer| {
        tracer.in_guide = true;
        Ok(())
    });
}

/// Makes each minibatch from now on its whole plate.
pub fn use_all_rows() {
    attempt(|tracer| {
        tracer.uses_all_rows = true;
        Ok(())
    });
}

/// Runs `trace`, which is all of an automatic guide of this `family`.
pub fn automatic(family: Family, trace: impl FnOnce()) {
    attempt(|tracer| {
        let first = tracer.record.parameters.len();
        let guide = AutomaticGuide { family, parameters: first..first, sites: Vec::new() };
        tracer.record.automatic.push(guide);
        Ok(())
    });
    trace();
    attempt(|tracer| {
        let Record { automatic, parameters, .. } = &mut tracer.record;
        automatic.last_mut().expect("it was added above").parameters.end = parameters.len();
        Ok(())
    });
}

/// `value`, which a guide's log density is linear in. An ELBO takes its `mean` in its place.
pub fn averaged(value: Value, mean: f64) -> Value {
    make(|tracer| {
        let entry: Entry = tracer.number(value)?;
        // Sealed, so that no simplification reaches past it.
        let node: NodeId = tracer.record.graph.seal(entry.node);
        tracer.record.averaged.push(Averaged { node, mean });
        Ok(Entry { node, ..entry })
    })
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

/// A second dimension of the size of `dim`, for the columns of a matrix.
pub fn column(dim: Dim) -> Dim {
    dim.hidden_alias("column")
}

/// A latent site of the model.
pub struct Latent {
    /// Its name.
    pub name: String,
    /// Whether the guide has it already.
    pub is_guided: bool,
    /// Whether all its elements count in full at each step: no minibatch, mask or scale covers it.
    pub is_whole: bool,
    /// Whether it takes one of finitely many values, and so can be summed out.
    pub is_finite: bool,
    is_angle: bool,
    position: usize,
    line: Line,
    pub(crate) scope: Scope,
    pub(crate) support: Constraint,
    pub(crate) event: Vec<Dim>,
    plates: Vec<LatentPlate>,
}

#[derive(Clone, Copy)]
struct LatentPlate {
    dim: Dim,
    /// The whole plate, if this is a minibatch.
    full: Option<Dim>,
}

/// The model's latent sites, in order.
pub fn latents() -> Vec<Latent> {
    let latents = attempt(|tracer| {
        Ok(tracer.latents.iter().map(|&known| Latent::new(tracer, known)).collect())
    });
    let mut latents: Vec<Latent> = latents.unwrap_or_default();
    latents.iter_mut().for_each(Latent::cut_circle);
    latents
}

/// The model's latent site of this name.
pub(crate) fn latent_called(name: &str) -> Option<Latent> {
    let mut latent: Latent = attempt(|tracer| {
        let is_named = |known: &&KnownLatent| *tracer.record.model[known.position].name == *name;
        Ok(tracer.latents.iter().find(is_named).map(|&known| Latent::new(tracer, known)))
    })??;
    latent.cut_circle();
    Some(latent)
}

/// What a guide makes of a latent.
pub struct Guided {
    /// A value in the support.
    pub value: Value,
    /// The log density of each of its numbers.
    pub log_density: Value,
    /// The mean and the standard deviation of each unconstrained number, if they are independent
    /// normals.
    pub normal: Option<(Value, Value)>,
}

impl Latent {
    fn new(tracer: &Tracer, KnownLatent { position, scope, support }: KnownLatent) -> Self {
        let site = &tracer.record.model[position];
        let mut plates: Vec<LatentPlate> = Vec::new();
        for &dim in &site.plates {
            let subsample = tracer.record.subsamples.get(&dim);
            let full = subsample.map(|subsample| tracer.dim_handle(subsample.full));
            plates.push(LatentPlate { dim: tracer.dim_handle(dim), full });
        }
        let is_unscaled = tracer.record.graph.as_constant(site.scale) == Some(1.0);
        let has_all_rows = plates.iter().all(|plate| plate.full.is_none());
        Self {
            name: site.name.to_string(),
            is_guided: tracer.guide_names.contains_key(&site.name),
            is_whole: is_unscaled && has_all_rows && site.masks.is_empty(),
            is_finite: matches!(site.kind, SiteKind::Finite(_)),
            is_angle: matches!(support, Constraint::Angle),
            position,
            line: site.line,
            scope,
            support,
            event: tracer.dim_handles(&site.event),
            plates,
        }
    }

    /// Whether it takes any value in a range.
    pub fn is_continuous(&self) -> bool {
        self.support.is_continuous()
    }

    /// Makes an angle a number from -π to π. A guide's parameters for it are then its logit, as
    /// checkpoints hold them.
    fn cut_circle(&mut self) {
        if self.is_angle {
            self.support = Constraint::interval(-PI, PI);
        }
    }

    /// Warns that an automatic guide cannot go round the circle, if this is an angle.
    pub fn warn_if_angle(&self) {
        let message = "an automatic guide cuts the circle at ±π, and is wrong if the posterior \
                       lies near there; turn the data so that it lies near 0, or use NUTS";
        attempt(|tracer| {
            if self.is_angle {
                let warning = new_warning(WarningKind::Ambiguous, &self.name, message);
                note_warning(&mut tracer.record.warnings, warning);
            }
            Ok(())
        });
    }

    /// Which of its elements count in the loss. Only replay knows, since it leaves out the steps of
    /// a series that nothing observed depends on, and keeps masked ones that something reads.
    pub fn counted(&self) -> Value {
        make(|tracer| {
            let Record { graph, model, counted, .. } = &mut tracer.record;
            let site: &Site = &model[self.position];
            let node: NodeId = graph.placeholder(site.plate_set(), Ty::Bool);
            counted.insert(site.name.clone(), node);
            Ok(Entry::new(node, site.plate_set()))
        })
    }

    /// Attributes what `body` does to this site.
    pub fn on_its_behalf<T>(&self, body: impl FnOnce() -> T) -> T {
        on_behalf_of(Some(&self.name), self.line, body)
    }

    /// Records the guide's site.
    pub fn guide(&self, guide: impl FnOnce() -> Guided) {
        self.on_its_behalf(|| {
            let Guided { value, log_density, normal } = guide();
            let log_density = log_density.broadcast(&self.event[..]).sum(&self.event[..]);
            let normal = normal.and_then(|(loc, scale)| self.as_normal(loc, scale));
            let draft = Draft::unchecked(
                SiteKind::Drawn { in_model_support: true },
                value,
                self.event.clone(),
                log_density,
            );
            self.scope.add_site(&self.name, Draft { normal, support: self.support, ..draft });
        });
    }

    /// What `Hints::normal` would say of it, if its unconstrained numbers are normal.
    pub(crate) fn as_normal(&self, loc: Value, scale: Value) -> Option<(Value, Value, bool)> {
        match self.support {
            Constraint::Real => Some((loc, scale, false)),
            Constraint::Positive => Some((loc, scale, true)),
            _ => None,
        }
    }

    /// Runs `declare` within an [`automatic`] guide, and notes that the first parameter which it
    /// adds is this site's location. `is_started` says whether the user has given that a start.
    pub fn located<T>(&self, is_started: bool, declare: impl FnOnce() -> T) -> T {
        let location = attempt(|tracer| Ok(tracer.record.parameters.len())).unwrap_or_default();
        let declared = declare();
        let free = self.support.free();
        let has_all_rows = self.plates.iter().all(|plate| plate.full.is_none());
        let placeholder = make(|tracer| {
            let node = tracer.record.model[self.position].value;
            Ok(Entry::new(node, tracer.record.graph[node].dims.clone()))
        });
        let unconstrained = has_all_rows.then(|| self.support.unconstrain(placeholder));
        attempt(|tracer| {
            let free = tracer.condition(free)?.node;
            let unconstrained = match unconstrained {
                Some(value) => Some(tracer.number(value)?.node),
                None => None,
            };
            let Record { automatic, parameters, .. } = &mut tracer.record;
            if let Some(guide) = automatic.last_mut().filter(|_| location < parameters.len()) {
                let position = self.position;
                guide.sites.push(AutomaticSite {
                    position,
                    location,
                    free,
                    unconstrained,
                    is_whole: self.is_whole,
                    is_started,
                });
            }
            Ok(())
        });
        declared
    }

    /// Makes its value a parameter of its own name, for the caller to write.
    pub fn given(&self) {
        self.guide(|| Guided {
            value: self.parameter(&self.name, &[], 0.0.into(), Constraint::Real),
            log_density: 0.0.into(),
            normal: None,
        });
    }

    /// Makes its value the image of a parameter of its own name, with the Jacobian in place of a
    /// guide's density. Returns which of the parameter's numbers have any effect.
    pub fn unconstrained(mut self) -> Option<Named> {
        let masks = attempt(|tracer| Ok(tracer.context(self.scope)?.masks)).unwrap_or_default();
        // A scale must not weight the Jacobian.
        self.scope = self.scope.changed(|_, context| {
            context.masks.clear();
            context.scales.clear();
            Ok(())
        });
        if self.is_angle {
            self.support = Constraint::Angle;
        }
        let mut counted = None;
        self.guide(|| {
            self.check_name_is_free();
            let start: Value =
                if self.is_of_layer() { self.start(Start::Random) } else { 0.0.into() };
            let raw = self.parameter(&self.name, &[], start, Constraint::Real);
            let Bijection { value, mut log_jacobian, free } = self.bijection(raw);
            if self.is_angle {
                log_jacobian = log_share_in_window(raw);
            }
            let inverse = self.unconstrain(raw);
            // Draws are NaN where they are masked, and must still serve as a start.
            let inverse =
                if masks.is_empty() { inverse } else { raw.is_nan().select(0.5, inverse) };
            let admissible = inverse.is_finite() | !free;
            let words = self.support.describe();
            attempt(|tracer| {
                let inverse = tracer.number(inverse)?.node;
                let admissible = tracer.condition(admissible)?.node;
                let position = tracer.parameters[&self.name].position;
                let own = &mut tracer.record.parameters[position];
                own.inverse = inverse;
                own.admissible = admissible;
                own.constraint = format!("{words}, and not on a bound");
                Ok(())
            });
            counted = named(&self.name, free);
            // A masked number has no density, and would drift without bound. It gets a standard
            // normal as a stand-in.
            let stand_in = free.select(0.5 * (raw.square() + std::f64::consts::TAU.ln()), 0.0);
            let mut kept = Value::from(true);
            let is_masked: bool = !masks.is_empty();
            for mask in masks {
                kept = kept & make(|_| Ok(mask));
            }
            if is_masked {
                kept = kept | self.counted();
            }
            Guided { value, log_density: kept.select(-log_jacobian, stand_in), normal: None }
        });
        counted
    }

    /// A sampler's coordinates must not be taken for a parameter of the model.
    fn check_name_is_free(&self) {
        if attempt(|tracer| Ok(tracer.parameters.contains_key(&self.name))) == Some(true) {
            let message = "a parameter or a layer's weights have this name too; rename one, and \
                           give a layer a prior with `m.prior`";
            fail(new_error(ErrorKind::RepeatedName, message));
        }
    }

    /// The dimensions of its numbers, with all the rows of a minibatch.
    pub fn full_dims(&self) -> Vec<Dim> {
        let plates = self.plates.iter().map(|plate| plate.full.unwrap_or(plate.dim));
        plates.chain(self.event.iter().copied()).collect()
    }

    /// Noise for each of the site's numbers, in the current minibatch.
    pub fn noise(&self) -> Noise {
        Noise::over(&[self.scope.plates(), self.event.clone()].concat())
    }

    /// Noise for each of the site's numbers, in all rows.
    pub fn full_noise(&self) -> Noise {
        Noise::over(&self.full_dims())
    }

    /// A parameter over the site's numbers and `more`, of which the minibatch's rows come back.
    pub fn parameter(
        &self,
        name: &str,
        more: &[Dim],
        raw_start: Value,
        constraint: Constraint,
    ) -> Value {
        self.warn_if_taken(name);
        let dims = [&self.full_dims(), more].concat();
        let mut rows = parameter(name, &dims, raw_start, constraint);
        for plate in &self.plates {
            if let Some(full) = plate.full {
                rows = rows.at_dim(full, Plate::new(self.scope, plate.dim));
            }
        }
        rows
    }

    /// Warns if a parameter for this site would be one that something else has declared, as
    /// `x.scale` is by a submodel under the prefix `x`. `namesakes.rs` has the site's own name.
    fn warn_if_taken(&self, name: &str) {
        attempt(|tracer| {
            if let Some(known) = tracer.parameters.get(name).filter(|_| name != self.name) {
                let line: u32 = tracer.record.parameters[known.position].line.line();
                let message: String = format!(
                    "the guide's parameter `{name}` is also declared on line {line}, and the two \
                     are one and the same; rename the site or that parameter"
                );
                let warning = new_warning(WarningKind::Ambiguous, &self.name, message);
                note_warning(&mut tracer.record.warnings, warning);
            }
            Ok(())
        });
    }

    /// A point in the support, held by a parameter of the site's own name.
    pub fn point(&self, raw_start: Value) -> Value {
        // Bounds that vary along a minibatch exist for its rows only, and so apply after picking.
        let has_local_bounds: bool = match self.support {
            Constraint::Interval(low, high) => varies_by_batch(low + high),
            Constraint::Custom(custom) => varies_by_batch(custom.constrain(0.0.into())),
            _ => false,
        };
        if has_local_bounds {
            let name = format!("{}.logit", self.name);
            let raw = self.parameter(&name, &[], raw_start, Constraint::Real);
            return self.support.constrain(raw);
        }
        self.parameter(&self.name, &[], raw_start, self.support)
    }

    /// The image of `raw` in the support.
    pub fn bijection(&self, raw: Value) -> Bijection {
        self.support.bijection(raw)
    }

    /// The unconstrained numbers that both [`Latent::point`] and [`Latent::bijection`] map to
    /// `value`; NaN outside the support.
    pub fn unconstrain(&self, value: Value) -> Value {
        let value = value.broadcast(self.full_dims());
        let raw = self.support.admits(value).select(self.support.unconstrain(value), f64::NAN);
        if let Constraint::Simplex(dim) = self.support {
            raw - raw.at_dim(dim, dim.size() - 1.0)
        } else {
            raw
        }
    }

    /// Makes a fit refuse `start` if it lies outside a support that the data settle.
    pub fn check_start(&self, start: Value) {
        let start = start.broadcast(self.full_dims());
        let holds = self.support.admits(start);
        let requirement = self.support.describe_admitted();
        attempt(|tracer| {
            let value = tracer.number(start)?.node;
            let holds = tracer.condition(holds)?.node;
            if tracer.record.graph.fixed_by_data(&[holds])[&holds] {
                tracer.record.model[self.position].checks.push(Check {
                    name: "start",
                    value,
                    holds,
                    requirement: requirement.into(),
                    shows: true,
                });
            }
            Ok(())
        });
    }
}

fn varies_by_batch(x: Value) -> bool {
    let varies = attempt(|tracer| {
        let dims = tracer.entry(x)?.dims;
        Ok(dims.iter().any(|dim| tracer.record.subsamples.contains_key(dim)))
    });
    varies == Some(true)
}
