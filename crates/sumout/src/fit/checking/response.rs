//! The spreads of a few global numbers, however many latents there are.
//!
//! Tilting a posterior by exp(t x) moves the mean of x by t times its variance. A guide follows such a
//! move well even where its own spread is far too small, so the response of its optimum gives the
//! variance (Giordano, Broderick and Jordan, 2018). Only locations respond here, which understates it.

use sumout_ir::InputId;
use sumout_model::record::Family;
use sumout_model::{Result, WarningKind};
use sumout_objective::WholeLoss;
use sumout_optimise::{Point, Response};

use super::report::Check;
use crate::array::named_sizes;
use crate::fit::converging::{Effort, Layout, Watcher, covered_sites, unless_too_large};
use crate::fit::state::Fit;
use crate::store::element_name;

/// The most elements to test: a few of each of the smallest sites.
const MOST_ELEMENTS: usize = 12;
const MOST_OF_A_SITE: usize = 3;
const FEWEST_PAIRS: usize = 2;
/// A posterior may be this many times as wide as its guide.
const MOST_RATIO: f64 = 1.3;

/// An element to test.
struct Probe {
    name: String,
    /// Its place in the layout.
    at: usize,
    /// The guide's standard deviation, on the unconstrained scale.
    sd: f64,
}

impl Fit {
    pub(super) fn judge_spreads(&mut self, whole: &WholeLoss, check: &mut Check) -> Result<()> {
        let Some(ratios) = unless_too_large(self.responses(whole).map(Some))? else {
            return Ok(());
        };
        let (mut wrong, right): (Vec<_>, Vec<_>) =
            ratios.into_iter().partition(|&(_, ratio)| ratio > MOST_RATIO);
        wrong.sort_by(|a, b| b.1.total_cmp(&a.1));
        for (name, ratio) in wrong.into_iter().take(MOST_OF_A_SITE) {
            check
                .warnings
                .retain(|known| known.site() != name || !known.to_string().contains("spread"));
            let message = format!(
                "the posterior's spread is about {ratio:.1} times the guide's, which lacks its ties to \
                 other latents; {}",
                self.advice(true)
            );
            check.warn(WarningKind::Approximation, &name, message);
        }
        if !right.is_empty() {
            let names: Vec<String> = right.iter().map(|(name, _)| format!("`{name}`")).collect();
            check.notes.push(format!(
                "Ties to other latents add less than 30% to the spread of {}.",
                names.join(", ")
            ));
        }
        Ok(())
    }

    /// For some elements, the standard deviation that their response gives, over the guide's.
    fn responses(&mut self, whole: &WholeLoss) -> Result<Vec<(String, f64)>> {
        let layout: Layout = self.locations();
        if layout.count() == 0 || !self.has_smooth_loss() || self.has_flow() {
            return Ok(Vec::new());
        }
        let held: usize = Response::VECTORS_HELD * layout.count();
        self.make_room_on_host(held)?;
        let origin: Vec<f64> = layout.read(&self.runtime)?;
        let units: Vec<f64> = self.units(&layout)?;
        let probes: Vec<Probe> = self.probes(&layout, &units);

        let pairs: usize = Effort::new(&self.runtime, whole).pairs_at_once();
        let loss: WholeLoss = whole.clone().over_pairs(pairs);
        self.on_landscape(loss, &layout, held, &mut Watcher::absent(), |landscape| {
            landscape.keys = 0..FEWEST_PAIRS.div_ceil(pairs) as u64;
            let Some(point) = Point::at(landscape, origin) else { return Vec::new() };
            let response =
                Response { point: &point, units: &units, iterations: Response::USUAL_ITERATIONS };
            let ratio = |Probe { name, at, sd }: Probe| {
                let force: Vec<f64> = (0..units.len()).map(|own| f64::from(own == at)).collect();
                let variance: f64 = response.to(landscape, force)?[at];
                // A number that the loss does not depend on has no response.
                (variance > 0.0).then(|| (name, variance.sqrt() / sd))
            };
            probes.into_iter().filter_map(ratio).collect()
        })
    }

    fn probes(&self, layout: &Layout, units: &[f64]) -> Vec<Probe> {
        let record = self.runtime.record();
        let covered = covered_sites(record);
        let mut blocks: Vec<_> = layout.blocks.iter().collect();
        blocks.sort_by_key(|block| block.range.len());
        let mut probes: Vec<Probe> = Vec::new();
        for block in blocks.into_iter().take(MOST_ELEMENTS) {
            let input = record.graph.input(block.input);
            let own = covered.iter().find(|own| own.site.location == block.position);
            let name: &str = own.map_or(&input.name, |own| &record.model[own.site.position].name);
            let dims = named_sizes(&record.graph, &input.order, self.runtime.sizes());
            let is_tied: bool = own.is_some_and(|own| own.family != Family::Independent);
            for at in block.range.clone().take(MOST_OF_A_SITE) {
                let element: usize = at - block.range.start;
                let tied: f64 =
                    if is_tied { self.ties(name, element, block.range.len()) } else { 0.0 };
                probes.push(Probe {
                    name: element_name(name, &dims, self.runtime.labels(), element),
                    at,
                    sd: units[at] * (1.0 + tied).sqrt(),
                });
            }
        }
        probes.truncate(MOST_ELEMENTS);
        probes
    }

    /// The sum of the squares of what ties `element` of `site`, which has `count`, to other noise.
    fn ties(&self, site: &str, element: usize, count: usize) -> f64 {
        let is_tie = |input: &&InputId| {
            let rest: Option<&str> = self.runtime.graph().input(**input).name.strip_prefix(site);
            rest.is_some_and(|rest| rest == ".factor" || rest.starts_with(".on."))
        };
        let mut squares: f64 = 0.0;
        for &input in self.parameters.iter().filter(is_tie) {
            let width: usize = self.runtime.count(input) / count;
            let mut at: usize = 0;
            self.runtime.visit(input, |weight| {
                squares += if at / width == element { weight * weight } else { 0.0 };
                at += 1;
            });
        }
        squares
    }
}
