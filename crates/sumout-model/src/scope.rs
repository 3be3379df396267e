//! Plates, masks and scales: what surrounds a site.

use std::ops::Deref;

use sumout_ir::Dims;

use crate::dim::{declare, declare_batch};
use crate::handles::Handle;
use crate::prefix::qualified;
use crate::recorded::Range;
use crate::tracer::{Attempt, Context, Entry, Scale, Tracer, attempt, make};
use crate::{Dim, ErrorKind, Plate, Scope, Size, Trace, Value, new_error};

impl Scope {
    /// A new scope, like this one but for `change`.
    #[track_caller]
    pub(crate) fn changed(
        self,
        change: impl FnOnce(&mut Tracer, &mut Context) -> Attempt<()>,
    ) -> Scope {
        let scope = attempt(|tracer| {
            let mut context = tracer.context(self)?;
            change(tracer, &mut context)?;
            Ok(tracer.add_scope(context))
        });
        scope.unwrap_or(Scope(Handle::default()))
    }

    /// A plate inside this scope. `size` is a number, `..` for whatever the data have, or a
    /// dimension to match. The guide gets the model's plate by using its name.
    #[track_caller]
    pub fn plate(&self, name: &str, size: impl Into<Size>) -> Plate {
        let name: &str = &qualified(name);
        let dim = declare(name, size.into());
        let scope = self.changed(|tracer, context| {
            let dim = tracer.dim(dim)?;
            if context.plates.contains(&dim) {
                let message = "this plate is already open here; give the inner one another name";
                return new_error(ErrorKind::RepeatedName, message).site(name).fail();
            }
            context.plates.push(dim);
            Ok(())
        });
        Plate::new(scope, dim)
    }

    /// Inside both this scope and `other`: `rows.cross(columns)` has a site for each cell.
    #[track_caller]
    pub fn cross(&self, other: impl Into<Scope>) -> Scope {
        self.changed(|tracer, context| {
            let Context { mut plates, mut masks, mut scales } = tracer.context(other.into())?;
            // What both inherit from a common scope counts once.
            plates.retain(|plate| !context.plates.contains(plate));
            masks.retain(|mask| context.masks.iter().all(|own| own.node != mask.node));
            scales.retain(|scale| context.scales.iter().all(|own| own.scope != scale.scope));
            context.plates.extend(plates);
            context.masks.extend(masks);
            context.scales.extend(scales);
            Ok(())
        })
    }

    /// Sites count only where `keep` holds. What lies beneath the mask, even NaN, reaches neither
    /// the loss nor a gradient.
    #[track_caller]
    pub fn mask(&self, keep: impl Into<Value>) -> Scope {
        let keep = keep.into();
        self.changed(|tracer, context| {
            context.masks.push(tracer.condition(keep)?);
            Ok(())
        })
    }

    /// Multiplies the log probability of sites by `weight`: one number, or one for each row.
    ///
    /// A row of weight 2 counts as that row seen twice, each copy with its own discrete sites. So
    /// those are summed out first, and the result is then doubled.
    #[track_caller]
    pub fn scale(&self, weight: impl Into<Value>) -> Scope {
        let weight = weight.into();
        self.changed(|tracer, context| {
            let weight = tracer.number(weight)?;
            context.scales.push(Scale { scope: tracer.contexts.len(), weight });
            Ok(())
        })
    }
}

impl Plate {
    pub(crate) fn new(scope: Scope, dim: Dim) -> Self {
        Self { scope, dim, lengths: None, backwards: false }
    }

    /// Its dimension.
    pub fn dim(self) -> Dim {
        self.dim
    }

    /// Its size; see [`Dim::size`].
    #[track_caller]
    pub fn size(self) -> Value {
        self.dim.size()
    }

    /// One position; see [`Dim::index`].
    #[track_caller]
    pub fn index(self, position: usize) -> Value {
        self.dim.index(position)
    }

    /// The indices 0, 1, .. along it.
    #[track_caller]
    pub fn positions(self) -> Value {
        self.dim.positions()
    }

    /// A second dimension of the same size; see [`Dim::alias`].
    #[track_caller]
    pub fn alias(self, name: &str) -> Dim {
        self.dim.alias(name)
    }

    /// A minibatch of this plate: a plate called `name`, whose sites are scaled by the ratio of the
    /// two sizes.
    ///
    /// `x.at(batch)` picks the batch's rows from a value over the whole plate. Their indices come
    /// from the input called `name`. If the data lack it, the fit draws them, shuffling anew for
    /// each pass, unless another input lies along the batch and so has rows of its own. Samplers
    /// take all the rows, and a stream has batches of its own.
    #[track_caller]
    pub fn subsample(self, name: &str, size: impl Into<Size>) -> Plate {
        let name: &str = &qualified(name);
        if attempt(|tracer| Ok(tracer.uses_all_rows)) == Some(true)
            || self.dim.all_streamed().is_some()
        {
            // The data may still give the batch a size, so its name must be known.
            if let Some(size) = attempt(|tracer| Ok(tracer.outline.size(name))).flatten() {
                declare(name, size.into());
            }
            return self;
        }
        let dim = declare_batch(name, size.into(), self.dim);
        let scope = self.changed(|tracer, context| {
            let full = tracer.dim(self.dim)?;
            let batch = tracer.dim(dim)?;
            if tracer.record.streamed == Some(batch) {
                let message: String = format!(
                    "a stream has the rows of a whole plate, and makes its own minibatches; name \
                     `{}` there",
                    tracer.record.graph.dim_name(full)
                );
                return new_error(ErrorKind::InvalidInput, message).site(name).fail();
            }
            let known = tracer.record.subsamples.get(&batch).map(|subsample| subsample.full);
            if known.is_some_and(|other| other != full)
                || context.plates.contains(&batch)
                || tracer.record.subsamples.contains_key(&full)
            {
                let message = "a minibatch needs a name of its own, and a whole plate to come from";
                return new_error(ErrorKind::RepeatedName, message).site(name).fail();
            }
            tracer.add_subsample(name, batch, full)?;
            for plate in &mut context.plates {
                if *plate == full {
                    *plate = batch;
                }
            }
            Ok(())
        });
        Plate::new(scope, dim)
    }
}

impl Dim {
    /// This dimension as an outermost plate.
    pub(crate) fn as_plate(self) -> Plate {
        let scope = attempt(|tracer| {
            Ok(tracer.add_scope(Context { plates: vec![tracer.dim(self)?], ..Context::default() }))
        });
        Plate::new(scope.unwrap_or(Scope(Handle::default())), self)
    }
}

impl Deref for Trace {
    type Target = Scope;

    fn deref(&self) -> &Scope {
        &self.0
    }
}

impl Deref for Plate {
    type Target = Scope;

    fn deref(&self) -> &Scope {
        &self.scope
    }
}

impl From<Plate> for Scope {
    fn from(plate: Plate) -> Self {
        plate.scope
    }
}

impl From<Plate> for Dim {
    fn from(plate: Plate) -> Self {
        plate.dim
    }
}

/// The index of each element of the plate; for a minibatch, among all the rows.
impl From<Plate> for Value {
    #[track_caller]
    fn from(plate: Plate) -> Self {
        make(|tracer| {
            let dim = tracer.dim(plate.dim)?;
            let (full, indices) = match tracer.record.subsamples.get(&dim) {
                Some(subsample) => (subsample.full, subsample.indices),
                None => (dim, tracer.record.graph.iota(dim)),
            };
            Ok(Entry { node: indices, dims: Dims::one(dim), range: Some(Range::Dim(full)) })
        })
    }
}
