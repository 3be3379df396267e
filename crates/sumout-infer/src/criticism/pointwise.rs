//! The log-likelihood of each independent unit of an observed site.

use sumout_contract::Ring;
use sumout_ir::{DimId, Graph, NodeId, Sizes};
use sumout_model::record::{Record, SiteKind, quoted_dims};
use sumout_model::{ErrorKind, Result};

use crate::joint::Component;
use crate::joint::{Joint, enter};
use crate::parameters::unknown_name;

pub struct Pointwise {
    /// log p(unit | the other sites), with every discrete site summed out under the model.
    pub log_likelihood: NodeId,
    /// Whether any of a unit lies outside the masks.
    pub counts: NodeId,
    /// The plates that enclose all that is summed out with the site.
    pub units: Vec<DimId>,
}

impl Pointwise {
    pub fn new(joint: &Joint, graph: &mut Graph, name: &str) -> Result<Self> {
        let observed = || {
            joint
                .model
                .iter()
                .enumerate()
                .filter(|(_, member)| member.site.kind == SiteKind::Observed)
        };
        let Some((at, member)) = observed().find(|(_, member)| *member.site.name == *name) else {
            return unknown_name(
                name,
                "observed site",
                observed().map(|(_, member)| &*member.site.name),
            )
            .fail();
        };
        let mut alone = joint.clone();
        alone.guide.clear();
        alone.variables.values_mut().for_each(|variable| variable.in_guide = false);
        let members = alone
            .components(false)
            .into_iter()
            .find(|members| members.contains(&at))
            .expect("every site is in a component");
        let evidence = |joint: &Joint, graph: &mut Graph| {
            Ok::<_, sumout_model::Error>(
                Component::new(joint, graph, &members, false)?.eliminate(graph, Ring::Sum, None)?.1,
            )
        };
        let with = evidence(&alone, graph)?;
        let mut log_likelihood = with.node;
        // The priors of the summed-out sites add up to 1, and anything else must be divided out.
        if members.iter().any(|&other| other != at && alone.model[other].own.is_none()) {
            alone.model[at].log_prob = graph.constant(0.0);
            let without = evidence(&alone, graph)?.node;
            log_likelihood = graph.sub(log_likelihood, without);
        }
        enter(graph, &member.site);
        let counts = graph.any(member.mask, &graph[member.mask].dims.without(&with.plates));
        let units = member
            .site
            .plates
            .iter()
            .copied()
            .filter(|&dim| with.plates.has(dim))
            .chain(with.plates.without(&member.site.plates).to_vec())
            .collect();
        Ok(Self { log_likelihood, counts, units })
    }

    /// Refuses units that are only a minibatch of the data.
    pub fn check_whole(&self, record: &Record, sizes: &Sizes, name: &str) -> Result<()> {
        let is_part = |dim: &&DimId| {
            record.subsamples.get(dim).is_some_and(|source| sizes[source.full] != sizes[**dim])
        };
        self.units.iter().find(is_part).map_or(Ok(()), |&batch| {
            let batch = quoted_dims(&record.graph, &[batch]);
            let message = format!("criticism needs all its rows, not the minibatch {batch}; `keep` the draws, and ask their `posterior`");
            sumout_model::new_error(ErrorKind::InvalidSetting, message).site(name).fail()
        })
    }
}
