//! Where a step's time goes.

use std::collections::BTreeMap;
use std::fmt;
use std::time::Instant;

use sumout_model::{ErrorKind, Result, new_error};
use sumout_plan::text::{extents, table};
use sumout_plan::{Plan, Region, RegionTime};

use crate::Fit;
use crate::array::named_sizes;

const ROWS_SHOWN: usize = 12;
/// How many of a region's sites and operations the table names.
const NAMES_SHOWN: usize = 4;

/// Where the time of a step goes. It prints as a table of the slowest regions and one of the slowest sites,
/// or of all with `{:#}`. Every time is in seconds for one step, and every list starts with the slowest.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Profile {
    /// The whole step.
    pub seconds: f64,
    /// The fused loops.
    pub regions: Vec<RegionProfile>,
    /// Each site or parameter with its share of the regions; the name is empty for shared work.
    pub sites: Vec<(String, f64)>,
}

/// One fused loop of a [`Profile`].
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct RegionProfile {
    /// Its time.
    pub seconds: f64,
    /// How often it runs in a step: once, or for each turn of the loops around it.
    pub runs: f64,
    /// The name and size of each dimension of its widest operation, in one run.
    pub dims: Vec<(String, usize)>,
    /// Its time by site.
    pub sites: Vec<(String, f64)>,
    /// Its time by operation. Their names may change.
    pub operations: Vec<(String, f64)>,
}

fn ranked(shares: impl Iterator<Item = (String, f64)>) -> Vec<(String, f64)> {
    let mut totals = BTreeMap::<String, f64>::new();
    shares.for_each(|(name, seconds)| *totals.entry(name).or_default() += seconds);
    let mut totals = Vec::from_iter(totals);
    totals.sort_by(|a, b| b.1.total_cmp(&a.1));
    totals
}

impl RegionProfile {
    fn new(
        plan: &Plan,
        region: &Region,
        time: &RegionTime,
        sizes: &sumout_ir::Sizes,
        steps: f64,
    ) -> Self {
        let seconds = time.seconds / steps;
        let busy = time.instructions.iter().sum::<f64>();
        let share = |own: f64| {
            if busy > 0.0 { seconds * own / busy } else { seconds / time.instructions.len() as f64 }
        };
        let each = || region.instructions.iter().zip(time.instructions.iter().copied().map(share));
        let widest = region
            .instructions
            .iter()
            .map(|instruction| &instruction.loop_dims)
            .max_by_key(|dims| sizes.count(dims));
        Self {
            seconds,
            runs: time.runs as f64 / steps,
            dims: widest.map(|dims| named_sizes(&plan.graph, dims, sizes)).unwrap_or_default(),
            sites: ranked(each().map(|(instruction, seconds)| {
                (
                    plan.graph
                        .origin_of(instruction.node)
                        .site
                        .as_deref()
                        .unwrap_or_default()
                        .into(),
                    seconds,
                )
            })),
            operations: ranked(
                each().map(|(instruction, seconds)| (plan.name_of(instruction), seconds)),
            ),
        }
    }
}

impl Fit {
    /// Takes `steps` steps, at least one, and times their parts. The clocks slow a small model down. It needs
    /// the device `cpu`.
    pub fn profile(&mut self, steps: u64) -> Result<Profile> {
        let plan = self.session.loaded()?;
        let versions = self.session.versions();
        let steps = steps.max(1);
        if self.session.machine.take_times(plan, true).is_none() {
            let message = "only the device `cpu` times its regions; build the fit there, or use this device's own profiler";
            return new_error(ErrorKind::Device, message)
                .site(&self.session.resources.device.to_string())
                .fail();
        }
        let started = Instant::now();
        let outcome = self.run(steps);
        let seconds = started.elapsed().as_secs_f64() / steps as f64;
        let plan = self.session.loaded()?;
        let times = self.session.machine.take_times(plan, false).unwrap_or_default();
        // A step that gives up a shortcut moves to another plan.
        if outcome.map(|_| self.session.versions())? != versions {
            return self.profile(steps);
        }
        let plan = self.session.schedule();
        let sizes = self.session.sizes();
        let timed = plan.regions().zip(&times).filter(|(_, time)| time.runs > 0);
        let mut regions: Vec<RegionProfile> = timed
            .map(|(region, time)| RegionProfile::new(plan, region, time, sizes, steps as f64))
            .collect();
        regions.sort_by(|a, b| b.seconds.total_cmp(&a.seconds));
        Ok(Profile {
            seconds,
            sites: ranked(regions.iter().flat_map(|region| region.sites.clone())),
            regions,
        })
    }
}

impl fmt::Display for Profile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (rows, names) =
            if f.alternate() { (usize::MAX, usize::MAX) } else { (ROWS_SHOWN, NAMES_SHOWN) };
        let time = |seconds: f64| {
            vec![
                format!("{:.1} µs", 1e6 * seconds),
                format!("{:.0}%", 100.0 * seconds / self.seconds),
            ]
        };
        let named = |name: &str| if name.is_empty() { "(shared)" } else { name }.to_owned();
        let region = |region: &RegionProfile| {
            let list = |shares: &[(String, f64)]| {
                let shown = shares.iter().take(names).map(|(name, seconds)| {
                    format!("{} {:.0}%", named(name), 100.0 * seconds / region.seconds)
                });
                shown.collect::<Vec<_>>().join(", ")
            };
            [
                time(region.seconds),
                vec![
                    format!("{:.0}", region.runs),
                    extents(&region.dims),
                    list(&region.sites),
                    list(&region.operations),
                ],
            ]
            .concat()
        };
        table(
            f,
            &[">time", ">share", ">runs", "dimensions", "sites", "operations"],
            self.regions.iter().take(rows).map(region),
        )?;
        writeln!(f)?;
        table(
            f,
            &[">time", ">share", "site"],
            self.sites
                .iter()
                .take(rows)
                .map(|(name, seconds)| [time(*seconds), vec![named(name)]].concat()),
        )?;
        write!(f, "{} for a step of {} regions", time(self.seconds)[0], self.regions.len())
    }
}
