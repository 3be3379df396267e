//! The ways to come by a posterior, each with what the simulator makes of it.

use std::collections::BTreeMap;

use rand::prelude::*;
use sumout::Posterior;
use sumout::prelude::*;

use crate::answers::{Expected, Tally, count, label};
use crate::case::{Case, Extent, STEPS_AHEAD};
use crate::comparison::Samples;
use crate::data::Selection;
use crate::description::{Family, Level, input_name, site_name};
use crate::model;
use crate::simulator::{Evidence, Simulator, Source};

const DRAWS: usize = 1000;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Question {
    Fitted,
    Prior,
    Kept,
    OnOtherData,
    /// New rows or later steps, without their observations.
    Beyond(Extent),
    ObservedBeyond(Extent),
    Scores(Extent),
    Intervene(Extent),
    Simulate,
}

impl Question {
    pub const ALL: [Self; 14] = [
        Self::Fitted,
        Self::Prior,
        Self::Kept,
        Self::OnOtherData,
        Self::Beyond(Extent::NewRows),
        Self::Beyond(Extent::LaterSteps),
        Self::ObservedBeyond(Extent::NewRows),
        Self::ObservedBeyond(Extent::LaterSteps),
        Self::Scores(Extent::NewRows),
        Self::Scores(Extent::LaterSteps),
        Self::Intervene(Extent::Fitted),
        Self::Intervene(Extent::NewRows),
        Self::Intervene(Extent::LaterSteps),
        Self::Simulate,
    ];

    fn evidence(self, case: &Case) -> Evidence {
        let extent = match self {
            Self::Beyond(extent)
            | Self::ObservedBeyond(extent)
            | Self::Scores(extent)
            | Self::Intervene(extent) => extent,
            _ => Extent::Fitted,
        };
        let mut observed = case.description.sites.iter().filter(|(_, site)| site.is_observed);
        let last = observed.next_back().map(|(&id, _)| id);
        Evidence {
            extent,
            has_new_observations: matches!(self, Self::ObservedBeyond(_) | Self::Scores(_)),
            held_out: last.filter(|_| matches!(self, Self::Scores(_))),
        }
    }

    /// Asks a fit of `real`, and compares its answers with those of a simulator of `case`. The two
    /// differ only where an error is planted.
    pub fn check(self, real: &Case, case: &Case, tally: &mut Tally) -> Result<(), String> {
        let evidence = self.evidence(case);
        let extent = evidence.extent;
        let case = &self.data_asked_about(case);
        let simulator = self.simulator(case, evidence);
        let scored_level = evidence.held_out.map_or(Level::Step, |id| case.site(id).level);
        let has_steps = case.description.has_level(Level::Step) && scored_level == Level::Step;
        let is_ambiguous = self == Self::Kept && simulator.redraws_a_number();
        if !simulator.can_draw() || is_ambiguous || (extent == Extent::LaterSteps && !has_steps) {
            return Ok(());
        }
        count(tally, &format!("{self:?}"));
        for node in &simulator.nodes {
            count(tally, &format!("an element from {:?}", node.source));
        }
        let rng = &mut StdRng::seed_from_u64(case.description.seed);
        let draws = simulator.draws(DRAWS, rng);
        let fixed = Vec::new();
        let expected = &mut Expected { case, extent, simulator: &simulator, draws, fixed, tally };
        let data = Selection::FITTED.data(case);
        let fit = &mut model::fit(real).map_err(refused)?;
        match self {
            Self::Simulate => check_simulation(expected, real),
            Self::Prior => expected.check_prior(&mut extended(fit, case, evidence)?),
            Self::Kept => {
                let kept =
                    extended(fit, case, evidence)?.keep(&Keep::in_memory()).map_err(refused)?;
                let posterior = kept.posterior(|m| model::trace(real, m), &data);
                expected.check_draws(&mut posterior.map_err(refused)?.with_draws(DRAWS))
            }
            Self::OnOtherData => check_all(
                expected,
                fit.posterior_on(&data).map_err(refused)?.with_draws(DRAWS),
                rng,
            ),
            Self::Scores(_) => expected
                .check_scores(&mut extended(fit, case, evidence)?, evidence.held_out.unwrap()),
            Self::Intervene(_) => check_intervention(expected, extended(fit, case, evidence)?, rng),
            _ => check_all(expected, extended(fit, case, evidence)?, rng),
        }
    }

    fn data_asked_about(self, case: &Case) -> Case {
        // Sums above the rows would remember the fitted rows, which the simulator does not hold.
        let mut sites = case.description.sites.values();
        let remembers = sites.any(|site| site.is_summed_out() && site.level < Level::Row);
        if self == Self::OnOtherData && !remembers {
            case.with_other_numbers()
        } else {
            case.clone()
        }
    }

    fn simulator(self, case: &Case, evidence: Evidence) -> Simulator {
        let simulator = Simulator::new(case, evidence);
        match self {
            Self::Prior => simulator.prior(|_| None),
            // The data name each global latent, so that the copies of the rest are independent.
            Self::Simulate => simulator.prior(|node| {
                let is_named = node.element.level == Level::Global;
                (is_named && node.family != Family::Deterministic).then_some(Source::MaskedNumber)
            }),
            _ => simulator,
        }
    }
}

fn refused(error: sumout::Error) -> String {
    format!("refused: {error}")
}

fn extended<'a>(
    fit: &'a mut Fit,
    case: &Case,
    evidence: Evidence,
) -> Result<Posterior<'a>, String> {
    let Evidence { extent, has_new_observations: has_observations, .. } = evidence;
    let new = Selection { extent, has_observations, copies: 1 }.data(case);
    let posterior = fit.posterior().with_draws(DRAWS);
    match extent {
        Extent::Fitted => Ok(posterior),
        Extent::NewRows => posterior.predict("rows", &new).map_err(refused),
        Extent::LaterSteps => posterior.forecast("time", STEPS_AHEAD, &new).map_err(refused),
    }
}

fn check_all(
    expected: &mut Expected,
    mut posterior: Posterior,
    rng: &mut StdRng,
) -> Result<(), String> {
    expected.check_draws(&mut posterior)?;
    let sites = &expected.case.description.sites;
    if let Some((&id, _)) = sites.iter().rfind(|(_, site)| !site.is_observed) {
        expected.check_mean(&mut posterior, id)?;
    }
    let mut exact = BTreeMap::new();
    if !expected.simulator.has_random_tables() {
        exact = expected.simulator.exact_marginals(rng);
    }
    expected.check_marginals(&mut posterior, &exact)?;
    expected.check_most_likely(&mut posterior, rng)
}

/// Fixes some elements of a site or of its input.
fn check_intervention(
    expected: &mut Expected,
    posterior: Posterior,
    rng: &mut StdRng,
) -> Result<(), String> {
    let case = expected.case;
    let simulator = expected.simulator;
    // A generator of its own, so that a failure keeps its choices while it is shrunk.
    let choices = &mut StdRng::seed_from_u64(case.description.seed + expected.extent as u64);
    let ranks: [u32; 8] = choices.random();
    let (&id, site) = case.description.sites.iter().max_by_key(|(id, _)| ranks[**id]).unwrap();
    // A deterministic value is changed through its input.
    let slope =
        site.slope.filter(|_| site.family == Family::Deterministic || ranks[id].is_multiple_of(2));

    let mut numbers = vec![f64::NAN; case.grid(id, expected.extent).len()];
    let mut changed = simulator.clone();
    let mut fixed = BTreeMap::new();
    for (place, at) in expected.places(id) {
        if place > 0 && choices.random_bool(0.3) {
            continue;
        }
        numbers[place] = choices.random_range(0..site.family.values().unwrap_or(4)) as f64;
        match slope {
            Some(slope) => changed.nodes[at].offset = site.intercept + slope * numbers[place],
            None => _ = fixed.insert(at, numbers[place]),
        }
    }
    expected.fixed = fixed.keys().map(|&at| simulator.nodes[at].element).collect();
    for draw in &mut expected.draws {
        *draw = simulator.counterfactual(draw, &changed, &fixed, rng);
    }
    let name = if slope.is_some() { input_name(id) } else { site_name(id) };
    let context = |failure| format!("{failure}, with {name} fixed at {numbers:?}");
    let posterior = posterior.intervene(&Data::new().with(&name, &numbers));
    let mut posterior = posterior.map_err(refused).map_err(context)?;
    expected.check_draws(&mut posterior).map_err(context)?;
    expected.check_marginals(&mut posterior, &BTreeMap::new()).map_err(context)
}

/// One simulation of many copies of the groups and their rows, each of which is a draw.
fn check_simulation(expected: &mut Expected, real: &Case) -> Result<(), String> {
    let case = expected.case;
    let selection = Selection { extent: Extent::Fitted, has_observations: false, copies: DRAWS };
    let sites = case.description.sites.iter();
    let sites = sites.filter(|(_, site)| site.family != Family::Deterministic);
    let (global, local): (Vec<_>, Vec<_>) =
        sites.partition(|(_, site)| site.level == Level::Global);
    let mut data = selection.data(case);
    for (&id, _) in global {
        data = data.with(&site_name(id), selection.column(case, id, 0.0, |cell| cell.value));
    }
    let simulated = sumout::simulate(|m| model::trace(real, m), &data, case.description.seed);
    let simulated = simulated.map_err(refused)?;
    let mut samples = Vec::new();
    for (&id, _) in local {
        let numbers = simulated.get(&site_name(id)).ok_or("a site is not simulated")?.to_vec();
        for (place, at) in expected.places(id) {
            let element = expected.simulator.nodes[at].element;
            let label = label("simulate", element);
            let engine = numbers[place..].iter().step_by(numbers.len() / DRAWS).copied().collect();
            let oracle = expected.draws.iter().map(|draw| draw.passed[at]).collect();
            if !case.cells[&element].is_masked {
                samples.push((at, Samples { label, engine, oracle }));
            }
        }
    }
    expected.check_jointly(samples)
}
