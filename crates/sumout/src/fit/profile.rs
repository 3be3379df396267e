//! Where a step's time goes.

use std::collections::BTreeMap;
use std::fmt;
use std::path::Path;
use std::time::Instant;

use sumout_ir::{Origin, Sizes};
use sumout_model::{ErrorKind, Result, new_error};
use sumout_plan::text::{extents, table};
use sumout_plan::{Plan, Region, RegionTime};
use sumout_runtime::Doubt;

use super::state::Fit;
use crate::array::named_sizes;

const ROWS_SHOWN: usize = 12;
/// How many of a region's sites and operations the table names.
const NAMES_SHOWN: usize = 4;

/// Where the time of a step goes. It prints as a table of the slowest regions and one of the
/// slowest sites, or of all with `{:#}`. Every time is in seconds for one step, and every list
/// starts with the slowest. Work outside any site is printed under its source line.
///
/// ```
/// use sumout::prelude::*;
///
/// let model = |m: &Trace| _ = m.plate("groups", 1000).sample("effect", Normal::new(0.0, 1.0));
/// let profile = Svi::new(model, AutoNormal::new()).build(&Data::new())?.profile(10)?;
/// assert!(profile.sites.iter().any(|(site, _)| site == "effect"));
/// println!("{profile}");
/// # Ok::<(), sumout::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Profile {
    /// The whole step.
    pub seconds: f64,
    /// Its work over its longest path: the most that any number of cores could speed it up.
    pub parallelism: f64,
    /// The fused loops.
    pub regions: Vec<RegionProfile>,
    /// Each site or parameter with its share of the regions; the name is empty for shared work.
    pub sites: Vec<(String, f64)>,
}

/// One fused loop of a [`Profile`].
///
/// ```
/// use sumout::prelude::*;
///
/// let model = |m: &Trace| _ = m.plate("groups", 1000).sample("effect", Normal::new(0.0, 1.0));
/// let profile = Svi::new(model, AutoNormal::new()).build(&Data::new())?.profile(10)?;
/// let slowest = &profile.regions[0];
/// assert_eq!(slowest.runs, 1.0);
/// println!("{:?} over {:?}", slowest.operations[0], slowest.dims);
/// # Ok::<(), sumout::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct RegionProfile {
    /// Its time.
    pub seconds: f64,
    /// Its work over its longest path.
    pub parallelism: f64,
    /// How often it runs in a step: once, or for each turn of the loops around it.
    pub runs: f64,
    /// The name and size of each dimension of its widest operation, in one run.
    pub dims: Vec<(String, usize)>,
    /// Its time by site.
    pub sites: Vec<(String, f64)>,
    /// Its time by operation. Their names may change.
    pub operations: Vec<(String, f64)>,
    /// Its time as the tables show it; see [`source_of`].
    sources: Vec<(String, f64)>,
}

/// The site that some work belongs to, or else the line of the model that asked for it.
fn source_of(origin: &Origin) -> String {
    match (&origin.site, origin.location) {
        (Some(site), _) => site.to_string(),
        (None, Some(location)) => {
            let file = Path::new(location.file()).file_name().unwrap_or_default();
            format!("{}:{}", file.display(), location.line())
        }
        (None, None) => "(shared)".into(),
    }
}

/// The total for each name, the largest first.
fn ranked(shares: impl IntoIterator<Item = (String, f64)>) -> Vec<(String, f64)> {
    let mut totals = BTreeMap::<String, f64>::new();
    for (name, seconds) in shares {
        *totals.entry(name).or_default() += seconds;
    }
    let mut totals = Vec::from_iter(totals);
    totals.sort_by(|(_, a), (_, b)| b.total_cmp(a));
    totals
}

fn ratio(work: f64, longest_path: f64) -> f64 {
    if longest_path > 0.0 { work / longest_path } else { 1.0 }
}

impl RegionProfile {
    fn new(plan: &Plan, region: &Region, time: &RegionTime, sizes: &Sizes, steps: f64) -> Self {
        let seconds = time.seconds / steps;
        // Instructions are timed on all threads, so they only say how to divide the region's time.
        let busy: f64 = time.instructions.iter().sum();
        let even_share = seconds / time.instructions.len() as f64;
        let mut sites = Vec::new();
        let mut sources = Vec::new();
        let mut operations = Vec::new();
        for (instruction, own) in region.instructions.stream().zip(&time.instructions) {
            let share = if busy > 0.0 { seconds * own / busy } else { even_share };
            let origin: &Origin = plan.graph.origin_of(instruction.node);
            sites.push((origin.site.as_deref().unwrap_or_default().to_owned(), share));
            sources.push((source_of(origin), share));
            operations.push((plan.name_of(&instruction), share));
        }
        let all_dims =
            region.instructions.stream().map(|instruction| instruction.loop_dims.clone());
        let widest = all_dims.max_by_key(|dims| sizes.count(dims));
        Self {
            seconds,
            parallelism: ratio(time.work, time.longest_path),
            runs: time.runs as f64 / steps,
            dims: widest.map(|dims| named_sizes(&plan.graph, &dims, sizes)).unwrap_or_default(),
            sites: ranked(sites),
            operations: ranked(operations),
            sources: ranked(sources),
        }
    }

    /// The first `count` of `shares`, as percentages of the region.
    fn list(&self, shares: &[(String, f64)], count: usize) -> String {
        let item = |(name, seconds): &(String, f64)| {
            format!("{name} {}", percentage(*seconds, self.seconds))
        };
        shares.iter().take(count).map(item).collect::<Vec<_>>().join(", ")
    }
}

impl Fit {
    /// Takes `steps` steps, at least one, and times their parts. The clocks slow a small model
    /// down. It needs the device `cpu`.
    pub fn profile(&mut self, steps: u64) -> Result<Profile> {
        let doubts: Vec<Doubt> = self.runtime.doubts().to_vec();
        let steps = steps.max(1);
        if !self.runtime.load()?.start_timing() {
            let message = "only the device `cpu` times its regions; build the fit there, or use \
                           this device's own profiler";
            let device = self.runtime.resources().device.to_string();
            return new_error(ErrorKind::Device, message).site(&device).fail();
        }
        let started = Instant::now();
        let outcome = self.run(steps);
        let seconds = started.elapsed().as_secs_f64() / steps as f64;
        let times = self.runtime.load()?.stop_timing();
        outcome?;
        // A step that drops a shortcut or tries one again moves to another plan.
        let stage = |doubt: &Doubt| (doubt.drops, doubt.wait.is_some());
        if !self.runtime.doubts().iter().map(stage).eq(doubts.iter().map(stage)) {
            return self.profile(steps);
        }

        let plan = self.runtime.plan();
        let sizes = self.runtime.sizes();
        let timed = plan.regions().zip(&times).filter(|(_, time)| time.runs > 0);
        let mut regions: Vec<RegionProfile> = timed
            .map(|(region, time)| RegionProfile::new(plan, region, time, sizes, steps as f64))
            .collect();
        regions.sort_by(|a, b| b.seconds.total_cmp(&a.seconds));
        let sites = ranked(regions.iter().flat_map(|region| region.sites.clone()));
        let total = |part: fn(&RegionTime) -> f64| times.iter().map(part).sum::<f64>();
        // One thread does all that lies between the regions.
        let between: f64 = (seconds * steps as f64 - total(|time| time.seconds)).max(0.0);
        let parallelism: f64 =
            ratio(between + total(|time| time.work), between + total(|time| time.longest_path));
        Ok(Profile { seconds, parallelism, regions, sites })
    }
}

fn microseconds(seconds: f64) -> String {
    format!("{:.1} µs", 1e6 * seconds)
}

fn percentage(part: f64, whole: f64) -> String {
    format!("{:.0}%", 100.0 * part / whole)
}

impl fmt::Display for Profile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let rows = if f.alternate() { usize::MAX } else { ROWS_SHOWN };
        let names = if f.alternate() { usize::MAX } else { NAMES_SHOWN };
        let regions = self.regions.iter().take(rows).map(|region| {
            vec![
                microseconds(region.seconds),
                percentage(region.seconds, self.seconds),
                format!("{:.0}", region.runs),
                format!("{:.0}", region.parallelism),
                extents(&region.dims),
                region.list(&region.sources, names),
                region.list(&region.operations, names),
            ]
        });
        table(
            f,
            &[">time", ">share", ">runs", ">cores", "dimensions", "sites", "operations"],
            regions,
        )?;
        writeln!(f)?;
        let sources = ranked(self.regions.iter().flat_map(|region| region.sources.clone()));
        let sites = sources.into_iter().take(rows).map(|(source, seconds)| {
            vec![microseconds(seconds), percentage(seconds, self.seconds), source]
        });
        table(f, &[">time", ">share", "site"], sites)?;
        let within: f64 = self.regions.iter().map(|region| region.seconds).sum();
        let outside: String = microseconds((self.seconds - within).max(0.0));
        writeln!(f, "{outside} outside any region, as for drawing or reading rows")?;
        writeln!(f, "its work is {:.1} times its longest path", self.parallelism)?;
        write!(f, "{} for a step of {} regions", microseconds(self.seconds), self.regions.len())
    }
}
