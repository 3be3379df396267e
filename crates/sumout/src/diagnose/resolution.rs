//! Finds parameters that have grown too large for f32 to fit: an optimiser's step, or a guide's
//! noise, is then lost in rounding, and the fit stands still as if it had converged.

use sumout_ir::{InputId, Precision};
use sumout_model::bind::step_of_f32;
use sumout_model::{WarningKind, new_warning};
use sumout_objective::{Meaning, Trained, Update};
use sumout_runtime::Runtime;

/// Below this size, a parameter is resolved to a ten-thousandth, and no step that is lost matters.
const LARGE: f64 = 1024.0;

/// Steps pass between two looks: at least this many,
const FEWEST_STEPS: u64 = 100;
/// and one for every so many elements of the parameters, so that looking costs a step nothing.
const ELEMENTS_PER_STEP: usize = 100;
/// Parameters of this many elements are cheap to look at beside any query.
const FEW_ELEMENTS: usize = 100_000;

/// Watches the parameters of one fit.
pub struct Resolution {
    /// How many elements the parameters have.
    elements: usize,
    /// The input of each optimiser's learning rate.
    rates: Vec<InputId>,
    /// The largest learning rate so far. A rate that has decayed is small on purpose.
    rate: f64,
    /// How many steps the fit had taken at the last look.
    looked_at: u64,
    /// The parameters that have a warning.
    doubted: Vec<InputId>,
}

/// Something that rounding loses beside a parameter of this `size`.
struct Loss {
    size: f64,
    what: &'static str,
    amount: f64,
}

/// The element of a parameter that is furthest from 0.
struct Largest {
    at: usize,
    size: f64,
}

impl Resolution {
    pub fn new(runtime: &Runtime) -> Self {
        let record = runtime.record();
        let count = |input: InputId| runtime.count(input);
        let elements = record.parameters.iter().map(|parameter| count(parameter.id)).sum();
        let is_rate = |&input: &InputId| &*record.graph.input(input).name == "(rate)";
        let rates = record.graph.input_ids().filter(is_rate).collect();
        Self { elements, rates, rate: 0.0, looked_at: 0, doubted: Vec::new() }
    }

    /// Takes note of a setting that an update uses.
    pub fn note_setting(&mut self, input: InputId, value: f64) {
        if self.rates.contains(&input) {
            self.rate = self.rate.max(value);
        }
    }

    /// Whether a fit that has taken `steps` has gone on long enough for another look.
    pub fn is_due(&self, steps: u64) -> bool {
        let gap =
            FEWEST_STEPS.max(self.looked_at / 8).max((self.elements / ELEMENTS_PER_STEP) as u64);
        steps.abs_diff(self.looked_at) >= gap
    }

    /// Whether a look is worth its time before a query.
    pub fn is_due_for_query(&self, steps: u64) -> bool {
        self.is_due(steps) || (steps != self.looked_at && self.elements <= FEW_ELEMENTS)
    }

    /// Warns of each parameter that f32 cannot resolve, and takes back the warnings that no longer
    /// hold, as when a guide has widened. It allocates only when it has something new to say.
    pub fn look(&mut self, runtime: &mut Runtime, update: &Update, steps: u64) {
        self.looked_at = steps;
        if runtime.precision() != Precision::F32 {
            return;
        }
        for trained in update.trained() {
            let name = runtime.graph().input(trained.parameter).name.clone();
            let known = self.doubted.iter().position(|&input| input == trained.parameter);
            match (self.find_loss(runtime, update, trained), known) {
                (Some(Loss { size, what, amount }), None) => {
                    let step = step_of_f32(size);
                    let message = format!(
                        "it has reached {size:.6e}, where f32 moves in steps of {step:.1e}, too \
                         coarse for the {what} of {amount:.1e}; centre and scale the data so that \
                         it is near 0, or use `Precision::F64`"
                    );
                    runtime.warn(new_warning(WarningKind::Precision, &name, message));
                    self.doubted.push(trained.parameter);
                }
                (None, Some(at)) => {
                    runtime.withdraw(WarningKind::Precision, &name);
                    self.doubted.remove(at);
                }
                _ => {}
            }
        }
    }

    fn find_loss(&self, runtime: &Runtime, update: &Update, trained: &Trained) -> Option<Loss> {
        let Largest { at, size } = largest(runtime, trained.parameter);
        if size < LARGE {
            return None;
        }
        let smallest_resolved = 2.0 * step_of_f32(size);
        let is_adam: bool = update.is_adam(trained);
        if is_adam && !update.is_rescaled() && 0.0 < self.rate && self.rate < smallest_resolved {
            return Some(Loss { size, what: "learning rate", amount: self.rate });
        }
        let Meaning::Location(log_scale) = trained.meaning else { return None };
        let scale = element(runtime, log_scale, at).exp();
        (scale < smallest_resolved).then_some(Loss { size, what: "guide's scale", amount: scale })
    }
}

fn largest(runtime: &Runtime, parameter: InputId) -> Largest {
    let mut largest = Largest { at: 0, size: 0.0 };
    let mut at = 0;
    runtime.visit(parameter, |element| {
        if element.abs() > largest.size {
            largest = Largest { at, size: element.abs() };
        }
        at += 1;
    });
    largest
}

/// Element number `wanted` of `parameter`, or its last if it has fewer.
fn element(runtime: &Runtime, parameter: InputId, wanted: usize) -> f64 {
    let mut found = f64::NAN;
    let mut at = 0;
    runtime.visit(parameter, |element| {
        if at <= wanted {
            found = element;
        }
        at += 1;
    });
    found
}
