//! Whether the posterior has another mode that matters. Importance weights cannot tell, since a
//! guide never draws there.

use sumout_model::{Result, WarningKind};
use sumout_objective::WholeLoss;
use sumout_optimise::{Goal, Mode, Modes, Normal, Search, Subspace};

use super::report::Check;
use crate::fit::converging::{Centres, Effort, Watcher, unless_too_large};
use crate::fit::state::Fit;

/// A mode is better than another if it has this many nats more.
const BETTER: f64 = 1.0;
/// A lesser mode matters if it adds this share to some variance.
const MOST_ADDED_VARIANCE: f64 = 0.5;
/// Modes are apart if some coordinate differs by this many standard deviations.
const APART: f64 = 2.0;
/// Modes whose depths differ by less than this may be mirror images.
const SAME_DEPTH: f64 = 0.02;
/// A mode that few starts lead to can still matter, so there are up to this many, for this share of
/// what is cheap.
const MOST_STARTS: usize = 72;
const CHEAP_SHARE: f64 = 0.05;

/// The mode that the fit is in, and all that a search has found.
struct Found {
    own: Mode,
    all: Modes,
}

/// How far `rival` lies from `own` along each coordinate, in the standard deviations of that.
fn distances(own: &Mode, rival: &Mode) -> Vec<f64> {
    // A path into a funnel ends nowhere in particular.
    let centre: &[f64] = if own.is_stationary { &own.laplace.mean } else { &own.best_normal.mean };
    let sds = own.best_normal.sds().into_iter().zip(own.laplace.sds());
    let sds = sds.map(|(best, at_end)| if own.is_stationary { best.max(at_end) } else { best });
    let pairs = centre.iter().zip(&rival.laplace.mean).zip(sds);
    pairs.map(|((own, other), sd)| (other - own).abs() / sd).collect()
}

impl Fit {
    /// Returns the density that was searched, if any, with a normal near the fit's own mode.
    pub(super) fn judge_modes(
        &mut self,
        whole: &WholeLoss,
        check: &mut Check,
    ) -> Result<Option<(Centres, Normal)>> {
        let Some((centres, Found { own, all })) = self.look_for_modes(whole)? else {
            check.notes.push(
                "Other modes were not looked for: that needs automatic guides of few numbers."
                    .into(),
            );
            return Ok(None);
        };
        let mut has_relabellings: bool = false;
        for rival in all.modes.iter().filter(|mode| mode.is_stationary) {
            let distances: Vec<f64> = distances(&own, rival);
            let furthest =
                (0..distances.len()).max_by(|&a, &b| distances[a].total_cmp(&distances[b]));
            let Some(axis) = furthest.filter(|&axis| distances[axis] > APART) else { continue };
            // The best normal on the way to the bottom of a funnel lies far from there.
            let at_end: f64 = match centres.goal() {
                Goal::Mass => rival.cost.max(-rival.log_mass() - BETTER),
                Goal::Depth => rival.cost,
            };
            let advantage: f64 = own.cost - at_end;
            let share: f64 = 1.0 / (1.0 + (-advantage).exp());
            let adds: f64 = share * (1.0 - share) * distances[axis].powi(2);
            let is_as_deep: bool = (own.loss - rival.loss).abs() < SAME_DEPTH;
            let message: String = if is_as_deep && self.may_relabel(whole, &centres, &distances) {
                has_relabellings = true;
                continue;
            } else if advantage > BETTER && !is_as_deep {
                format!(
                    "the fit is in a lesser mode: {:.0} standard deviations away is one that is \
                     {advantage:.1} nats better; use `Svi::fit` with no start given, or with a \
                     higher `best_of`",
                    distances[axis]
                )
            } else if is_as_deep || (centres.goal() == Goal::Mass && adds > MOST_ADDED_VARIANCE) {
                format!(
                    "the posterior has another mode {:.0} standard deviations away, which the \
                     guide leaves out, and whose share of the mass is about {share:.1e}; rule one \
                     out by a prior or an order, or use NUTS with many chains",
                    distances[axis]
                )
            } else {
                continue;
            };
            let name: String = self.name_of_coordinate(&centres, axis);
            check.warn(WarningKind::Approximation, &name, message);
            return Ok(None);
        }
        let but: &str =
            if has_relabellings { ", but for those that swap the labels of classes" } else { "" };
        check.notes.push(format!("{} starts found no other mode that matters{but}.", all.starts));
        Ok(Some((centres, own.best_normal)))
    }

    fn look_for_modes(&mut self, whole: &WholeLoss) -> Result<Option<(Centres, Found)>> {
        let Some(centres) = self.centres(whole)?.filter(|own| !own.axes.is_empty()) else {
            return Ok(None);
        };
        let Centres { layout, axes, .. } = &centres;
        let origin: Vec<f64> = layout.read(&self.runtime)?;
        let starts: Vec<Vec<f64>> = self.spread_starts(layout)?;
        let starts = [&origin].into_iter().chain(&starts);
        let starts: Vec<Vec<f64>> = starts.map(|start| centres.coordinates(start)).collect();
        let gradients: f64 = CHEAP_SHARE * Effort::new(&self.runtime, whole).cheap_passes();
        let search: Search = centres.search(self.state.seed);
        let search: Search = search.as_wide_as(gradients, axes.len(), MOST_STARTS);
        let held: usize = centres.numbers_held();
        let watcher = &mut Watcher::absent();
        let found = self.on_landscape(centres.loss.clone(), layout, held, watcher, |landscape| {
            landscape.runs_left = centres.evaluations;
            let surface = &mut Subspace::new(landscape, axes, &origin, &[]);
            let own: Mode = Search { most: 1, ..search }.run(surface, &starts[..1]).modes.pop()?;
            Some(Found { own, all: search.run(surface, &starts) })
        });
        Ok(unless_too_large(found)?.map(|found| (centres, found)))
    }

    /// Whether a mode at these `distances` may differ only in which class has which label. The
    /// model must have classes, and what has no dimension cannot be swapped along one.
    fn may_relabel(&self, whole: &WholeLoss, centres: &Centres, distances: &[f64]) -> bool {
        let has_classes: bool = !whole.joint.variables.is_empty()
            || self.runtime.record().model.iter().any(|site| site.family.contains("::Mixture<"));
        let mut moved = centres.axes.iter().zip(distances).filter(|&(_, &far)| far > APART);
        has_classes && moved.all(|(axis, _)| centres.layout.block_at(axis.start).range.len() > 1)
    }

    /// The site that a coordinate belongs to, or else its parameter.
    fn name_of_coordinate(&self, centres: &Centres, axis: usize) -> String {
        let record = self.runtime.record();
        let block = centres.layout.block_at(centres.axes[axis].start);
        match centres.normals.iter().find(|own| own.site.location == block.position) {
            Some(own) => record.model[own.site.position].name.to_string(),
            None => record.graph.input(block.input).name.to_string(),
        }
    }
}
