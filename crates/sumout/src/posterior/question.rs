//! A query while it is being built.

use std::sync::Arc;

use rustc_hash::FxHashMap;
use sumout_ir::{Binary, DimId, Graph, InputId, NodeId, Op};
use sumout_model::record::quoted;
use sumout_model::{Error, ErrorKind, Result, new_error};
use sumout_objective::forward::{
    Collapsed, Evidence, ForwardModel, JointDraw, Observations, Output, Source,
};

use super::view::View;

/// A posterior's model with a copy of its graph, to which a query adds its nodes.
#[derive(Clone)]
pub struct Question {
    pub graph: Graph,
    pub model: Arc<ForwardModel>,
    pub evidence: Arc<Evidence>,
    /// If some summed-out sites had to be held at a draw, the model as it was before that.
    pub unsummable: Option<Arc<ForwardModel>>,
    /// If normal sites are summed out, the model as it was before they were drawn.
    pub collapsed: Option<Arc<Collapsed>>,
    /// The observed vectors whose density mixes fitted numbers with new ones.
    pub unscored: Arc<[Arc<str>]>,
    /// The elements that results cover, if not all.
    pub view: Option<Arc<View>>,
    /// For each input that new data leave out in part, where they do.
    pub absent: FxHashMap<NodeId, NodeId>,
    /// Conditions that the answer needs, each with what to say if it fails; see `Guard`.
    pub conditions: Vec<(NodeId, Option<Error>)>,
    /// Whether every random number is held at its median.
    pub is_centred: bool,
}

/// Whether a joint draw starts from the fit.
#[derive(Clone, Copy, PartialEq)]
pub enum Basis {
    Prior,
    Posterior,
}

/// The inputs that `roots` are computed from.
pub fn inputs_of(graph: &Graph, roots: &[NodeId]) -> Vec<InputId> {
    let input = |node: NodeId| match graph[node].op {
        Op::Input(input) => Some(input),
        _ => None,
    };
    graph.cone(roots).into_iter().filter_map(input).collect()
}

impl Question {
    pub fn new(graph: Graph, model: ForwardModel, evidence: Evidence) -> Self {
        Self {
            graph,
            model: Arc::new(model),
            evidence: Arc::new(evidence),
            unsummable: None,
            collapsed: None,
            unscored: Arc::default(),
            view: None,
            absent: FxHashMap::default(),
            conditions: Vec::new(),
            is_centred: false,
        }
    }

    /// The model with its normal sites integrated out, unless an intervention needs their draws.
    pub fn exactly(&self) -> Option<Arc<Collapsed>> {
        self.collapsed.clone().filter(|_| self.model.interventions.is_empty())
    }

    /// The same for discrete sites, whose answers then depend on no draw of a normal one.
    pub fn without_normal_draws(self) -> Self {
        let Some(collapsed) = self.exactly() else { return self };
        Self { model: collapsed.model.clone(), evidence: collapsed.evidence.clone(), ..self }
    }

    /// Has `build` add nodes at one joint draw, and notes what their values depend on.
    pub fn at_a_draw(
        &mut self,
        basis: Basis,
        build: impl FnOnce(&mut JointDraw, &mut Graph) -> Result<Vec<Output>>,
    ) -> Result<Vec<Output>> {
        let source = match basis {
            Basis::Prior => Source::Prior,
            Basis::Posterior => Source::Posterior(&self.evidence),
        };
        let mut draw = JointDraw::new(&self.model, &mut self.graph, source);
        let outputs = build(&mut draw, &mut self.graph)?;
        let nodes: Vec<NodeId> = outputs.iter().map(|output| output.node).collect();
        let possible = draw.is_possible(&mut self.graph, &nodes);
        let lacking = draw.undefined(&mut self.graph, &nodes, &self.absent);
        self.conditions.push((possible, None));
        for (output, lacking) in outputs.iter().zip(lacking) {
            self.require_inputs(output, lacking);
        }
        Ok(outputs)
    }

    /// A `node` of the model, at one joint draw.
    pub fn node_at_a_draw(&mut self, basis: Basis, node: NodeId) -> Result<NodeId> {
        let outputs = self.at_a_draw(basis, |draw, graph| {
            let node = draw.apply(graph, node)?;
            Ok(vec![Output { name: String::new(), node, order: Vec::new() }])
        })?;
        Ok(outputs[0].node)
    }

    /// The draws of some sites or deterministic values, as results show them.
    pub fn outputs(
        &mut self,
        basis: Basis,
        names: &[(String, Observations)],
    ) -> Result<Vec<Output>> {
        let outputs = self.at_a_draw(basis, |draw, graph| {
            names
                .iter()
                .map(|(name, observations)| draw.output(graph, name, *observations))
                .collect()
        })?;
        Ok(outputs.into_iter().map(|output| self.shown(output)).collect())
    }

    /// Like [`Question::outputs`], for one name.
    pub fn output(
        &mut self,
        basis: Basis,
        name: &str,
        observations: Observations,
    ) -> Result<Output> {
        Ok(self.outputs(basis, &[(name.into(), observations)])?.remove(0))
    }

    /// The part of `output` that results show.
    pub fn shown(&mut self, output: Output) -> Output {
        let Some(view) = &self.view else { return output };
        let noise = self.model.private_noise(&mut self.graph, &output.name);
        view.of(&mut self.graph, output, &noise)
    }

    /// Like [`Question::shown`], for a node of no name.
    pub fn shown_part(&mut self, node: NodeId, order: &[DimId]) -> Output {
        self.shown(Output { name: String::new(), node, order: order.to_vec() })
    }

    /// Refuses every answer if an observation depends on an element of a summed-out site whose
    /// distribution reads an input that is absent.
    pub fn require_priors(&mut self) {
        let graph = &mut self.graph;
        for own in self.model.sites.iter().filter(|own| own.is_summed_out() && !own.lacks_inputs) {
            let is_absent = graph.not(own.is_present);
            let is_needed = graph.binary(Binary::And, is_absent, own.informed);
            let anywhere = graph.anywhere_but(is_needed, &[]);
            let message = "the new observations depend on it where the new data lack an input of \
                           its distribution; give that too, or leave the observations out";
            let error = own.site.error(ErrorKind::MissingInput, message).into();
            self.conditions.push((graph.not(anywhere), Some(error)));
        }
    }

    /// Refuses an answer if some element that it shows is `lacking` an input.
    fn require_inputs(&mut self, output: &Output, lacking: NodeId) {
        if self.graph.as_constant(lacking) == Some(0.0) {
            return;
        }
        let shown = self.shown_part(lacking, &output.order).node;
        let graph = &mut self.graph;
        let anywhere = graph.anywhere_but(shown, &[]);
        let cone = graph.cone(&[lacking]);
        let is_observed = |name: &str| self.model.position(name).is_some();
        let is_read = |input: &&NodeId| cone.binary_search(&self.absent[input]).is_ok();
        let read: Vec<NodeId> = self.absent.keys().filter(is_read).copied().collect();
        let inputs = inputs_of(graph, &read);
        let mut names: Vec<&str> = inputs.iter().map(|&input| &*graph.input(input).name).collect();
        let are_drawn = names.iter().all(|name| is_observed(name));
        names.retain(|name| are_drawn || !is_observed(name));
        let message = if are_drawn {
            format!(
                "the model reads {} at steps that were not fitted, in a way that draws cannot be \
                 passed along; carry the earlier values in a scan or lag them with `slice`, and \
                 give the dimensions of a vector that is carried a fixed size of at most 8",
                quoted(names)
            )
        } else {
            format!(
                "it needs {} at elements that were not fitted; give an input's values there with \
                 the new data, for every label that results cover, and make a `param` or a \
                 constant a latent or an input",
                quoted(names)
            )
        };
        let error = new_error(ErrorKind::MissingInput, message).site(&output.name).into();
        self.conditions.push((graph.not(anywhere), Some(error)));
    }
}
