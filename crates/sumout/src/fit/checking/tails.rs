//! Whether the posterior has mass beyond the guide's reach, such as a shelf where the data no longer
//! tell values apart. Weights miss that, since the guide never draws there, but a short walk of MCMC
//! from the fit does not (Wang, Kasprzak and Huggins, 2023).

use sumout_ir::random::Key;
use sumout_ir::{DimId, NodeId};
use sumout_model::record::{Site, SiteKind};
use sumout_model::{Result, WarningKind};
use sumout_objective::WholeLoss;
use sumout_optimise::{Normal, Point, Subspace, walk};
use sumout_runtime::Query;
use sumout_stats::Weighted;

use super::report::Check;
use crate::array::named_sizes;
use crate::fit::converging::{Centres, Effort, Landscape, Watcher, unless_too_large};
use crate::fit::state::Fit;
use crate::store::element_name;

const MOST_GRADIENTS: usize = 40_000;
/// A shorter walk would hardly leave the guide.
const FEWEST_GRADIENTS: usize = 2000;
/// There is at most one draw for so many gradients.
const GRADIENTS_PER_DRAW: usize = 10;
const DRAWS_OF_THE_GUIDE: u64 = 4000;
/// A walk is noisy, so it may be wider than weights may.
const MOST_RATIO: f64 = 1.45;

/// The moments of each element of each latent.
type Spreads = Vec<Vec<Weighted>>;

impl Fit {
    /// `shape` is near the posterior, in the coordinates of `centres`.
    pub(super) fn judge_tails(
        &mut self,
        whole: &WholeLoss,
        centres: &Centres,
        shape: &Normal,
        check: &mut Check,
    ) -> Result<()> {
        let affordable = (0.5 * Effort::new(&self.runtime, whole).cheap_passes()) as usize;
        let gradients: usize = affordable.min(MOST_GRADIENTS);
        if !centres.is_plain || gradients < FEWEST_GRADIENTS {
            return Ok(());
        }
        let widest = self.widest_element(whole, centres, shape, gradients);
        let Some((element, ratio)) = unless_too_large(widest.map(Some))? else { return Ok(()) };
        if ratio > MOST_RATIO {
            let message = format!(
                "the posterior has a tail that the guide never reaches, and a short run of MCMC finds \
                 {ratio:.1} times the guide's spread; try a firmer prior, or NUTS"
            );
            check.warn(WarningKind::Approximation, &element, message);
        } else {
            check.notes.push("A short run of MCMC found no tail that matters beyond them.".into());
        }
        Ok(())
    }

    /// The element whose spread on a walk is the largest multiple of the guide's, and that multiple.
    fn widest_element(
        &mut self,
        whole: &WholeLoss,
        centres: &Centres,
        shape: &Normal,
        gradients: usize,
    ) -> Result<(String, f64)> {
        let sites = whole.joint.guide.iter().map(|member| &member.site);
        let sites: Vec<&Site> = sites.filter(|site| site.kind != SiteKind::Factor).collect();
        let values: Vec<NodeId> = sites.iter().map(|site| site.value).collect();
        let orders: Vec<Vec<DimId>> = sites.iter().map(|site| site.order().to_vec()).collect();
        let sizes = self.runtime.sizes();
        let empty: Spreads =
            orders.iter().map(|order| vec![Weighted::default(); sizes.count(order)]).collect();

        let Centres { layout, axes, cleared, .. } = centres;
        let origin: Vec<f64> = layout.read(&self.runtime)?;
        let key = Key::new(self.state.seed, u64::MAX - 3);
        let loss = WholeLoss { shown: values.clone(), ..whole.clone() }.at_centres(cleared);
        let held: usize = axes.len() * (axes.len() + gradients / GRADIENTS_PER_DRAW);
        let mut walked: Spreads = empty.clone();
        self.on_landscape(loss, layout, held, &mut Watcher::absent(), |landscape| {
            let surface = &mut Subspace::new(landscape, axes, &origin, &[]);
            for draw in walk(surface, shape, gradients, key) {
                Point::at(&mut Subspace::new(landscape, axes, &origin, &[]), draw);
                add_shown(landscape, &orders, &mut walked);
            }
        })?;
        let guided: Spreads = self.spreads_of_guide(whole, values, &orders, empty)?;

        let mut widest: (String, f64) = (String::new(), 0.0);
        for (number, site) in sites.iter().enumerate() {
            let dims = named_sizes(&whole.graph, &orders[number], self.runtime.sizes());
            for (at, (walked, guided)) in walked[number].iter().zip(&guided[number]).enumerate() {
                let ratio: f64 = walked.sd() / guided.sd();
                if ratio.is_finite() && ratio > widest.1 {
                    widest = (element_name(&site.name, &dims, self.runtime.labels(), at), ratio);
                }
            }
        }
        Ok(widest)
    }

    /// Adds draws of `values` to their `spreads`.
    fn spreads_of_guide(
        &mut self,
        whole: &WholeLoss,
        values: Vec<NodeId>,
        orders: &[Vec<DimId>],
        mut spreads: Spreads,
    ) -> Result<Spreads> {
        let seed: u64 = self.state.seed;
        self.runtime.query(Query::new(whole.graph.clone(), values), |query| {
            for draw in 0..DRAWS_OF_THE_GUIDE {
                query.run(0, Key::new(seed, draw));
                for (output, (order, own)) in orders.iter().zip(&mut spreads).enumerate() {
                    query.visit(output, order, |at, element| own[at].add(element, 1.0));
                }
            }
            Ok(spreads)
        })
    }
}

/// Adds the latents at the `landscape`'s last position to their `spreads`.
fn add_shown(landscape: &mut Landscape, orders: &[Vec<DimId>], spreads: &mut Spreads) {
    for (number, (order, own)) in orders.iter().zip(spreads).enumerate() {
        landscape.visit_shown(number, order, |at, element| own[at].add(element, 1.0));
    }
}
