//! The log-likelihood of each independent unit of an observed site.
//!
//! ```text
//! model:   p(z[rows]) p(x[rows] | z) p(y[rows] | z)
//! for y:   log Σ_z p(z) p(x | z) p(y | z)  -  log Σ_z p(z) p(x | z)     over [rows]
//! ```

use sumout_contract::{Factor, Ring};
use sumout_ir::{DimId, Graph, NodeId};
use sumout_model::record::{SiteKind, quoted_dims};
use sumout_model::{ErrorKind, Result, new_error, unknown_name};
use sumout_objective::{Component, Joint, Member, Side, enter};
use sumout_runtime::Runtime;

pub struct Pointwise {
    /// A copy of the runtime's, with the nodes below.
    pub graph: Graph,
    /// log p(unit | the other sites), with every discrete site summed out under the model.
    pub log_likelihood: NodeId,
    /// Whether any of a unit lies outside the masks.
    pub counts: NodeId,
    /// The plates that enclose all that is summed out with the site.
    pub order: Vec<DimId>,
}

fn find_observed(joint: &Joint, name: &str) -> Result<usize> {
    let is_observed = |member: &Member| member.site.kind == SiteKind::Observed;
    let all = || joint.model.iter();
    if let Some(at) = all().position(|member| is_observed(member) && *member.site.name == *name) {
        return Ok(at);
    }
    let known = all().filter(|member| is_observed(member)).map(|member| &*member.site.name);
    unknown_name(name, "observed site", known).fail()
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

impl Pointwise {
    pub fn new(runtime: &Runtime, joint: &Joint, name: &str) -> Result<Self> {
        let at = find_observed(joint, name)?;
        let mut graph = runtime.graph().clone();
        let mut alone = without_guide(joint);
        let members = alone.component_of(at);
        let Factor { node: mut log_likelihood, plates, .. } =
            evidence(&alone, &mut graph, &members)?;
        // The priors of the summed-out sites add up to 1, and anything else must be divided out.
        if members.iter().any(|&other| other != at && alone.model[other].own.is_none()) {
            alone.model[at].log_prob = graph.constant(0.0);
            let of_others = evidence(&alone, &mut graph, &members)?.node;
            log_likelihood = graph.sub(log_likelihood, of_others);
        }

        let Member { site, mask, .. } = &joint.model[at];
        enter(&mut graph, site);
        let counts = graph.any(*mask, &graph[*mask].dims.without(&plates));
        let mut order: Vec<DimId> =
            site.plates.iter().copied().filter(|&dim| plates.has(dim)).collect();
        order.extend(plates.without(&site.plates).iter());
        check_whole(runtime, &order, name)?;
        Ok(Self { graph, log_likelihood, counts, order })
    }
}

/// Refuses units that are only a minibatch of the data.
fn check_whole(runtime: &Runtime, order: &[DimId], name: &str) -> Result<()> {
    let sizes = runtime.sizes();
    for &batch in order {
        if let Some(source) = runtime.record().subsamples.get(&batch)
            && sizes[source.full] != sizes[batch]
        {
            let message = format!(
                "criticism needs all its rows, not the minibatch {}; `keep` the draws, and ask \
                 their `posterior`",
                quoted_dims(runtime.graph(), &[batch])
            );
            return new_error(ErrorKind::InvalidSetting, message).site(name).fail();
        }
    }
    Ok(())
}
