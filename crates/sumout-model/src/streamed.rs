//! A plate whose rows come from a stream. The model writes it as any other, and it is traced as a
//! minibatch of all the stream's rows.
//!
//! ```text
//! model    rows = m.plate("rows", ..)
//! record   `rows` is a minibatch of `(all rows)`, and the inputs lie along it
//! ```

use sumout_ir::{DimId, Graph, Mode, NodeId, Op};

use crate::compressed::matrix_of;
use crate::declare::present_in;
use crate::recorded::{Input, Record, Site, SiteKind};
use crate::tracer::attempt;
use crate::{Dim, ErrorKind, Result, Value, new_error};

impl Dim {
    /// If its rows are streamed, the dimension of them all.
    pub(crate) fn all_streamed(self) -> Option<Dim> {
        let all = attempt(|tracer| {
            let own: DimId = tracer.dim(self)?;
            let record: &Record = &tracer.record;
            let full = (record.streamed == Some(own)).then(|| record.subsamples[&own].full);
            Ok(full.map(|full| tracer.dim_handle(full)))
        });
        all.flatten()
    }
}

impl Value {
    /// Whether it lies along a streamed plate, and `index` is that plate. It then has the rows that
    /// a lookup would pick.
    pub(crate) fn is_streamed_by(self, index: Value) -> bool {
        let is_streamed = attempt(|tracer| {
            let Some(rows) = tracer.record.streamed else { return Ok(false) };
            let numbers: NodeId = tracer.record.subsamples[&rows].indices;
            Ok(tracer.entry(index)?.node == numbers && tracer.entry(self)?.dims.has(rows))
        });
        is_streamed == Some(true)
    }
}

/// Whether the model's sums over the rows are held at their fitted values.
#[derive(Clone, Copy, PartialEq)]
pub enum Statistics {
    /// They are, as for other data than those of a fit in memory.
    Held,
    /// They would be those of one batch.
    Refused,
}

fn roots_of(site: &Site) -> impl Iterator<Item = NodeId> {
    [site.value, site.log_density, site.scale].into_iter().chain(site.masks.iter().copied())
}

impl Record {
    /// The dimension of the plate `name`.
    pub fn plate_called(&self, name: &str) -> Result<DimId> {
        crate::labels::dim_called(self, name)
    }

    /// The name that data give `input`, or the whole that it is a part of.
    pub fn source_of(&self, input: &Input) -> &str {
        let name: &str = &self.graph.input(input.id).name;
        present_in(name).or(matrix_of(name)).unwrap_or(name)
    }

    /// The inputs that have something for each of `rows`, but for their own numbers.
    pub fn inputs_by_row(&self, rows: DimId) -> impl Iterator<Item = &Input> {
        self.inputs.iter().filter(move |input| {
            let declared = self.graph.input(input.id);
            let is_numbers = self.subsamples.values().any(|own| own.indices == declared.node);
            let has_rows = |dim: &DimId| {
                self.graph.root(*dim) == rows
                    || self.sparse.iter().any(|own| own.entries == *dim && own.rows == rows)
            };
            !is_numbers && declared.order.iter().any(has_rows)
        })
    }

    /// All that the densities of the model and of the guide are computed from, sorted.
    pub fn cone_of_sites(&self) -> Vec<NodeId> {
        let roots: Vec<NodeId> = self.model.iter().chain(&self.guide).flat_map(roots_of).collect();
        self.graph.cone(&roots)
    }

    /// Refuses to take `rows` a batch at a time, unless that gives each row the answer that all
    /// would together. `sites` are the model's, with placeholders for its latents.
    pub fn check_rows_are_apart(
        &self,
        rows: DimId,
        sites: &[Site],
        statistics: Statistics,
    ) -> Result<()> {
        self.check_inputs_by_row(rows)?;
        let mut graph: Graph = self.graph.clone();
        let is_rows = |dim: &DimId| {
            let root: DimId = self.graph.root(*dim);
            root == rows || self.subsamples.get(&root).is_some_and(|own| own.full == rows)
        };
        let users = sites.iter().chain(&self.guide).filter(|site| !site.is_requirement());
        let of_sites: Vec<NodeId> = users.flat_map(roots_of).collect();
        let by_row = self.deterministics.iter().filter(|own| own.order.iter().any(is_rows));
        let of_named: Vec<NodeId> = by_row.map(|own| own.node).collect();
        // Batch normalisation mixes rows only while it trains, as it is meant to.
        let of_sites: Vec<NodeId> = graph.in_mode(&of_sites, Mode::Evaluating);
        let of_named: Vec<NodeId> = graph.in_mode(&of_named, Mode::Evaluating);
        let read_by_sites: Vec<NodeId> = graph.cone(&of_sites);

        let is_held = |node: &NodeId| {
            statistics == Statistics::Held
                && matches!(graph[*node].op, Op::Reduce(..) | Op::Contract(..) | Op::Size(_))
                && read_by_sites.binary_search(node).is_ok()
        };
        let mut cone = graph.cone(&[of_sites, of_named].concat()).into_iter();
        let Some(node) = cone.find(|node| self.joins(&graph, *node, &is_rows) && !is_held(node))
        else {
            return self.check_shared_sums(rows, sites, &is_rows);
        };
        let name: &str = self.graph.dim_name(rows);
        let message: String = format!(
            "this joins the rows of `{name}`, or uses their order, but a stream has only one batch \
             of them at a time; compute it beforehand, as a column or an input of its own, or put \
             the site in the plate"
        );
        new_error(ErrorKind::DependenceLeavesPlate, message)
            .attributed_to(graph.origin_of(node))
            .site(name)
            .fail()
    }

    /// Whether `node` reads other rows than its own, or their positions.
    fn joins(&self, graph: &Graph, node: NodeId, is_rows: &dyn Fn(&DimId) -> bool) -> bool {
        let args: &[NodeId] = &graph[node].args;
        let is_own_row = |index: &NodeId| {
            self.sparse.iter().any(|own| own.row_of == *index)
                || self.sparse_batches.iter().any(|own| own.places == *index)
                || self.subsamples.values().any(|own| own.indices == *index)
        };
        let looks_up = |along: &[DimId]| {
            along.iter().zip(&args[1..]).any(|(dim, index)| is_rows(dim) && !is_own_row(index))
        };
        match &graph[node].op {
            Op::Iota(dim) | Op::Size(dim) => is_rows(dim),
            Op::Carry(time, _) => is_rows(&time.dim),
            Op::Gather(along) => looks_up(along),
            Op::Scatter { into, over } => looks_up(into) || over.iter().any(is_rows),
            _ => (0..args.len()).any(|slot| graph.mixed_dims(node, slot).iter().any(is_rows)),
        }
    }

    /// Refuses inputs that no file's rows could give.
    pub fn check_inputs_by_row(&self, rows: DimId) -> Result<()> {
        let name: &str = self.graph.dim_name(rows);
        if self.inputs_by_row(rows).next().is_none() {
            let message: &str = "no input lies along it, so a stream has nothing to give; name the \
                                 plate that has the files' rows";
            return self.dim_error(rows, ErrorKind::InvalidInput, message.into()).fail();
        }
        for input in self.inputs_by_row(rows) {
            let order: &[DimId] = &self.graph.input(input.id).order;
            let message: String = if input.constant.is_some() {
                format!("a constant cannot lie along the stream `{name}`; make it a column")
            } else if order[1..].iter().any(|&dim| self.graph.root(dim) == rows) {
                format!("a file has one row after another, so list `{name}` first, and only once")
            } else {
                continue;
            };
            let error = new_error(ErrorKind::DimensionMismatch, message);
            return error.site(self.source_of(input)).at(input.line).fail();
        }
        Ok(())
    }

    /// Refuses a site that is summed out over all the `rows`, which each batch would move.
    fn check_shared_sums(
        &self,
        rows: DimId,
        sites: &[Site],
        is_rows: &dyn Fn(&DimId) -> bool,
    ) -> Result<()> {
        let (inside, outside): (Vec<&Site>, Vec<&Site>) =
            sites.iter().partition(|site| site.plates.iter().any(is_rows));
        let read: Vec<NodeId> =
            self.graph.cone(&inside.into_iter().flat_map(roots_of).collect::<Vec<NodeId>>());
        let is_shared = |site: &&Site| {
            matches!(site.kind, SiteKind::Finite(_))
                && read.binary_search(&site.value).is_ok()
                && self.guide.iter().all(|own| own.name != site.name)
        };
        let Some(site) = outside.into_iter().find(is_shared) else { return Ok(()) };
        let message: String = format!(
            "it is summed out over all the rows of `{}`, but a stream has only one batch of them \
             at a time; hold the rows in memory, or enumerate it in the guide",
            self.graph.dim_name(rows)
        );
        site.error(ErrorKind::EnumeratedOutsideSubsample, message).fail()
    }
}
