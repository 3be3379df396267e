//! The first stage of a fit: the best mode of the model's density, and the normal that suits it.

use std::ops::Range;

use sumout_model::record::Family;
use sumout_model::{ErrorKind, Result, new_error};
use sumout_optimise::{Mode, Normal, Refined, Search, Subspace, refine};

use super::centres::{Centres, Covered, MOST_CORRELATED, covered_sites};
use super::outcome::Outcome;
use super::watch::Watcher;
use crate::diagnose::doubt_calls;
use crate::fit::state::Fit;

/// The change, in standard deviations, at which a normal is taken to have settled.
const TOLERANCE: f64 = 0.05;

/// What a search has found.
struct Found {
    mode: Mode,
    /// The normal with the highest ELBO there, if the guide can be that.
    refined: Option<Refined>,
}

/// For each coordinate, a number that it shares with those that the guide correlates it with.
fn groups(centres: &Centres) -> Vec<usize> {
    let group = |(at, axis): (usize, &Range<usize>)| {
        let position: usize = centres.layout.block_at(axis.start).position;
        match centres.normals.iter().find(|own| own.site.location == position) {
            Some(own) if own.site.is_whole && own.family != Family::Independent => own.guide,
            _ => usize::MAX - at,
        }
    };
    centres.axes.iter().enumerate().map(group).collect()
}

impl Fit {
    pub(crate) fn is_laplace(&self) -> bool {
        self.runtime.record().has_guide(Family::Laplace)
    }

    /// Refuses a Laplace approximation that cannot be computed from `centres`.
    pub(super) fn check_laplace(&self, centres: Option<&Centres>) -> Result<()> {
        let is_laplace = |own: &Covered| own.family == Family::Laplace;
        if centres.is_some_and(|centres| centres.normals.iter().all(is_laplace)) {
            return Ok(());
        }
        let record = self.runtime.record();
        let first: Option<Covered> = covered_sites(record).into_iter().find(is_laplace);
        let Some(first) = first else { return Ok(()) };
        let message = format!(
            "`AutoLaplace` takes at most {MOST_CORRELATED} numbers, shares a tuple only with \
             `AutoDelta`, and has no parameter that can be frozen; use `AutoLowRank` or \
             `AutoMultivariateNormal`"
        );
        record.model[first.site.position].error(ErrorKind::UnsupportedGuide, message).fail()
    }

    /// Moves the guide to the best mode from so many `starts`, or from as many as it takes. There
    /// is no outcome if other stages must go on from there.
    pub(super) fn search(
        &mut self,
        centres: &Centres,
        starts: Option<usize>,
        watcher: &mut Watcher,
    ) -> Result<Option<Outcome>> {
        let Some(Found { mode, refined }) = self.find_mode(centres, starts, watcher)? else {
            return Ok(None);
        };
        let groups: Vec<usize> = groups(centres);
        if let Some(Refined { normal, has_converged }) = refined {
            self.write_normal(centres, &normal, None, &groups)?;
            return Ok(has_converged.then_some(Outcome::Converged));
        }
        if self.is_laplace() {
            self.write_normal(centres, &mode.laplace, Some(&mode.units), &groups)?;
            return self.judge_laplace(centres, &mode, watcher).map(Some);
        }
        self.write_normal(centres, &mode.best_normal, Some(&mode.units), &groups)?;
        self.write_units(&centres.layout, &centres.axes, &mode.units);
        let is_all = centres.normals.is_empty() && !self.whole_loss()?.is_random();
        Ok(is_all.then_some(if mode.is_stationary { Outcome::Converged } else { Outcome::NoMode }))
    }

    fn judge_laplace(&self, centres: &Centres, mode: &Mode, watcher: &Watcher) -> Result<Outcome> {
        if watcher.is_stopped() || (mode.is_stationary && mode.is_definite) {
            return Ok(Outcome::converged_if(mode.is_stationary));
        }
        // The likeliest cause is a funnel, or else the coordinate that is flattest beside its
        // curvature.
        let sds: Vec<f64> = mode.laplace.sds();
        let flatness = |at: &usize| sds[*at] / mode.units[*at];
        let worst = (0..sds.len()).max_by(|a, b| flatness(a).total_cmp(&flatness(b))).unwrap_or(0);
        let input = centres.layout.block_at(centres.axes[worst].start).input;
        let message = "the posterior has no mode at which it curves in every direction, so it has \
                       no Laplace approximation; give each site a proper prior, write a hierarchy \
                       in non-centred form, or use `AutoMultivariateNormal`";
        let message: String = match doubt_calls(self.runtime.graph(), &self.objective.terms) {
            Some(doubt) => format!("{message}. {doubt}"),
            None => message.into(),
        };
        let flattest: &str = &self.runtime.graph().input(input).name;
        let name: &str = self.centred_site().map_or(flattest, |site| &site.name);
        new_error(ErrorKind::UnsupportedGuide, message).site(name).fail()
    }

    fn find_mode(
        &mut self,
        centres: &Centres,
        count: Option<usize>,
        watcher: &mut Watcher,
    ) -> Result<Option<Found>> {
        let Centres { layout, axes, normals, .. } = centres;
        let origin: Vec<f64> = layout.read(&self.runtime)?;
        let mut search: Search = centres.search(self.state.seed);
        search.jumps = !self.has_given_starts();
        if let Some(count) = count {
            search.fewest = count;
            search.most = count;
        }
        let others =
            if search.jumps { self.spread_starts(layout)? } else { self.own_starts(layout)? };
        let starts = [&origin].into_iter().chain(&others);
        let starts: Vec<Vec<f64>> = starts.map(|start| centres.coordinates(start)).collect();

        let is_normal = |own: &Covered| matches!(own.family, Family::Independent | Family::Full);
        let is_solved: bool = centres.is_plain
            && self.is_elbo()
            && !normals.is_empty()
            && normals.iter().all(is_normal);
        let is_laplace: bool = self.is_laplace();
        let held: usize = centres.numbers_held();
        watcher.stage = "searching";
        self.on_landscape(centres.loss.clone(), layout, held, watcher, |landscape| {
            landscape.runs_left = centres.evaluations;
            let surface = &mut Subspace::new(landscape, axes, &origin, &[]);
            let mut mode: Mode = search.run(surface, &starts).modes.into_iter().next()?;
            if is_laplace && mode.is_stationary {
                mode = search.polish(surface, mode);
            }
            landscape.watcher.stage = "refining";
            landscape.runs_left = 4.0 * centres.evaluations;
            let refined: Option<Refined> = is_solved.then(|| {
                let surface = &mut Subspace::new(landscape, axes, &origin, &[]);
                let start: Normal = mode.best_normal.clone();
                refine(surface, start, &groups(centres), TOLERANCE, search.key.stream(u32::MAX))
            });
            Some(Found { mode, refined })
        })
    }
}
