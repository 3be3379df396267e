//! What a model's structure says about each of its dimensions. All dimensions here are roots.

use sumout_ir::{DimId, Dims, Extent, Graph, NodeId, Op, Time};
use sumout_model::record::{Input, Range, Record, SiteKind};
use sumout_model::{ErrorKind, Result, new_error, unknown_name};
use sumout_objective::forward::{ForwardModel, ForwardSite, whole_plate};

/// A fitted model, for which new data are to be laid out.
#[derive(Clone, Copy)]
pub struct Structure<'a> {
    pub record: &'a Record,
    pub model: &'a ForwardModel,
    /// That of the model, which has more than the record's.
    pub graph: &'a Graph,
    /// The dimension of the new rows or steps, unless the fit is itself a prediction.
    pub appended: Option<DimId>,
}

impl<'a> Structure<'a> {
    pub fn roots(self, dims: &[DimId]) -> Dims {
        dims.iter().map(|&dim| self.graph.root(dim)).collect()
    }

    /// The dimensions of the record, but for its minibatches of rows that the data hold, and for
    /// the blocks of a long Markov chain, which only a step has.
    pub fn dims(self) -> impl Iterator<Item = DimId> + 'a {
        let all = self.record.graph.dim_ids();
        all.filter(move |&dim| {
            self.graph.root(dim) == dim
                && whole_plate(self.record, dim).is_none()
                && !matches!(self.graph.extent(dim), Extent::Blocks(..))
        })
    }

    /// The inputs that hold data, which the rows of such a minibatch are not.
    pub fn inputs(self) -> impl Iterator<Item = &'a Input> {
        let is_rows = move |input: &Input| {
            let order = &self.graph.input(input.id).order;
            order.iter().any(|&dim| whole_plate(self.record, dim).is_some())
        };
        self.record.inputs.iter().filter(move |input| !is_rows(input))
    }

    /// Those of the inputs that are no constants.
    pub fn data_inputs(self) -> impl Iterator<Item = &'a Input> {
        self.inputs().filter(|input| input.constant.is_none())
    }

    /// The dimension that `input` holds positions along, if it is an index.
    pub fn range_of(self, input: &Input) -> Option<DimId> {
        input.range.map(|range| self.graph.root(range))
    }

    fn sites(self) -> impl Iterator<Item = &'a ForwardSite> {
        self.model.sites.iter().filter(|own| !own.is_requirement())
    }

    /// The dimension that the user calls `name`. A minibatch and its plate go by either name.
    pub fn dim_called(self, name: &str) -> Result<DimId> {
        let graph = &self.record.graph;
        let declared = || graph.dim_ids().filter(|dim| self.record.dim_lines.contains_key(dim));
        let Some(dim) = declared().find(|&dim| graph.dim_name(dim) == name) else {
            let known = declared().map(|dim| graph.dim_name(dim));
            return unknown_name(name, "plate", known.filter(|name| !name.starts_with('('))).fail();
        };
        let is_streamed_from_it = |&batch: &DimId| {
            self.record.subsamples.get(&batch).is_some_and(|own| own.full == dim)
                && whole_plate(self.record, batch).is_none()
        };
        let streamed = declared().find(is_streamed_from_it);
        Ok(graph.root(streamed.or(whole_plate(self.record, dim)).unwrap_or(dim)))
    }

    /// Whether the model can have unseen elements along `dim`: it is the plate of some site or the
    /// dimension of a process, or only holds data that rows look up.
    pub fn takes_unseen(self, dim: DimId) -> bool {
        let is_values = |own: &ForwardSite| {
            let is_range = match own.site.kind {
                SiteKind::Finite(Range::Dim(range)) => self.graph.root(range) == dim,
                _ => false,
            };
            let is_observed = |input: &Input| {
                self.range_of(input) == Some(dim)
                    && self.graph.input(input.id).node == own.site.value
            };
            is_range || self.roots(&own.site.event).has(dim) || self.inputs().any(is_observed)
        };
        let holds_only_data = || {
            self.is_range(dim)
                && self.fitted_along(dim, &Dims::default()).is_none()
                && !self.sites().any(is_values)
                && !self.record.pins_labels(dim)
        };
        let has_population = |own: &ForwardSite| {
            let is_continued =
                own.site.conditional.is_some() && self.roots(&own.site.joint).has(dim);
            self.roots(&own.site.plates).has(dim) || (is_continued && own.site.plates.is_empty())
        };
        self.sites().any(has_population) || holds_only_data()
    }

    /// Whether `dim` holds the rows of some observation that has nothing to do with `named`.
    pub fn holds_other_rows(self, dim: DimId, named: DimId) -> bool {
        let has_both = |order: &[DimId]| {
            let roots = self.roots(order);
            roots.has(dim) && roots.has(named)
        };
        let is_outermost = |own: &ForwardSite| {
            own.site.plates.first().is_some_and(|&first| self.graph.root(first) == dim)
        };
        self.sites().any(|own| own.is_evidence() && is_outermost(own))
            && !self.sites().any(|own| has_both(&own.site.order()))
            && !self.inputs().any(|input| has_both(&self.graph.input(input.id).order))
            && !self.is_range(dim)
    }

    /// Whether some input has groups that are positions along `dim`.
    pub fn is_range(self, dim: DimId) -> bool {
        let mut ranges = self.inputs().filter_map(|input| self.record.groups_of(input));
        ranges.any(|range| self.graph.root(range) == dim)
    }

    /// A latent or a parameter of the model that lies along `dim`, and along none of `renewed`.
    pub fn fitted_along(self, dim: DimId, renewed: &Dims) -> Option<&'a str> {
        let lies_along = |order: &[DimId]| {
            let roots = self.roots(order);
            roots.has(dim) && !roots.meets(renewed)
        };
        let mut latents = self.sites().filter(|own| own.is_latent());
        if let Some(own) = latents.find(|own| lies_along(&own.site.order())) {
            return Some(&own.site.name);
        }
        let read = self.cone();
        let parameters = self.record.parameters.iter().map(|own| self.graph.input(own.id));
        let mut parameters = parameters.filter(|own| read.binary_search(&own.node).is_ok());
        parameters.find(|own| lies_along(&own.order)).map(|own| &*own.name)
    }

    fn cone(self) -> Vec<NodeId> {
        let densities: Vec<NodeId> = self.sites().map(|own| own.site.log_density).collect();
        self.graph.cone(&densities)
    }

    /// Whether an element of `dim` depends on others, as in a scan, a lag or a kernel. New elements
    /// then need the fitted ones beside them.
    pub fn joins_elements(self, dim: DimId) -> bool {
        let graph = self.graph;
        self.sites().any(|own| self.roots(&own.site.joint).has(dim))
            || self.cone().into_iter().any(|node| {
                let mixes = self.roots(&graph.mixed_dims(node, 0)).has(dim);
                let is_scan = graph.direction(node).is_some_and(|time| graph.root(time.dim) == dim);
                is_scan || (mixes && self.roots(&graph[node].dims).has(dim))
            })
    }

    /// Whether new elements of `dim` come after the fitted ones: the model joins them, or uses
    /// their positions as numbers.
    pub fn is_ordered(self, dim: DimId) -> bool {
        let graph = self.graph;
        let is_position = |node: NodeId| {
            let source = graph[node].args.first().map(|&arg| &graph[arg].op);
            graph[node].op == Op::ToFloat && source == Some(&Op::Iota(dim))
        };
        let reads_positions = self.cone().into_iter().any(is_position);
        self.joins_elements(dim) || (reads_positions && self.record.orders_positions(dim))
    }

    /// The input that gives the rows their lengths along `time`, if one does.
    pub fn input_of_lengths(self, time: DimId) -> Option<&'a Input> {
        let lengths = self.model.lengths(self.graph, time);
        self.data_inputs().find(|input| lengths.contains(&self.graph.input(input.id).node))
    }

    /// A site that a scan carries backwards along `dim`, so that later steps are its parents.
    fn carried_backwards(self, dim: DimId) -> Option<&'a ForwardSite> {
        let graph = self.graph;
        let mut carries = self.cone();
        carries.retain(|&node| graph.direction(node) == Some(Time { dim, backwards: true }));
        let carried = graph.cone(&carries);
        let is_carried = |own: &&ForwardSite| {
            let reads_own_scan =
                || graph.cone(&[own.site.log_density]).iter().any(|node| carries.contains(node));
            own.site.plates.contains(&dim)
                && carried.binary_search(&own.site.value).is_ok()
                && reads_own_scan()
        };
        self.sites().filter(|own| own.site.kind != SiteKind::Factor).find(is_carried)
    }

    /// Whether some observed site is one vector along `dim`.
    pub fn observes_vector_along(self, dim: DimId) -> bool {
        self.sites().any(|own| own.is_evidence() && self.roots(&own.site.joint).has(dim))
    }

    /// Whether new numbers of the vector `own` along `dim` can be drawn given its fitted ones.
    fn can_continue(self, own: &ForwardSite, dim: DimId) -> bool {
        let read = self.graph.cone(&[own.site.log_density]);
        let mut summed_out = self.sites().filter(|other| other.is_summed_out());
        let reads_a_sum = summed_out.any(|other| read.binary_search(&other.site.value).is_ok());
        own.site.conditional.is_some()
            && (own.is_latent() || (self.appended == Some(dim) && !reads_a_sum))
    }

    /// Refuses new elements along `dim` if its size is tied to another's, since the data do not say
    /// which elements of that other one go with them.
    pub fn check_size_is_its_own(self, dim: DimId) -> Result<()> {
        let mut ties = self.record.derived_sizes.iter();
        let Some(&(follower, size)) = ties.find(|(own, size)| *own == dim || size.source == dim)
        else {
            return Ok(());
        };
        let message: String = format!(
            "its size follows that of `{}`, so neither can have new elements; use one dimension \
             for both, with `replace_at` or a mask for the position that differs, or pad all the \
             data to one size and give them `lengths`",
            self.graph.dim_name(size.source)
        );
        let error = new_error(ErrorKind::DimensionMismatch, message);
        error.site(self.graph.dim_name(follower)).at(self.record.dim_lines[&follower]).fail()
    }

    /// Refuses to give `dim` more elements than were fitted, if the model cannot have them.
    pub fn check_can_grow(self, dim: DimId) -> Result<()> {
        self.check_size_is_its_own(dim)?;
        let name = self.graph.dim_name(dim);
        if let Some(size) = self.graph.fixed_size(dim) {
            let message = format!(
                "the model fixes its size at {size}, so it cannot have more elements; declare it \
                 with `..`"
            );
            let line = self.record.dim_lines[&dim];
            return new_error(ErrorKind::InvalidInput, message).site(name).at(line).fail();
        }
        if let Some(own) = self.carried_backwards(dim) {
            let message = format!(
                "a reversed scan draws each of its steps given the next, so later steps of \
                 `{name}` cannot be drawn from the fitted ones; write the scan forwards"
            );
            return own.site.error(ErrorKind::InvalidValue, message).fail();
        }
        let is_stuck = |own: &&ForwardSite| {
            self.roots(&own.site.joint).has(dim) && !self.can_continue(own, dim)
        };
        let Some(own) = self.sites().find(is_stuck) else { return Ok(()) };
        let message = format!(
            "it is one vector along `{name}`, whose new numbers cannot be drawn given the fitted \
             ones; compute it from independent sites in that plate"
        );
        own.site.error(ErrorKind::DimensionMismatch, message).fail()
    }
}
