//! Ordered categories, as intervals of a latent number.

use super::macros::parameters;
use super::wrappers::Window;
use super::{Distribution, Noise, Normal, Parameter};
use crate::Constraint::{self, Real};
use crate::{Dim, Value};

/// A predictor, and the cutpoints that divide it into categories.
#[derive(Clone, Copy, Debug)]
struct Grading {
    predictor: Value,
    cutpoints: Value,
    cuts: Dim,
    categories: Dim,
}

impl Grading {
    #[track_caller]
    fn new(predictor: Value, cutpoints: Value, cuts: Dim, categories: Dim) -> Self {
        let size: Value = categories.size();
        let fits: Value = size.eq(cuts.size() + 1.0);
        categories.require("size", size, fits, "one more than the number of cutpoints");
        Self { predictor, cutpoints, cuts, categories }
    }

    /// The cutpoints below and above each category. The outermost are infinite.
    fn edges(&self) -> [Value; 2] {
        let Self { cutpoints, cuts, categories, .. } = *self;
        let has_cut_below: Value = categories.positions().gt(0.0);
        let below: Value =
            has_cut_below.select(cutpoints.slice(cuts, -1.0, categories), f64::NEG_INFINITY);
        let has_cut_above: Value = categories.positions().lt(cuts.size());
        let above: Value =
            has_cut_above.select(cutpoints.slice(cuts, 0.0, categories), f64::INFINITY);
        [below, above]
    }

    /// The element of `table` for the category `x`.
    fn at(&self, table: Value, x: Value) -> Value {
        table.look_up(self.categories, x.clamped_to(self.categories))
    }

    fn parameters(&self) -> Vec<Parameter> {
        parameters!(self; predictor: Real, cutpoints: Constraint::Ordered(self.cuts))
    }

    /// The category of the predictor plus `noise`.
    fn grade(&self, noise: Value) -> Value {
        let cuts_below: Value = self.cutpoints.lt(self.predictor + noise).sum(self.cuts);
        cuts_below.clamped_to(self.categories)
    }
}

/// A position along `categories`: how many of the increasing `cutpoints` lie below `predictor` plus
/// standard logistic noise.
///
/// ```
/// use sumout::{Expression, prelude::*};
///
/// let log_prob = Expression::new(|m| {
///     let grades = m.dim("grades", 3);
///     let cuts = m.dim("cuts", 2);
///     let cutpoints = m.constant(cuts, [-1.0, 2.0]);
///     OrderedLogistic::new(0.5, cutpoints, cuts, grades).log_prob(m.input("x", ()))
/// });
/// let found = log_prob.evaluate(&Data::new().with("x", 1))?.value()[0];
/// // The middle grade lies between the two cutpoints.
/// let sigmoid = |x: f64| 1.0 / (1.0 + f64::exp(-x));
/// let expected = sigmoid(2.0 - 0.5) - sigmoid(-1.0 - 0.5);
/// approx::assert_relative_eq!(found.exp(), expected, max_relative = 1e-5);
/// # Ok::<(), sumout::Error>(())
/// ```
#[derive(Clone, Copy, Debug)]
pub struct OrderedLogistic(Grading);

impl OrderedLogistic {
    /// `cutpoints` lie along `cuts`, which has one position fewer than `categories`.
    #[track_caller]
    pub fn new(
        predictor: impl Into<Value>,
        cutpoints: Value,
        cuts: impl Into<Dim>,
        categories: impl Into<Dim>,
    ) -> Self {
        Self(Grading::new(predictor.into(), cutpoints, cuts.into(), categories.into()))
    }
}

impl Distribution for OrderedLogistic {
    fn support(&self) -> Constraint {
        Constraint::Category(self.0.categories)
    }

    fn log_density(&self, x: Value) -> Value {
        let predictor: Value = self.0.predictor;
        let [below, above] = self.0.edges();
        // The difference of two sigmoids as a product, which neither underflows nor cancels.
        let at = |table: Value| self.0.at(table, x);
        // A cutpoint that is not there costs nothing, even if the predictor is infinite too.
        let cost = |cut: Value, excess: Value| cut.is_finite().select(excess.softplus(), 0.0);
        at((-(below - above).exp_m1()).ln())
            - cost(at(above), predictor - at(above))
            - cost(at(below), at(below) - predictor)
    }

    fn parameters(&self) -> Vec<Parameter> {
        self.0.parameters()
    }

    fn draw(&self, noise: &Noise) -> Option<Value> {
        Some(self.0.grade(noise.uniform().logit()))
    }
}

/// Like [`OrderedLogistic`], with standard normal noise.
///
/// ```
/// use sumout::{Expression, prelude::*};
///
/// let log_prob = Expression::new(|m| {
///     let grades = m.dim("grades", 3);
///     let cuts = m.dim("cuts", 2);
///     let cutpoints = m.constant(cuts, [-0.5, 1.5]);
///     OrderedProbit::new(0.5, cutpoints, cuts, grades).log_prob(m.input("x", ()))
/// });
/// let found = log_prob.evaluate(&Data::new().with("x", 1))?.value()[0];
/// // The middle grade lies within one standard deviation of the predictor.
/// approx::assert_relative_eq!(found.exp(), 0.682_689, max_relative = 1e-5);
/// # Ok::<(), sumout::Error>(())
/// ```
#[derive(Clone, Copy, Debug)]
pub struct OrderedProbit(Grading);

impl OrderedProbit {
    /// `cutpoints` lie along `cuts`, which has one position fewer than `categories`.
    #[track_caller]
    pub fn new(
        predictor: impl Into<Value>,
        cutpoints: Value,
        cuts: impl Into<Dim>,
        categories: impl Into<Dim>,
    ) -> Self {
        Self(Grading::new(predictor.into(), cutpoints, cuts.into(), categories.into()))
    }
}

impl Distribution for OrderedProbit {
    fn support(&self) -> Constraint {
        Constraint::Category(self.0.categories)
    }

    fn log_density(&self, x: Value) -> Value {
        let predictor: Value = self.0.predictor;
        // A cutpoint that is not there stays infinite, even if the predictor is infinite too.
        let [low, high] = self.0.edges().map(|edges| {
            let cut: Value = self.0.at(edges, x);
            cut.is_finite().select(cut - predictor, cut)
        });
        Window::new(&Normal::new(0.0, 1.0), low, high).log_mass()
    }

    fn parameters(&self) -> Vec<Parameter> {
        self.0.parameters()
    }

    fn draw(&self, noise: &Noise) -> Option<Value> {
        Some(self.0.grade(noise.normal()))
    }
}
