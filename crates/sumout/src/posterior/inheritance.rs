//! Builds the model of a posterior on new data, with an input for each thing that it takes from the
//! fitted one.

use std::sync::Arc;

use sumout_ir::{Binary, DimId, Graph, InputId, NodeId, Op, Rewrite, Role, Sizes, Ty};
use sumout_model::{Result, Warning, WarningKind, new_warning, note_warning};
use sumout_objective::forward::{
    Changes, ForwardModel, Message, calls_across, data_statistics, is_normaliser, latent_statistics,
};

use super::feed::{Constant, Feed, Places};
use super::question::{Basis, Question};
use super::state::{Parent, Posterior};

/// The two models, of which the new one is being built.
pub struct Inheritance {
    /// The fitted posterior's, to which the nodes of the feeds are added.
    pub fitted: Question,
    pub graph: Graph,
    pub model: ForwardModel,
    pub changes: Changes,
    pub feeds: Vec<Feed>,
    pub constants: Vec<Constant>,
    pub warnings: Vec<Warning>,
    /// See [`Question::unscored`].
    pub unscored: Vec<Arc<str>>,
}

impl Inheritance {
    /// `model` must have its nodes in the graph of `fitted`.
    pub fn new(fitted: Question, model: ForwardModel, changes: Changes) -> Self {
        let graph = fitted.graph.clone();
        Self {
            fitted,
            graph,
            model,
            changes,
            feeds: Vec::new(),
            constants: Vec::new(),
            warnings: Vec::new(),
            unscored: Vec::new(),
        }
    }

    /// Makes `input` of the new graph take `node` of the fitted one, and `filler` where that has no
    /// element.
    pub fn feed(&mut self, input: InputId, node: NodeId, filler: f64) {
        self.feeds.push(Feed { input, node, filler, varies: false });
    }

    /// A node of the new graph that holds `node` of the fitted one over `order`.
    pub fn take(&mut self, name: &str, node: NodeId, order: &[DimId], filler: f64) -> NodeId {
        let is_fixed = self.fitted.graph.fixed_by_data(&[node])[&node];
        let role = if is_fixed { Role::Data } else { Role::Parameter };
        let (input, taken) = self.graph.add_input(name, order, Ty::Float, role);
        self.feed(input, node, filler);
        taken
    }

    /// A node of the new graph that holds `element` at each position of `order`.
    pub fn constant(
        &mut self,
        name: &str,
        order: &[DimId],
        ty: Ty,
        element: impl Fn(usize) -> f64 + Send + 'static,
    ) -> NodeId {
        let (input, node) = self.graph.add_input(name, order, ty, Role::Data);
        self.constants.push(Constant { input, element: Box::new(element) });
        node
    }

    /// Has `rewrite` give `statistic` the value of `fitted`, wherever the fit has one.
    fn hold(&mut self, rewrite: &mut Rewrite, statistic: NodeId, fitted: NodeId) {
        let order = self.graph[statistic].dims.to_vec();
        let mut held = self.take("(statistic)", fitted, &order, f64::NAN);
        if order.iter().any(|&dim| self.changes.extended.has(self.graph.root(dim))) {
            let is_known = self.graph.is_number(held);
            held = self.graph.select(is_known, held, statistic);
        }
        rewrite.replace(statistic, held);
        self.model.statistics.push((statistic, held));
    }

    /// Has `rewrite` hold each statistic of the data at its fitted value.
    pub fn hold_data_statistics(&mut self, rewrite: &mut Rewrite) {
        let message: &str = "it sees all of a dimension whose elements have changed, and is run on \
            them afresh. That is right for a solver over time, but a mean or a scale that it takes \
            inside is no longer the fitted one; compute such a number in values, and pass it in";
        for name in calls_across(&self.model, &self.graph, &self.changes) {
            self.warnings.push(new_warning(WarningKind::Ambiguous, &name, message));
        }
        for statistic in data_statistics(&self.model, &self.graph, &self.changes) {
            self.hold(rewrite, statistic, statistic);
        }
    }

    /// The same for each statistic of what was fitted, at each draw.
    pub fn hold_latent_statistics(&mut self, rewrite: &mut Rewrite) -> Result<()> {
        for statistic in latent_statistics(&self.model, &self.graph, &self.changes) {
            let drawn = self.fitted.node_at_a_draw(Basis::Posterior, statistic)?;
            self.hold(rewrite, statistic, drawn);
            if is_normaliser(&self.model, &self.graph, statistic) {
                let message = "it is divided by a sum over elements that have changed. That sum \
                               keeps its fitted value, so shares no longer add up to 1";
                let site = self.graph.origin_of(statistic).site.as_deref().unwrap_or_default();
                self.warnings.push(new_warning(WarningKind::Ambiguous, site, message));
            }
        }
        Ok(())
    }

    /// Has `rewrite` hold the size of each of `dims`, as in a time that is scaled to end at 1, and
    /// of each dimension that a statistic is a mean over. Returns the nodes of those sizes.
    pub fn hold_sizes(
        &mut self,
        rewrite: &mut Rewrite,
        dims: &[DimId],
        fitted: &Sizes,
    ) -> Vec<NodeId> {
        let graph = &mut self.graph;
        let statistics: Vec<NodeId> = self.model.statistics.iter().map(|&(node, _)| node).collect();
        let mut sizes = Vec::new();
        for &dim in self.changes.summed_up(graph, &statistics).union(dims).iter() {
            let size = graph.size(dim);
            rewrite.replace(size, graph.constant(fitted[dim] as f64));
            sizes.push(size);
        }
        if sizes.is_empty() {
            return sizes;
        }
        // The library's own loops still run to the end of their dimension.
        for node in graph.cone(&self.model.roots()) {
            let is_hidden = |&dim: &DimId| graph.dim_name(dim).starts_with('(');
            let tests_own_position = graph[node].op == Op::Binary(Binary::Equal)
                && graph[node].dims.iter().any(is_hidden);
            if tests_own_position && graph.fixed_by_data(&[node])[&node] {
                rewrite.replace(node, node);
            }
        }
        sizes
    }

    /// Adds each of `messages` to the model as a factor. It says nothing about an unseen group.
    pub fn receive(&mut self, messages: Vec<Message>) {
        for message in messages {
            let table = self.take("(fitted rows)", message.table, &message.order, 0.0);
            let counts = self.take("(fitted terms)", message.counts, message.plates(), 0.0);
            let site = message.as_site(&self.model, &mut self.graph, table, counts);
            self.model.sites.push(site);
        }
    }
}

impl<'a> Posterior<'a> {
    /// Makes the model of `heir` its own, and checks its data. The `fitted` posterior stays for as
    /// long as something is taken from it.
    pub(super) fn inherit(
        mut self,
        heir: Inheritance,
        fitted: Option<(Posterior<'a>, Places)>,
    ) -> Result<Self> {
        let Inheritance { fitted: question, graph, model, mut feeds, constants, warnings, .. } =
            heir;
        for warning in warnings {
            note_warning(&mut self.warnings, warning);
        }
        self.constants = constants;
        if let Some((posterior, places)) = fitted {
            for feed in &mut feeds {
                feed.varies = posterior.varies(&question.graph, &[feed.node]);
            }
            self.parent = Some(Box::new(Parent { posterior, question, feeds, places }));
        }
        self.prepare(graph, model)?;
        self.check_data()?;
        Ok(self)
    }
}
