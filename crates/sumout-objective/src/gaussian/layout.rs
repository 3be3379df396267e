//! Divides a cluster's unknowns into *units*, each of which is eliminated at once for all the
//! elements of its plates. A unit is one marked site, or all the state that scans carry along one
//! time.
//!
//! Every dimension of a site starts as a plate. One whose elements something joins becomes *dense*,
//! which means that they are held as one vector, and the search starts again.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;
use sumout_ir::{DimId, Dims, Graph, NodeId, Op, Time};
use sumout_model::record::{Line, Site};
use sumout_model::{ErrorKind, Result, new_error};

use super::cluster::Cluster;
use super::linear::Linear;
use super::order::{self, Pattern, Turn};
use super::place::{Place, Places, Tie, merge, places_of};
use super::reading::Reading;

/// The most numbers of an effect that are held together because something joins them.
const MOST_JOINED: f64 = 2000.0;
/// The most numbers in a carried state.
const MOST_CARRIED: f64 = 256.0;

pub struct Unit {
    /// The positions of its marked sites.
    pub sites: Vec<usize>,
    pub plates: Dims,
}

/// The unit that scans carry.
pub struct Chain {
    pub unit: usize,
    pub time: Time,
    pub carries: Vec<NodeId>,
    /// What its filter holds after each step: first what each carry takes on, and then whatever
    /// else of the step an equation reads.
    pub states: Vec<State>,
}

pub struct State {
    /// Its value.
    pub node: NodeId,
    pub dims: Dims,
    /// The nodes that equations read it by.
    pub read_as: Vec<NodeId>,
}

/// A reading, with the elements that it reads.
pub type Placed = (Reading, Places);

pub struct Layout {
    pub units: Vec<Unit>,
    pub chain: Option<Chain>,
    /// The readings that are equations, with their places. The chain's own sites are none.
    pub equations: Vec<Placed>,
    pub turns: Vec<Turn>,
}

/// For each marked site, by position, its dense dimensions.
type Dense = BTreeMap<usize, Dims>;

impl Layout {
    pub fn new(graph: &mut Graph, cluster: &Cluster, readings: &[Reading]) -> Result<Self> {
        let own_dense = |at: usize| (at, cluster.sites[at].joint.clone());
        let mut search =
            Search { cluster, readings, dense: cluster.marked().map(own_dense).collect() };
        let mut causes: BTreeMap<DimId, NodeId> = BTreeMap::new();
        loop {
            let (units, chain) = search.units(graph);
            match search.arrange(graph, &units, chain.as_ref()) {
                Ok((equations, turns)) => {
                    let layout = Self { units, chain, equations, turns };
                    return layout.check_sizes(graph, cluster, &causes).map(|()| layout);
                }
                Err(Tie { unit, plate, cause }) => {
                    causes.entry(plate).or_insert(cause);
                    for site in &units[unit].sites {
                        search.dense.entry(*site).or_default().absorb(&Dims::one(plate));
                    }
                }
            }
        }
    }

    pub fn is_chain(&self, unit: usize) -> bool {
        self.chain.as_ref().is_some_and(|chain| chain.unit == unit)
    }

    /// The dense dimensions of each of the unknowns of `unit`.
    pub fn dense(&self, sites: &[Site], unit: usize) -> Vec<Dims> {
        let Unit { sites: own, plates } = &self.units[unit];
        match self.chain.as_ref().filter(|chain| chain.unit == unit) {
            Some(chain) => chain.states.iter().map(|state| state.dims.without(plates)).collect(),
            None => vec![Dims::from(&sites[own[0]].order()[..]).without(plates)],
        }
    }

    /// Refuses a unit that is known to be too large. The memory budget takes care of any other.
    fn check_sizes(
        &self,
        graph: &Graph,
        cluster: &Cluster,
        causes: &BTreeMap<DimId, NodeId>,
    ) -> Result<()> {
        for (number, unit) in self.units.iter().enumerate() {
            let site: &Site = &cluster.sites[unit.sites[0]];
            let dense: Vec<Dims> = self.dense(cluster.sites, number);
            let size = |dim: &DimId| graph.known_size(*dim).unwrap_or(1) as f64;
            let count: f64 = dense.iter().map(|dims| dims.iter().map(size).product::<f64>()).sum();
            let all = dense.iter().flat_map(|dims| dims.to_vec());
            let Some(widest) = all.max_by_key(|dim| size(dim) as usize) else { continue };
            let name: &str = graph.dim_name(widest);
            let message: String = if self.is_chain(number) && count > MOST_CARRIED {
                format!(
                    "it is summed out, but its state has {count} numbers, with those along \
                     `{name}`, and the limit is {MOST_CARRIED}; give each element of `{name}` a \
                     state that no other shares, or remove `summed_out`"
                )
            } else if count > MOST_JOINED && !site.joint.has(widest) {
                format!(
                    "it is summed out, but this line ties the elements of `{name}` together, so \
                     its {count} numbers must be held as one vector, and the limit is \
                     {MOST_JOINED}. If groups are nested, look each one's parent up by an index \
                     of the groups; carry a series in a scan; or remove `summed_out` from one of \
                     the crossed effects"
                )
            } else {
                continue;
            };
            let line: Option<Line> =
                causes.get(&widest).and_then(|&own| graph.origin_of(own).location);
            let error = new_error(ErrorKind::IntractablePlates, message).site(&site.name);
            return error.at(line.unwrap_or(site.line)).fail();
        }
        Ok(())
    }
}

struct Search<'a> {
    cluster: &'a Cluster<'a>,
    readings: &'a [Reading],
    dense: Dense,
}

impl Search<'_> {
    fn plates(&self, site: usize) -> Dims {
        Dims::from(&self.cluster.sites[site].order()[..]).without(&self.dense[&site])
    }

    fn residual(&self, site: usize) -> NodeId {
        self.readings.iter().find(|own| own.site == Some(site)).expect("it is a member").residual
    }

    /// The readings of all but the sites `steps`.
    fn others<'s>(&'s self, steps: &'s [usize]) -> impl Iterator<Item = &'s Reading> {
        self.readings.iter().filter(|own| own.site.is_none_or(|site| !steps.contains(&site)))
    }

    fn values(&self, sites: impl Iterator<Item = usize>) -> FxHashMap<NodeId, usize> {
        sites.map(|at| (self.cluster.sites[at].value, at)).collect()
    }

    fn units(&self, graph: &Graph) -> (Vec<Unit>, Option<Chain>) {
        let roots: Vec<NodeId> = self.readings.iter().map(|own| own.residual).collect();
        let marked = self.values(self.cluster.marked());
        let linear = Linear::new(graph, &roots, |node| marked.contains_key(&node));
        let times = linear.between.iter().filter_map(|&node| graph.direction(node));
        let candidates = times.map(|time| (time, self.steps_of(graph, &linear, time)));
        // Any other scan is found to join its steps.
        let longest = candidates
            .filter(|(_, steps)| !steps.is_empty())
            .max_by_key(|(time, _)| graph.typical_count(&[time.dim]) as usize);
        let steps: &[usize] = longest.as_ref().map_or(&[], |(_, steps)| steps);
        let effects = self.cluster.marked().filter(|site| !steps.contains(site));
        let mut units: Vec<Unit> =
            effects.map(|site| Unit { sites: vec![site], plates: self.plates(site) }).collect();
        let Some((time, steps)) = longest else { return (units, None) };

        let values = self.values(steps.iter().copied());
        let mut carries = Linear::new(graph, &roots, |node| values.contains_key(&node)).between;
        carries.retain(|&node| graph.direction(node) == Some(time));
        let all = steps.iter().map(|&site| self.plates(site));
        let all = all.chain(carries.iter().map(|&carry| graph[carry].dims.clone()));
        let plates: Dims = all.reduce(|a, b| a.intersection(&b)).expect("there are steps");
        let states: Vec<State> = self.states(graph, &carries, &steps);
        let chain = Chain { unit: units.len(), time, carries, states };
        units.push(Unit { sites: steps, plates });
        (units, Some(chain))
    }

    /// The marked sites that are drawn at each step of `time`, and that its scans carry on:
    /// directly, or through the means of others.
    fn steps_of(&self, graph: &Graph, linear: &Linear, time: Time) -> Vec<usize> {
        let stepped =
            self.values(self.cluster.marked().filter(|&at| self.plates(at).has(time.dim)));
        let mut roots: Vec<NodeId> = linear.between.clone();
        roots.retain(|&node| graph.direction(node) == Some(time));
        let mut steps: Vec<usize> = Vec::new();
        loop {
            let read = Linear::new(graph, &roots, |node| stepped.contains_key(&node)).sources;
            if read.len() == steps.len() {
                steps.sort_unstable();
                return steps;
            }
            steps = read.iter().map(|node| stepped[node]).collect();
            roots.extend(steps.iter().map(|&site| self.residual(site)));
        }
    }

    fn states(&self, graph: &Graph, carries: &[NodeId], steps: &[usize]) -> Vec<State> {
        let mut states: Vec<State> = Vec::new();
        for &carry in carries {
            let node: NodeId = graph.next_of(carry).expect("a traced carry is closed");
            let dims: Dims = graph[carry].dims.clone();
            let mut read_as: Vec<NodeId> = vec![node];
            read_as.extend(self.before_lengths(graph, node, steps));
            let is_taken = |own: &NodeId| states.iter().any(|state| state.read_as.contains(own));
            read_as.retain(|own| graph[*own].dims == dims && !is_taken(own));
            states.push(State { node, dims, read_as });
        }
        let is_held = |node: NodeId| states.iter().any(|state| state.read_as.contains(&node));
        let values = self.values(steps.iter().copied());
        let is_source =
            |node| is_held(node) || carries.contains(&node) || values.contains_key(&node);
        let roots: Vec<NodeId> = self.others(steps).map(|own| own.residual).collect();
        let mut others: Vec<NodeId> = Linear::new(graph, &roots, is_source).sources;
        others.retain(|&node| !is_held(node));
        let state =
            |node: NodeId| State { node, dims: graph[node].dims.clone(), read_as: vec![node] };
        states.extend(others.into_iter().map(state));
        states
    }

    /// What `next` is before a scan clears it past each row's length, if no equation can tell.
    fn before_lengths(&self, graph: &Graph, next: NodeId, steps: &[usize]) -> Option<NodeId> {
        let (Op::Select, &[within, inner, _]) = (&graph[next].op, &graph[next].args[..]) else {
            return None;
        };
        let cannot_tell = |reading: &Reading| {
            let cone: Vec<NodeId> = graph.cone_until(&[reading.residual], |node| node == next);
            let moves_steps = |node: &NodeId| graph.mixed_dims(*node, 0).meets(&graph[within].dims);
            let is_masked: bool = graph.conjuncts(&[reading.mask]).contains(&within);
            !cone.contains(&inner) || (is_masked && !cone.iter().any(moves_steps))
        };
        (graph.is_below_length(within) && self.others(steps).all(cannot_tell)).then_some(inner)
    }

    fn arrange(
        &self,
        graph: &mut Graph,
        units: &[Unit],
        chain: Option<&Chain>,
    ) -> Result<(Vec<Placed>, Vec<Turn>), Tie> {
        let mut own: FxHashMap<NodeId, Places> = FxHashMap::default();
        let mut at_home: Vec<Places> = Vec::new();
        for (number, unit) in units.iter().enumerate() {
            at_home.push([(number, Place::identity(graph, &unit.plates))].into());
            own.extend(
                self.values(unit.sites.iter().copied())
                    .keys()
                    .map(|&node| (node, at_home[number].clone())),
            );
        }
        let mut patterns: Vec<Pattern> = Vec::new();
        let steps: &[usize] = chain.map_or(&[], |chain| &units[chain.unit].sites);
        if let Some(Chain { unit, carries, states, .. }) = chain {
            own.extend(carries.iter().map(|&carry| (carry, at_home[*unit].clone())));
            let of_carries = carries.iter().flat_map(|&carry| graph.sources(carry));
            let roots: Vec<NodeId> =
                of_carries.chain(steps.iter().map(|&at| self.residual(at))).collect();
            for cause in roots {
                let mut places: Places = at_home[*unit].clone();
                merge(&mut places, places_of(graph, cause, &own)?, cause)?;
                patterns.push(Pattern { places, cause });
            }
            let read = states.iter().flat_map(|state| &state.read_as);
            own.extend(read.map(|&node| (node, at_home[*unit].clone())));
        }
        let mut equations: Vec<Placed> = Vec::new();
        for reading in self.others(steps) {
            let cause: NodeId = reading.residual;
            let places: Places = places_of(graph, cause, &own)?;
            for (&unit, place) in &places {
                place.excess(graph).map_or(Ok(()), |plate| Err(Tie { unit, plate, cause }))?;
            }
            patterns.push(Pattern { places: places.clone(), cause });
            equations.push((reading.clone(), places));
        }
        let time = chain.map(|chain| (chain.unit, chain.time.dim));
        let sizes: Vec<usize> = units.iter().map(|unit| self.size(graph, unit)).collect();
        Ok((equations, order::find(graph, patterns, &sizes, time)?))
    }

    /// The numbers of the first site of `unit`, or the most that could be if nothing tells.
    fn size(&self, graph: &Graph, unit: &Unit) -> usize {
        let order = self.cluster.sites[unit.sites[0]].order().into_iter();
        order.map(|dim| graph.known_size(dim).unwrap_or(usize::MAX)).fold(1, usize::saturating_mul)
    }
}
