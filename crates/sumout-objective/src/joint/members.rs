//! The sites of a model and its guide, and the discrete variables that they are functions of.

use std::collections::BTreeMap;
use std::sync::Arc;

use sumout_contract::{Grouping, Link, connected_groups};
use sumout_ir::{DimId, Dims, NodeId};
use sumout_model::record::{Line, Site, quoted};
use sumout_model::{ErrorKind, NewError, new_error};

use crate::gaussian::Integral;

/// Who has a site, or sums over a variable.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Side {
    /// The guide, whose variables are averaged over with its own probabilities.
    Guide,
    /// The model, whose variables are summed out inside the logarithm.
    Model,
}

/// An enumerated site, or the state of a Markov chain of them.
#[derive(Clone, Debug)]
pub struct Variable {
    /// The site that it is, or that its Markov chain remembers.
    pub name: Arc<str>,
    /// Where the site was declared, or the Markov chain's scan.
    pub line: Line,
    /// The plates in each of whose elements it has a value.
    pub plates: Dims,
    /// Who sums over it.
    pub side: Side,
    /// Its position among the guide's sites, if it is one.
    pub guide_site: Option<usize>,
    /// The placeholder or carry that it replaces.
    pub(crate) leaf: NodeId,
}

/// A site after the replay.
#[derive(Clone, Debug)]
pub struct Member {
    /// The site, without its draw.
    pub site: Site,
    /// Its log density, which is -inf outside the support unless that is the data's fault.
    pub log_prob: NodeId,
    /// Whether a value outside the support is the data's fault.
    pub checks_data: bool,
    /// Where all its masks hold.
    pub mask: NodeId,
    /// The variable that it is.
    pub own: Option<DimId>,
    /// The variables that it is a function of, its own included.
    pub variables: Dims,
    /// The lookup through which it reaches some of them.
    pub grouping: Option<Grouping>,
}

/// The joint density of a model and that of its guide, site by site.
#[derive(Clone, Debug, Default)]
pub struct Joint {
    /// The model's sites, in order, and then the factors that hold its integrals.
    pub model: Vec<Member>,
    /// The guide's sites, in order.
    pub guide: Vec<Member>,
    /// Each variable, by the dimension of its values.
    pub variables: BTreeMap<DimId, Variable>,
    /// How the state of each Markov chain follows from the step before.
    pub links: Vec<Link>,
    /// The order in which normal sites are integrated out.
    pub integrals: Vec<Integral>,
    /// Whether a masked variable keeps its prior even where the total is the same without it, as
    /// it must if it is to be drawn.
    pub keeps_priors: bool,
    /// The variable that replaces each placeholder or carry.
    pub(super) by_leaf: BTreeMap<NodeId, DimId>,
}

impl Member {
    /// What its part in an objective is made from.
    pub(super) fn roots(&self) -> [NodeId; 4] {
        [self.log_prob, self.mask, self.site.scale, self.site.value]
    }
}

impl Joint {
    /// The guide's sites, then the model's.
    pub fn members(&self) -> impl Iterator<Item = &Member> {
        self.guide.iter().chain(&self.model)
    }

    /// Number `at` of [`Joint::members`].
    pub fn member(&self, at: usize) -> &Member {
        self.guide.get(at).unwrap_or_else(|| &self.model[at - self.guide.len()])
    }

    /// The sites of one side.
    pub fn sites(&self, side: Side) -> &[Member] {
        match side {
            Side::Guide => &self.guide,
            Side::Model => &self.model,
        }
    }

    /// Those of `variables` that one side sums over.
    pub fn on_side(&self, variables: &Dims, side: Side) -> Dims {
        variables.iter().copied().filter(|dim| self.variables[dim].side == side).collect()
    }

    /// The links of the Markov chains that one side sums over.
    pub(super) fn links_on(&self, side: Side) -> impl Iterator<Item = &Link> {
        self.links.iter().filter(move |link| self.variables[&link.state].side == side)
    }

    /// The positions of one side's sites, grouped so that no two groups share a variable of that
    /// side.
    pub fn components(&self, side: Side) -> Vec<Vec<usize>> {
        let sites = self.sites(side).iter().enumerate();
        let sites = sites.map(|(at, member)| (Some(at), member.variables.clone()));
        // A link has no position, but joins the sites on both of its ends.
        let links = self.links_on(side).map(|link| (None, link.variables()));
        let items = sites.chain(links).collect();
        let groups = connected_groups(items, |(_, variables)| self.on_side(variables, side));
        groups.iter().map(|group| group.iter().filter_map(|(at, _)| *at).collect()).collect()
    }

    /// The group of [`Joint::components`] that holds the model's site number `at`.
    pub fn component_of(&self, at: usize) -> Vec<usize> {
        let mut groups = self.components(Side::Model).into_iter();
        groups.find(|group| group.contains(&at)).expect("every site is in a component")
    }

    /// The names of the variables' sites, for a message.
    pub fn names(&self, variables: &[DimId]) -> String {
        let mut names: Vec<&str> = variables.iter().map(|dim| &*self.variables[dim].name).collect();
        names.sort_unstable();
        names.dedup();
        quoted(names)
    }

    /// An error that is a variable's fault.
    pub fn error(&self, variable: DimId, kind: ErrorKind, message: String) -> NewError {
        let Variable { name, line, .. } = &self.variables[&variable];
        new_error(kind, message).site(name).at(line)
    }
}
