//! The log-likelihood of each independent unit of an observed site.
//!
//! ```text
//! model:   p(z[rows]) p(x[rows] | z) p(y[rows] | z)
//! for y:   log Σ_z p(z) p(x | z) p(y | z)  -  log Σ_z p(z) p(x | z)     over [rows]
//! ```
//!
//! Where normal sites are integrated out, each element is a unit, and its density is given the
//! others.

use sumout_contract::{Factor, Ring};
use sumout_ir::{DimId, Dims, Graph, NodeId};
use sumout_model::record::SiteKind;
use sumout_model::{ErrorKind, Result, new_error, unknown_name};
use sumout_objective::forward::{ForwardModel, Output, source_input};
use sumout_objective::{Component, Joint, Member, Side, enter};
use sumout_runtime::Runtime;

use super::question::Question;

pub struct Pointwise {
    /// It has the nodes below.
    pub question: Question,
    /// log p(unit | the other sites), with every discrete site summed out under the model. Its
    /// dimensions are the plates that enclose all that is summed out with the site.
    pub log_likelihood: Output,
    /// Whether any of a unit lies outside the masks.
    pub counts: NodeId,
    /// The data that the site observes, with 0 where it is masked.
    pub observed: Output,
    /// Where normal sites are integrated out, one less the leverage of each unit.
    pub slack: Option<NodeId>,
}

/// The position of the observed site `name`, whose inputs `runtime` must hold.
pub fn find_observed(runtime: &Runtime, question: &Question, name: &str) -> Result<usize> {
    let model: &ForwardModel = &question.model;
    if !model.interventions.is_empty() {
        let message = "data have no likelihood under an intervention; ask before `intervene`";
        return new_error(ErrorKind::InvalidValue, message).site(name).fail();
    }
    let is_observed = |at: &usize| model.sites[*at].site.kind == SiteKind::Observed;
    let Some(at) = model.position(name).filter(is_observed) else {
        let known = (0..model.sites.len()).filter(is_observed);
        let known = known.map(|at| &*model.sites[at].site.name);
        return unknown_name(name, "observed site", known).fail();
    };
    let site = &model.sites[at].site;
    if question.unscored.contains(&site.name) {
        let message = "it is one vector of fitted and new rows, whose new numbers have no score of \
                       their own; observe it in a plate of the rows";
        return site.error(ErrorKind::InvalidValue, message).fail();
    }
    runtime.check_holds(&question.graph, &[site.value, site.log_density])?;
    Ok(at)
}

/// `joint` as if the model summed out every variable.
fn without_guide(joint: &Joint) -> Joint {
    let mut alone = joint.clone();
    alone.guide.clear();
    for variable in alone.variables.values_mut() {
        variable.side = Side::Model;
    }
    alone
}

fn evidence(joint: &Joint, graph: &mut Graph, members: &[usize]) -> Result<Factor> {
    let component = Component::new(joint, graph, members, Side::Model)?;
    let (_, evidence) = component.eliminate(graph, Ring::Sum, None)?;
    Ok(evidence)
}

/// The log density of site number `at` given the others, and the plates of its units.
fn given_the_others(joint: &Joint, graph: &mut Graph, at: usize) -> Result<(NodeId, Dims)> {
    let mut alone = without_guide(joint);
    let members = alone.component_of(at);
    let Factor { node: mut log_likelihood, plates, .. } = evidence(&alone, graph, &members)?;
    // The priors of the summed-out sites add up to 1, and anything else must be divided out.
    if members.iter().any(|&other| other != at && alone.model[other].own.is_none()) {
        alone.model[at].log_prob = graph.constant(0.0);
        let of_others = evidence(&alone, graph, &members)?.node;
        log_likelihood = graph.sub(log_likelihood, of_others);
    }
    Ok((log_likelihood, plates))
}

impl Pointwise {
    /// That of site number `at` of `joint`, whose nodes are in `question`.
    pub fn new(mut question: Question, joint: &Joint, at: usize) -> Result<Self> {
        let collapsed = question.exactly();
        let graph = &mut question.graph;
        let left_out = collapsed.map(|own| own.left_out(graph, at)).transpose()?.flatten();
        let slack: Option<NodeId> = left_out.as_ref().map(|own| own.slack);
        let (log_likelihood, plates) = match left_out {
            Some(own) => (own.log_density, joint.model[at].site.plate_set()),
            None => given_the_others(joint, graph, at)?,
        };
        let Member { site, mask, .. } = &joint.model[at];
        enter(graph, site);
        let counts = graph.anywhere_but(*mask, &plates);
        let mut order: Vec<DimId> =
            site.plates.iter().copied().filter(|&dim| plates.has(dim)).collect();
        order.extend(plates.without(&site.plates).iter());
        let neutral = &question.model.sites[at];
        let source = source_input(graph, &neutral.site, neutral.site.value);
        let data = source.map_or(site.value, |(input, _)| graph.input(input).node);
        let is_data = graph.fixed_by_data(&[data])[&data] && graph[data].dims.within(&site.order());
        let data = if is_data { graph.to_float(data) } else { graph.constant(0.0) };
        let unmasked = graph.all_of(&neutral.shown);
        let data = graph.select_or(unmasked, data, 0.0);
        let observed = question.shown_part(data, &site.order());
        let counts = question.shown_part(counts, &order).node;
        let whole = Output { name: site.name.to_string(), node: log_likelihood, order };
        Ok(Self { log_likelihood: question.shown(whole), question, counts, observed, slack })
    }
}
