//! Plates, masks and scales: what surrounds a site.

use std::ops::Deref;

use sumout_ir::{DimId, Dims, Role, Ty};

use crate::dim::declare;
use crate::record::{Range, Subsample};
use crate::tracer::{Attempt, Entry, Handle, Tracer, attempt, make};
use crate::{Dim, ErrorKind, Size, Value, new_error};

/// Where sites are declared: inside some plates, under some masks and scales.
///
/// A [`Trace`](crate::Trace) and a [`Plate`] are scopes too, and have all these methods.
#[derive(Clone, Copy, Debug)]
pub struct Scope(pub(crate) Handle);

/// A dimension with a copy of each site for each position, and the scope inside it. The copies are
/// independent, unless a [`scan`](Plate::scan) joins each to the one before.
#[derive(Clone, Copy, Debug)]
pub struct Plate {
    pub(crate) scope: Scope,
    pub(crate) dim: Dim,
    /// How many of its positions each row has, if not all.
    pub(crate) lengths: Option<Value>,
    pub(crate) backwards: bool,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Context {
    pub plates: Vec<DimId>,
    pub masks: Vec<Entry>,
    /// Each with the scope that brought it in.
    pub scales: Vec<(usize, Entry)>,
}

impl Scope {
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
            scales.retain(|(mark, _)| context.scales.iter().all(|own| own.0 != *mark));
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
        self.changed(|tracer, context| tracer.condition(keep).map(|mask| context.masks.push(mask)))
    }

    /// Multiplies the log probability of sites by `weight`: one number, or one for each row.
    /// A weight of 2 is a row seen twice, so it applies after discrete sites are summed out.
    #[track_caller]
    pub fn scale(&self, weight: impl Into<Value>) -> Scope {
        let weight = weight.into();
        self.changed(|tracer, context| {
            tracer.number(weight).map(|scale| context.scales.push((tracer.contexts.len(), scale)))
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
    /// from the input called `name`. If the data lack it, the fit draws them, shuffling anew for each pass,
    /// unless another input lies along the batch and so has rows of its own. Samplers take all the rows.
    #[track_caller]
    pub fn subsample(self, name: &str, size: impl Into<Size>) -> Plate {
        let setting = attempt(|tracer| Ok((tracer.uses_all_rows, tracer.outline.size(name))));
        if let Some((true, given)) = setting {
            // The data may still give the batch a size.
            given.into_iter().for_each(|given| _ = declare(name, given.into()));
            return self;
        }
        let dim = declare(name, size.into());
        let scope = self.changed(|tracer, context| {
            let full = tracer.dim(self.dim)?;
            let batch = tracer.dim(dim)?;
            let known = tracer.record.subsamples.get(&batch).map(|subsample| subsample.full);
            if known.is_some_and(|other| other != full)
                || context.plates.contains(&batch)
                || tracer.record.subsamples.contains_key(&full)
            {
                let message = "a minibatch needs a name of its own, and a whole plate to come from";
                return new_error(ErrorKind::RepeatedName, message).site(name).fail();
            }
            let indices = tracer.declare_input(name, &[batch], Ty::Index, Some(full))?;
            let indices = tracer.entry(indices)?.node;
            if known.is_none() {
                let (_, firsts) =
                    tracer.record.graph.add_input(name, &[batch], Ty::Index, Role::Data);
                tracer.record.subsamples.insert(batch, Subsample { full, indices, firsts });
            }
            context
                .plates
                .iter_mut()
                .filter(|plate| **plate == full)
                .for_each(|plate| *plate = batch);
            Ok(())
        });
        Plate::new(scope, dim)
    }
}

impl Dim {
    /// It as an outermost plate.
    pub(crate) fn as_plate(self) -> Plate {
        let scope = attempt(|tracer| {
            Ok(tracer.add_scope(Context { plates: vec![tracer.dim(self)?], ..Context::default() }))
        });
        Plate::new(scope.unwrap_or(Scope(Handle::default())), self)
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
            let subsample = tracer
                .record
                .subsamples
                .get(&dim)
                .map(|subsample| (subsample.full, subsample.indices));
            let (full, indices) = subsample.unwrap_or_else(|| (dim, tracer.record.graph.iota(dim)));
            Ok(Entry { node: indices, dims: Dims::one(dim), range: Some(Range::Dim(full)) })
        })
    }
}
