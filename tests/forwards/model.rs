//! A case as a model and a fit of the engine.

use std::collections::BTreeMap;

use sumout::prelude::*;
use sumout::{Dim, Plate, Scope};

use crate::case::{Case, Masking};
use crate::data::Selection;
use crate::description::{CATEGORY_OFFSETS, Family, Level, Link, input_name, mask_name, site_name};

/// A fit that takes no step, so that its guide is known.
pub fn fit(case: &Case) -> sumout::Result<Fit> {
    let data = Selection::FITTED.data(case);
    let mut point = AutoDelta::new();
    let mut normal = AutoNormal::new();
    for (&id, site) in &case.description.sites {
        if site.is_continuous_latent() {
            // Padding is far from every other value, so that reading it shows.
            let centres = Selection::FITTED.column(case, id, 50.0, |cell| cell.value);
            point = point.start_at(&site_name(id), centres.clone());
            normal = normal.start_at(&site_name(id), centres);
        }
    }
    let model = |m: &Trace| trace(case, m);
    let seed = case.description.seed;
    match case.description.guide_scale {
        Some(scale) => {
            Svi::new(model, normal.start_scale(scale)).seed(seed).threads(1).build(&data)
        }
        None => Svi::new(model, point).seed(seed).threads(1).build(&data),
    }
}

pub fn trace(case: &Case, m: &Trace) {
    let mut writer = Writer::new(case, m);
    let sites = case.description.sites.keys().copied();
    let (mut steps, others): (Vec<_>, Vec<_>) =
        sites.partition(|&id| case.site(id).level == Level::Step);
    others.into_iter().for_each(|id| writer.write(id));

    let terms = case.description.sites.values().flat_map(|site| &site.terms);
    let mut carried: Vec<usize> =
        terms.filter(|term| term.link == Link::CarriedLag).map(|term| term.parent).collect();
    carried.sort_unstable();
    carried.dedup();
    let outside = steps.split_off(count_inside_scan(case, &steps, &carried));
    if !carried.is_empty() {
        let start: Vec<Value> = carried.iter().map(|&id| writer.zero(id)).collect();
        let states = writer.time.unwrap().scan(start, |before| {
            writer.lags = carried.iter().copied().zip(before).collect();
            steps.iter().for_each(|&id| writer.write(id));
            carried.iter().map(|id| writer.values[id]).collect()
        });
        writer.values.extend(carried.iter().copied().zip(states));
    }
    outside.into_iter().for_each(|id| writer.write(id));
}

/// The fewest of `steps` that the scan must hold. The rest see only the states that it returns.
fn count_inside_scan(case: &Case, steps: &[usize], carried: &[usize]) -> usize {
    let may_leave = |id: &usize, inside: &[usize]| {
        let mut terms = case.site(*id).terms.iter();
        !carried.contains(id)
            && terms.all(|term| match term.link {
                Link::Direct => !inside.contains(&term.parent) || carried.contains(&term.parent),
                Link::CarriedLag => false,
                Link::SlicedLag => true,
            })
    };
    let suffices = |&count: &usize| steps[count..].iter().all(|id| may_leave(id, &steps[..count]));
    (0..=steps.len()).find(suffices).unwrap()
}

struct Writer<'a> {
    case: &'a Case,
    m: &'a Trace,
    kinds: Dim,
    rows: Plate,
    batch: Option<Plate>,
    /// The rows or their minibatch, with any weights.
    weighted: Scope,
    groups: Option<Plate>,
    time: Option<Plate>,
    values: BTreeMap<usize, Value>,
    lags: BTreeMap<usize, Value>,
}

impl<'a> Writer<'a> {
    fn new(case: &'a Case, m: &'a Trace) -> Self {
        let description = &case.description;
        let rows = m.plate("rows", ..);
        let groups = description.has_level(Level::Group).then(|| m.plate("groups", ..));
        if let Some(groups) = groups {
            // The data have it, whether or not a site reads it.
            m.indices("group", rows, groups);
        }
        let batch = description.has_minibatch.then(|| rows.subsample("batch", 2));
        let pick = |value: Value| batch.map_or(value, |batch| value.at(batch));
        let mut weighted: Scope = batch.unwrap_or(rows).into();
        if description.has_weights {
            weighted = weighted.scale(pick(m.input("weights", rows)));
        }
        let mut time = description.has_level(Level::Step).then(|| weighted.plate("time", ..));
        if description.is_ragged {
            time = time.map(|time| time.lengths(pick(m.input("lengths", rows))));
        }
        Self {
            case,
            m,
            kinds: m.dim("kinds", CATEGORY_OFFSETS.len()),
            rows,
            batch,
            weighted,
            groups,
            time,
            values: BTreeMap::new(),
            lags: BTreeMap::new(),
        }
    }

    /// Declares an input at a level, and takes the minibatch's rows of it.
    fn read(&self, level: Level, declare: impl Fn(&[Dim]) -> Value) -> Value {
        let value = match level {
            Level::Global => return declare(&[]),
            Level::Group => return declare(&[self.groups.unwrap().dim()]),
            Level::Row => declare(&[self.rows.dim()]),
            Level::Step => declare(&[self.rows.dim(), self.time.unwrap().dim()]),
        };
        self.batch.map_or(value, |batch| value.at(batch))
    }

    fn observations(&self, id: usize) -> Value {
        let site = self.case.site(id);
        self.read(site.level, |dims| match site.family {
            Family::Categorical => self.m.indices(&site_name(id), dims, self.kinds),
            _ => self.m.input(&site_name(id), dims),
        })
    }

    fn zero(&self, id: usize) -> Value {
        let site = self.case.site(id);
        match site.family {
            Family::Categorical => self.kinds.index(0),
            Family::Bernoulli if !site.is_observed => Value::from(false),
            _ => Value::from(0.0),
        }
    }

    fn predictor(&self, id: usize) -> Value {
        let site = self.case.site(id);
        let mut sum = Value::from(site.intercept);
        if let Some(slope) = site.slope {
            sum += slope * self.read(site.level, |dims| self.m.input(&input_name(id), dims));
        }
        for term in &site.terms {
            let mut parent = match term.link {
                Link::Direct => self.values[&term.parent],
                Link::CarriedLag => self.lags[&term.parent],
                Link::SlicedLag => {
                    let time = self.time.unwrap();
                    self.observations(term.parent).slice(time, -1.0, time)
                }
            };
            if self.case.site(term.parent).level == Level::Group && site.level > Level::Group {
                let groups = self.groups.unwrap();
                parent =
                    parent.at(self.read(Level::Row, |rows| self.m.indices("group", rows, groups)));
            }
            sum += term.coefficient * parent;
        }
        sum
    }

    fn scope(&self, id: usize) -> Scope {
        let level = self.case.site(id).level;
        let scope: Scope = match level {
            Level::Global => **self.m,
            Level::Group => self.groups.unwrap().into(),
            Level::Row => self.weighted,
            Level::Step => self.time.unwrap().into(),
        };
        match self.case.masking(id) {
            Masking::None => scope,
            Masking::Present => scope.mask(self.read(level, |d| self.m.present(&site_name(id), d))),
            Masking::Flags => {
                if self.case.site(id).is_observed {
                    // An index may be missing only if the model asks where it is.
                    self.read(level, |dims| self.m.present(&site_name(id), dims));
                }
                scope.mask(self.read(level, |dims| self.m.flags(&mask_name(id), dims)))
            }
        }
    }

    fn write(&mut self, id: usize) {
        let predictor = self.predictor(id);
        let value = match self.case.site(id).family {
            Family::Deterministic => self.m.deterministic(&site_name(id), predictor),
            Family::Normal { scale } => self.site(id, Normal::new(predictor, scale)),
            Family::Bernoulli => self.site(id, Bernoulli::logits(predictor)),
            Family::Categorical => {
                let kind = self.kinds.positions();
                let [first, second, third] = CATEGORY_OFFSETS;
                let offsets = kind.eq(0.0).select(first, kind.eq(1.0).select(second, third));
                self.site(id, Categorical::logits((kind - 1.0) * predictor + offsets, self.kinds))
            }
        };
        self.values.insert(id, value);
    }

    fn site(&self, id: usize, distribution: impl Distribution) -> Value {
        if !self.case.site(id).is_observed {
            return self.scope(id).sample(&site_name(id), distribution);
        }
        let observations = self.observations(id);
        let returned = self.scope(id).observe(&site_name(id), distribution, observations);
        if self.case.description.reads_inputs { observations } else { returned }
    }
}
