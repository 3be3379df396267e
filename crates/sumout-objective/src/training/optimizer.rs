//! The optimisers' settings.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use sumout_model::{ErrorKind, Result, new_error};

use super::interface::UpdateRule;

/// The most numbers that a user's rule remembers for each element.
pub(super) const MOST_STATES: usize = 64;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Rule {
    Adam,
    AdamW,
    /// With the bound on each entry of the gradient.
    ClippedAdam(f64),
    Sgd,
    /// What `Svi::fit` steps by, unless it is given another.
    Rescaled,
    /// A user's own, with how many numbers it remembers for each element.
    Custom(usize),
}

/// Any of [`Adam`], [`AdamW`], [`ClippedAdam`], [`Sgd`] and [`CustomOptimizer`].
///
/// ```
/// use sumout::Optimizer;
/// use sumout::prelude::*;
///
/// let is_convex = true;
/// let optimizer: Optimizer = if is_convex { Sgd::new(0.5).into() } else { Adam::new(0.1).into() };
/// // The loss is x² / 2, so the gradient is x.
/// let model = |m: &Trace| m.factor("bowl", -0.5 * m.param("x", (), 4.0).square());
/// let mut fit = Svi::new(model, ()).optimizer(optimizer).build(&Data::new())?;
/// fit.step()?;
/// assert_eq!(fit.value("x")?[0], 2.0);
/// # Ok::<(), sumout::Error>(())
/// ```
#[derive(Clone)]
pub struct Optimizer {
    pub(super) rule: Rule,
    pub(super) rate: f64,
    /// For SGD, the momentum.
    pub(super) first_beta: f64,
    pub(super) second_beta: f64,
    pub(super) epsilon: f64,
    pub(super) weight_decay: f64,
    pub(super) rate_decay: f64,
    pub(super) schedule: Option<Arc<dyn Fn(u64) -> f64 + Send + Sync>>,
    /// Set if the rule is [`Rule::Custom`].
    pub(super) custom: Option<Arc<dyn UpdateRule>>,
}

impl fmt::Debug for Optimizer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Optimizer")
            .field("rule", &self.rule)
            .field("rate", &self.rate)
            .finish_non_exhaustive()
    }
}

/// Refuses a setting that is negative or not finite.
pub fn check_not_negative(name: &str, value: f64) -> Result<()> {
    check(name, value, 0.0..f64::INFINITY, "finite and not negative")
}

fn check(name: &str, value: f64, range: Range<f64>, words: &str) -> Result<()> {
    if range.contains(&value) {
        return Ok(());
    }
    let message = format!("the {name} is {value}, but must be {words}");
    new_error(ErrorKind::InvalidSetting, message).fail()
}

impl Optimizer {
    pub(super) fn new(rule: Rule, rate: f64) -> Self {
        Self {
            rule,
            rate,
            first_beta: 0.9,
            second_beta: 0.999,
            epsilon: 1e-8,
            weight_decay: 0.0,
            rate_decay: 1.0,
            schedule: None,
            custom: None,
        }
    }

    pub(super) fn check(&self) -> Result<()> {
        check_not_negative("learning rate", self.rate)?;
        check("first beta or momentum", self.first_beta, 0.0..1.0, "at least 0 and below 1")?;
        check("second beta", self.second_beta, 0.0..1.0, "at least 0 and below 1")?;
        check("epsilon", self.epsilon, 1e-37..f64::INFINITY, "finite and at least 1e-37")?;
        check_not_negative("weight decay", self.weight_decay)?;
        if let Rule::ClippedAdam(bound) = self.rule {
            check_not_negative("bound on the gradient", bound)?;
        }
        if let Rule::Custom(states) = self.rule {
            let allowed: Range<f64> = 0.0..(MOST_STATES + 1) as f64;
            check(
                "rule's `state_count`",
                states as f64,
                allowed,
                &format!("at most {MOST_STATES}"),
            )?;
        }
        check("decay of the rate in one step", self.rate_decay, 0.0..1f64.next_up(), "from 0 to 1")
    }
}

macro_rules! optimizer {
    ($(#[$doc:meta])* $name:ident, |$rate:ident| $settings:expr) => {
        optimizer! { $(#[$doc])* $name }

        impl $name {
            /// The optimiser with this learning rate.
            pub fn new($rate: f64) -> Self {
                Self($settings)
            }
        }
    };
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        #[derive(Clone, Debug)]
        #[must_use]
        pub struct $name(Optimizer);

        impl From<$name> for Optimizer {
            fn from(optimizer: $name) -> Self {
                optimizer.0
            }
        }

        impl $name {
            /// How strongly each unconstrained parameter is pulled towards 0.
            pub fn weight_decay(self, weight_decay: f64) -> Self {
                Self(Optimizer { weight_decay, ..self.0 })
            }

            /// Lowers the rate geometrically, so that it is `rate` after `steps` steps.
            pub fn decay_to(self, rate: f64, steps: u64) -> Self {
                let rate_decay = (rate / self.0.rate).powf(1.0 / steps.max(1) as f64);
                Self(Optimizer { rate_decay, ..self.0 })
            }

            /// Multiplies the rate by `factor` of the number of steps taken so far: a warm-up is
            /// `|step| (step as f64 / 100.0).min(1.0)`.
            pub fn schedule(self, factor: impl Fn(u64) -> f64 + Send + Sync + 'static) -> Self {
                Self(Optimizer { schedule: Some(Arc::new(factor)), ..self.0 })
            }
        }
    };
}

optimizer! {
    /// Adam (Kingma and Ba, 2015), with PyTorch's defaults. Weight decay is added to the gradient.
    ///
    /// ```
    /// use sumout::prelude::*;
    ///
    /// // The loss is x² / 2, so the gradient is x.
    /// let model = |m: &Trace| m.factor("bowl", -0.5 * m.param("x", (), 4.0).square());
    /// let mut fit = Svi::new(model, ()).optimizer(Adam::new(0.5)).build(&Data::new())?;
    /// fit.step()?; // as long as the rate, whatever the gradient's size
    /// assert!((fit.value("x")?[0] - 3.5).abs() < 1e-5);
    /// # Ok::<(), sumout::Error>(())
    /// ```
    Adam, |rate| Optimizer::new(Rule::Adam, rate)
}

optimizer! {
    /// Adam whose weight decay, 0.01 by default, shrinks the parameters directly, as in PyTorch.
    ///
    /// ```
    /// use sumout::prelude::*;
    ///
    /// // The loss is x² / 2, so the gradient is x.
    /// let model = |m: &Trace| m.factor("bowl", -0.5 * m.param("x", (), 4.0).square());
    /// let optimizer = AdamW::new(0.5).weight_decay(0.25);
    /// let mut fit = Svi::new(model, ()).optimizer(optimizer).build(&Data::new())?;
    /// fit.step()?; // shrinks x by an eighth, and then takes Adam's step
    /// assert!((fit.value("x")?[0] - 3.0).abs() < 1e-5);
    /// # Ok::<(), sumout::Error>(())
    /// ```
    AdamW, |rate| Optimizer { weight_decay: 0.01, ..Optimizer::new(Rule::AdamW, rate) }
}

optimizer! {
    /// Pyro's Adam, which clamps each entry of the gradient, adds epsilon before the bias
    /// correction, and decays the rate before each step.
    ///
    /// ```
    /// use sumout::prelude::*;
    ///
    /// // The loss is x² / 2, so the gradient is x.
    /// let model = |m: &Trace| m.factor("bowl", -0.5 * m.param("x", (), 4.0).square());
    /// let optimizer = ClippedAdam::new(0.5).clip(1.0);
    /// let mut fit = Svi::new(model, ()).optimizer(optimizer).build(&Data::new())?;
    /// fit.run(4)?; // each gradient is clamped to 1, so the steps are equal
    /// assert!((fit.value("x")?[0] - 2.0).abs() < 1e-5);
    /// # Ok::<(), sumout::Error>(())
    /// ```
    ClippedAdam, |rate| Optimizer::new(Rule::ClippedAdam(10.0), rate)
}

optimizer! {
    /// Gradient descent, with momentum as in PyTorch. Weight decay is added to the gradient.
    ///
    /// ```
    /// use sumout::prelude::*;
    ///
    /// // The loss is x² / 2, so the gradient is x.
    /// let model = |m: &Trace| m.factor("bowl", -0.5 * m.param("x", (), 4.0).square());
    /// let optimizer = Sgd::new(0.25).momentum(0.5);
    /// let mut fit = Svi::new(model, ()).optimizer(optimizer).build(&Data::new())?;
    /// fit.run(2)?; // by a quarter of 4, and then of 3 + 4 / 2
    /// assert_eq!(fit.value("x")?[0], 1.75);
    /// # Ok::<(), sumout::Error>(())
    /// ```
    Sgd, |rate| Optimizer { first_beta: 0.0, second_beta: 0.0, ..Optimizer::new(Rule::Sgd, rate) }
}

optimizer! {
    /// An optimiser with an [`UpdateRule`] of your own. Weight decay is added to the gradient.
    ///
    /// ```
    /// use sumout::prelude::*;
    /// use sumout::{CustomOptimizer, UpdateRule, UpdateStep};
    ///
    /// struct SignDescent;
    ///
    /// impl UpdateRule for SignDescent {
    ///     fn name(&self) -> &str {
    ///         "sign descent"
    ///     }
    ///
    ///     fn state_count(&self) -> usize {
    ///         0
    ///     }
    ///
    ///     fn update(&self, step: &UpdateStep, _: &mut [Value]) -> Value {
    ///         step.parameter - step.rate * (step.gradient.gt(0.0) - step.gradient.lt(0.0))
    ///     }
    /// }
    ///
    /// let model = |m: &Trace| m.factor("bowl", -0.5 * m.param("x", (), 4.0).square());
    /// let optimizer = CustomOptimizer::new(SignDescent, 1.0).decay_to(0.5, 1);
    /// let mut fit = Svi::new(model, ()).optimizer(optimizer).build(&Data::new())?;
    /// fit.run(3)?;
    /// assert_eq!(fit.value("x")?[0], 4.0 - 1.0 - 0.5 - 0.25);
    /// # Ok::<(), sumout::Error>(())
    /// ```
    CustomOptimizer
}

impl CustomOptimizer {
    /// The optimiser with this rule and learning rate.
    pub fn new(rule: impl UpdateRule, rate: f64) -> Self {
        let settings: Optimizer = Optimizer::new(Rule::Custom(rule.state_count()), rate);
        Self(Optimizer { custom: Some(Arc::new(rule)), ..settings })
    }
}

macro_rules! adaptive {
    ($($name:ident)*) => {$(
        impl $name {
            /// How slowly the means of the gradient and of its square move. The defaults are 0.9
            /// and 0.999.
            pub fn betas(self, first: f64, second: f64) -> Self {
                Self(Optimizer { first_beta: first, second_beta: second, ..self.0 })
            }

            /// What is added to the denominator. The default is 1e-8.
            pub fn epsilon(self, epsilon: f64) -> Self {
                Self(Optimizer { epsilon, ..self.0 })
            }
        }
    )*};
}

adaptive!(Adam AdamW ClippedAdam);

impl ClippedAdam {
    /// The bound on each entry of the gradient, which Pyro calls `clip_norm`. The default is 10.
    pub fn clip(self, bound: f64) -> Self {
        Self(Optimizer { rule: Rule::ClippedAdam(bound), ..self.0 })
    }
}

impl Sgd {
    /// The share of the last step's direction that each step keeps. The default is 0.
    pub fn momentum(self, momentum: f64) -> Self {
        Self(Optimizer { first_beta: momentum, ..self.0 })
    }
}
