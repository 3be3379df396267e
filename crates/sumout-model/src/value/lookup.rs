//! Lookups and renaming.

use sumout_ir::{DimId, NodeId, Op, Ty, Unary};

use crate::handles::Handle;
use crate::recorded::Range;
use crate::tracer::{Entry, attempt, make};
use crate::wording::quoted_dims;
use crate::{Dim, ErrorKind, IntoDims, Value, new_error};

impl Value {
    /// Looks this table up along the dimension that `index` ranges over: `locs.at(z)`.
    ///
    /// `index` is a categorical site, an input declared with [`indices`](crate::Trace::indices), or
    /// a subsampled plate. If the table has both a dimension and its alias, the original is the one
    /// looked up, so `transition.at(z)` is a row.
    #[track_caller]
    pub fn at(self, index: impl Into<Value>) -> Value {
        let index = index.into();
        if self.is_streamed_by(index) {
            return self;
        }
        let dim = attempt(|tracer| {
            let table = tracer.entry(self)?;
            let graph = &tracer.record.graph;
            let Some(Range::Dim(range)) = tracer.entry(index)?.range else {
                let message = "this is a number, not an index; declare an input with `indices`, \
                    make a latent `Categorical`, or look up whole numbers with `at_dim`";
                return new_error(ErrorKind::InvalidValue, message).fail();
            };
            let root = graph.root(range);
            let candidates: Vec<DimId> =
                table.dims.iter().copied().filter(|&dim| graph.root(dim) == root).collect();
            if candidates.contains(&root) || candidates.len() == 1 {
                return Ok(tracer.dim_handle(candidates[0]));
            }
            let range = graph.dim_name(root);
            let own = quoted_dims(graph, &table.dims);
            let message = format!(
                "the index ranges over `{range}`, but the table's dimensions are {own}; name one \
                 with `at_dim`"
            );
            new_error(ErrorKind::DimensionMismatch, message).fail()
        });
        self.at_dim(dim.unwrap_or(Dim(Handle::default())), index)
    }

    /// Looks this table up along `dim`, at any whole numbers. A position outside `dim` gives NaN.
    #[track_caller]
    pub fn at_dim(self, dim: impl Into<Dim>, index: impl Into<Value>) -> Value {
        let dim = dim.into();
        let index = index.into();
        if dim.all_streamed().is_some() && self.is_streamed_by(index) {
            return self;
        }
        let is_safe: bool = index.check_position(dim);
        if index.is_computed_from_positions(dim) {
            dim.require_order();
        }
        let position = index.clamped_to(dim);
        let found = self.look_up(dim, position);
        if is_safe { found } else { position.eq(index).select(found, f64::NAN) }
    }

    /// Looks this table up along several dimensions at once, each at its own index, as
    /// [`at_dim`](Value::at_dim) does. A coin is an index into any dimension of size 2.
    ///
    /// ```
    /// use sumout::prelude::*;
    ///
    /// fn lawn(m: &Trace) {
    ///     let by_rain = m.dim("by rain", 2);
    ///     let by_hose = m.dim("by hose", 2);
    ///     let chances = m.constant((by_rain, by_hose), [[0.0, 0.6], [0.8, 1.0]]);
    ///     let rain = m.sample("rain", Bernoulli::new(0.5));
    ///     let hose = m.sample("hose", Bernoulli::new(0.5));
    ///     let chance = chances.at_dims((by_rain, by_hose), [rain, hose]);
    ///     m.observe("wet", Bernoulli::new(chance), true);
    /// }
    ///
    /// let rain = Svi::new(lawn, ()).build(&Data::new())?.posterior().marginals("rain")?;
    /// assert!((rain[1] - 1.8 / 2.4).abs() < 1e-6);
    /// # Ok::<(), sumout::Error>(())
    /// ```
    #[track_caller]
    pub fn at_dims(self, dims: impl IntoDims, indices: impl IntoIterator<Item = Value>) -> Value {
        let mut dims: Vec<Dim> = dims.into_dims();
        let indices: Vec<Value> = indices.into_iter().collect();
        attempt(|tracer| {
            tracer.dims_in(&tracer.entry(self)?, &dims)?;
            if dims.len() == indices.len() {
                return Ok(());
            }
            let message: String = format!(
                "this lookup has {} dimensions and {} indices; give one index for each",
                dims.len(),
                indices.len()
            );
            new_error(ErrorKind::DimensionMismatch, message).fail()
        });
        // An index brings its own dimensions into the table, which no later lookup may take.
        let mut table: Value = self;
        for (at, dim) in dims.iter_mut().enumerate() {
            if indices.iter().take(at).any(|earlier| earlier.varies_along(&[*dim])) {
                let apart: Dim = dim.hidden_alias("looked up");
                table = table.rename(*dim, apart);
                *dim = apart;
            }
        }
        for (dim, index) in dims.into_iter().zip(indices) {
            table = table.at_dim(dim, index);
        }
        table
    }

    /// Refuses a constant that is no position along `dim`. Returns whether this is sure to be one.
    #[track_caller]
    pub(super) fn check_position(self, dim: Dim) -> bool {
        let is_safe = attempt(|tracer| {
            let id = tracer.dim(dim)?;
            let entry = tracer.entry(self)?;
            let graph = &tracer.record.graph;
            let is_safe = tracer.indexes(&entry, id);
            if !is_safe
                && let Some(position) = graph.as_constant(entry.node)
                && let Some(size) = graph.fixed_size(id)
            {
                let message = format!(
                    "`{}` has no position {position}: its {size} positions count from 0",
                    graph.dim_name(id)
                );
                return new_error(ErrorKind::InvalidValue, message).fail();
            }
            Ok(is_safe)
        });
        is_safe != Some(false)
    }

    /// Whether `dim` is a minibatch, and this gives each place in it another that is computed from
    /// the places.
    fn is_computed_from_positions(self, dim: Dim) -> bool {
        let is_computed = attempt(|tracer| {
            let dim = tracer.dim(dim)?;
            let index = tracer.entry(self)?.node;
            let graph = &tracer.record.graph;
            let is_positions = |node: &NodeId| graph[*node].op == Op::Iota(dim);
            Ok(tracer.record.subsamples.contains_key(&dim)
                && graph[index].dims.has(dim)
                && !is_positions(&index)
                && graph.cone(&[index]).iter().any(is_positions))
        });
        is_computed == Some(true)
    }

    /// The nearest position along `dim`.
    #[track_caller]
    pub(crate) fn clamped_to(self, dim: Dim) -> Value {
        let is_safe = attempt(|tracer| Ok(tracer.indexes(&tracer.entry(self)?, tracer.dim(dim)?)));
        if is_safe == Some(false) {
            dim.require_exact_indices();
        }
        make(|tracer| {
            let dim = tracer.dim(dim)?;
            let index = tracer.entry(self)?;
            let is_safe = tracer.indexes(&index, dim);
            let graph = &mut tracer.record.graph;
            let node = match graph.as_constant(index.node) {
                Some(position) if is_safe => graph.typed_constant(position, Ty::Index),
                _ if is_safe && graph[index.node].ty == Ty::Index => index.node,
                _ => {
                    let number = graph.to_float(index.node);
                    graph.to_index(number, dim)
                }
            };
            Ok(Entry { node, dims: index.dims, range: Some(Range::Dim(dim)) })
        })
    }

    /// `position` must come from [`Value::clamped_to`].
    #[track_caller]
    pub(crate) fn look_up(self, dim: Dim, position: Value) -> Value {
        make(|tracer| {
            let table = tracer.entry(self)?;
            let position = tracer.entry(position)?;
            let along = tracer.dims_in(&table, &[dim])?;
            let mut subsamples = tracer.record.subsamples.iter();
            let node: NodeId = match subsamples.find(|(_, own)| own.indices == position.node) {
                Some((&batch, _)) => tracer.pick_rows(table.node, along[0], batch)?,
                None => tracer.record.graph.gather(table.node, along[0], position.node),
            };
            Ok(Entry {
                node,
                dims: table.dims.without(&along).union(&position.dims),
                range: table.range,
            })
        })
    }

    /// The elements from position `start` of `from`, as many as `to` has. Positions that `from`
    /// lacks give 0, so `x.slice(time, -1.0, time)` is x at the step before.
    #[track_caller]
    pub fn slice(self, from: impl Into<Dim>, start: impl Into<Value>, to: impl Into<Dim>) -> Value {
        let from = from.into();
        from.require_order();
        self.shifted(from, start.into(), to.into())
    }

    /// [`Value::slice`], for a result that does not depend on the order of `from`.
    #[track_caller]
    pub(crate) fn shifted(self, from: Dim, start: Value, to: Dim) -> Value {
        from.require_exact_positions();
        to.require_exact_positions();
        make(|tracer| {
            let x = tracer.number(self)?;
            let start = tracer.number(start)?;
            let to = tracer.dim(to)?;
            let rest = x.dims.without(&tracer.dims_in(&x, &[from])?);
            if rest.has(to) || !start.dims.is_empty() {
                let message = "a slice needs one number as its start, and a dimension that the \
                    value does not have yet; use `at_dim` for anything else";
                return new_error(ErrorKind::DimensionMismatch, message).fail();
            }
            let from = tracer.dim(from)?;
            let graph = &mut tracer.record.graph;
            let offset = graph.unary(Unary::Floor, start.node);
            Ok(Entry::new(graph.shift(x.node, from, to, offset), rest.union(&[to])))
        })
    }

    /// Each part's elements along its own dimension, one part after another along `into`, whose
    /// size must be their total.
    #[track_caller]
    pub fn concat(parts: &[(Value, Dim)], into: impl Into<Dim>) -> Value {
        let into = into.into();
        let mut start = Value::from(0.0);
        let mut joined = Value::from(0.0);
        for &(part, dim) in parts {
            joined += part.shifted(dim, -start, into);
            start += dim.size();
        }
        let excess = into.size() - start;
        let what = "size less the sizes of the parts joined along it";
        into.require(what, excess, into.size().eq(start), "0");
        joined.broadcast(into)
    }

    /// The same elements along `to`, a dimension of the same size, in place of `from`. If the value
    /// has both, this is its diagonal.
    #[track_caller]
    pub fn rename(self, from: impl Into<Dim>, to: impl Into<Dim>) -> Value {
        let from = from.into();
        let to = to.into();
        attempt(|tracer| {
            let both = [tracer.dim(from)?, tracer.dim(to)?];
            let graph = &tracer.record.graph;
            if !graph.same_size(both[0], both[1]) {
                let message = format!(
                    "{} may differ in size; make one an `alias` of the other",
                    quoted_dims(graph, &both)
                );
                return new_error(ErrorKind::DimensionMismatch, message).fail();
            }
            Ok(())
        });
        self.look_up(from, to.positions())
    }
}
