//! Finds inputs whose differences are too small, beside their size, for f32.
//!
//! It looks at a bounded sample of each input, and leaves ordinary numbers after two or three, so
//! neither large data nor a stream of batches pays for it.

use sumout_ir::{InputId, Op, Sizes, Ty, row_major};

use super::elements::Binding;
use crate::recorded::{Record, SiteKind};
use crate::{Warning, WarningKind, new_warning};

/// Of a table, how many columns are looked at,
const MOST_COLUMNS: usize = 256;
/// and in each, how many pairs of neighbours.
const MOST_PAIRS: usize = 32;

/// The range of a sample should span this many steps of f32.
const FEWEST_STEPS: f64 = 2000.0;
/// A sample of fewer numbers than this may be narrow by chance,
const FAIR_SAMPLE: usize = 16;
/// so it need span only this many steps.
const FEWEST_STEPS_OF_FEW: f64 = 16.0;
/// Differences below this share of a number come from rounding in f64.
const NOISE: f64 = 1e-13;
/// Above this, f32 lacks some whole numbers.
const LARGEST_EXACT: f64 = (1 << f32::MANTISSA_DIGITS) as f64;

/// The distance from `number` to the next larger one in f32.
pub fn step_of_f32(number: f64) -> f64 {
    let size = number.abs() as f32;
    f64::from(size.next_up() - size)
}

/// A warning for each input of `binding` that f32 cannot resolve.
pub fn beyond_f32(record: &Record, binding: &Binding) -> Vec<Warning> {
    let graph = &record.graph;
    let mut warnings = Vec::new();
    for (input, source) in &binding.inputs {
        let declared = graph.input(*input);
        if graph[declared.node].ty != Ty::Float {
            continue;
        }
        let mut samples = narrow_columns(record, *input, &binding.sizes, &**source);
        let Some(sample) =
            samples.find(|sample| sample.is_too_fine(|| is_observed(record, *input)))
        else {
            continue;
        };
        let message = format!(
            "its numbers are near {:.6e} and differ by about {:.1e}, but f32 moves there in steps \
             of {:.1e}; centre them before they go into the data, or use `Precision::F64`",
            sample.least,
            sample.greatest - sample.least,
            step_of_f32(sample.size())
        );
        warnings.push(new_warning(WarningKind::Precision, &declared.name, message));
    }
    warnings.extend(of_near_pair(record, binding));
    warnings
}

/// A warning for two large inputs that f32 cannot tell apart well, such as the start and the end of
/// a spell in Unix time.
fn of_near_pair(record: &Record, binding: &Binding) -> Option<Warning> {
    let declared = |input: InputId| record.graph.input(input);
    let places =
        |input: InputId| spread_over(binding.sizes.count(&declared(input).order), MOST_PAIRS);
    let is_large = |input: InputId, source: &dyn Fn(usize) -> f64| {
        let first = places(input).map(source).find(|number| number.abs() > 0.0);
        first.is_some_and(|number| number.abs() > LARGEST_EXACT)
    };
    let large = || binding.inputs.iter().filter(|(input, source)| is_large(*input, &**source));
    for (at, (first, of_first)) in large().enumerate() {
        let alike =
            large().skip(at + 1).filter(|(own, _)| declared(*own).order == declared(*first).order);
        for (second, of_second) in alike {
            let steps =
                |at: usize| (of_first(at) - of_second(at)).abs() / step_of_f32(of_first(at));
            let widest = places(*first).map(steps).fold(0.0, f64::max);
            if widest > 0.0 && widest < FEWEST_STEPS {
                let message = format!(
                    "it differs from `{}` by at most {widest:.1} steps of f32; subtract them \
                     before they go into the data, or use `Precision::F64`",
                    declared(*second).name
                );
                return Some(new_warning(WarningKind::Precision, &declared(*first).name, message));
            }
        }
    }
    None
}

/// Whether a continuous site observes `input`, or some rows of it. Its location must then be as
/// large as the input, and be fitted as finely.
fn is_observed(record: &Record, input: InputId) -> bool {
    let graph = &record.graph;
    let node = graph.input(input).node;
    let observed = record.model.iter().filter(|site| site.kind == SiteKind::Observed);
    observed.filter(|site| site.is_continuous).any(|site| {
        let value = &graph[site.value];
        site.value == node || (matches!(value.op, Op::Gather(_)) && value.args[0] == node)
    })
}

/// Samples of the columns that are not plainly wide enough. A column runs along the input's
/// longest dimension.
fn narrow_columns<'a>(
    record: &Record,
    input: InputId,
    sizes: &Sizes,
    source: &'a dyn Fn(usize) -> f64,
) -> impl Iterator<Item = Sample> + use<'a> {
    let order = &record.graph.input(input).order;
    let longest = order.iter().rev().max_by_key(|&&dim| sizes[dim]);
    let len = longest.map_or(1, |&dim| sizes[dim]);
    let stride = longest.map_or(1, |&dim| row_major(order, sizes, dim));
    let columns = if len < 2 { 0 } else { sizes.count(order) / len };
    spread_over(columns, MOST_COLUMNS).filter_map(move |column| {
        let first = column / stride * stride * len + column % stride;
        Sample::if_narrow(len, |at| source(first + at * stride))
    })
}

/// At most `most` positions, spread evenly over `len`.
fn spread_over(len: usize, most: usize) -> impl Iterator<Item = usize> {
    let count = len.min(most);
    (0..count).map(move |at| at * len / count)
}

/// What some numbers of one column show. Zeros are left out, since they may be padding.
struct Sample {
    count: usize,
    least: f64,
    greatest: f64,
    /// Whether f32 changes any of them.
    is_rounded: bool,
    /// How many pairs of neighbours differ,
    differing: usize,
    /// and how many of those are equal in f32.
    collapsed: usize,
}

impl Sample {
    /// None if the column is soon seen to be wide, or to be constant.
    fn if_narrow(len: usize, element: impl Fn(usize) -> f64) -> Option<Self> {
        let mut this = Self {
            count: 0,
            least: f64::INFINITY,
            greatest: f64::NEG_INFINITY,
            is_rounded: false,
            differing: 0,
            collapsed: 0,
        };
        for at in spread_over(len / 2, MOST_PAIRS) {
            this.add_pair(element(2 * at), element(2 * at + 1));
            if this.size() <= LARGEST_EXACT && this.range() > this.size() / 1000.0 {
                return None;
            }
        }
        this.add(element(len - 1));
        (this.range() > NOISE * this.size()).then_some(this)
    }

    fn add_pair(&mut self, first: f64, second: f64) {
        self.add(first);
        self.add(second);
        if (first - second).abs() > NOISE * first.abs() {
            self.differing += 1;
            self.collapsed += usize::from(first as f32 == second as f32);
        }
    }

    fn add(&mut self, number: f64) {
        if number.is_normal() {
            self.count += 1;
            self.least = self.least.min(number);
            self.greatest = self.greatest.max(number);
            self.is_rounded |= f64::from(number as f32) != number;
        }
    }

    fn range(&self) -> f64 {
        self.greatest - self.least
    }

    fn size(&self) -> f64 {
        self.greatest.max(-self.least)
    }

    fn is_too_fine(&self, is_observed: impl Fn() -> bool) -> bool {
        let steps = self.range() / step_of_f32(self.size());
        let fewest = if self.count < FAIR_SAMPLE { FEWEST_STEPS_OF_FEW } else { FEWEST_STEPS };
        let neighbours_collapse = 4 * self.collapsed > self.differing;
        neighbours_collapse || (steps < fewest && (self.is_rounded || is_observed()))
    }
}
