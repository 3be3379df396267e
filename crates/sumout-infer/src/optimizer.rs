//! The optimisers' settings.

use std::fmt;
use std::sync::Arc;

use sumout_model::{ErrorKind, Result, new_error};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Rule {
    Adam,
    AdamW,
    /// With the bound on each entry of the gradient.
    ClippedAdam(f64),
    Sgd,
}

/// Any of [`Adam`], [`AdamW`], [`ClippedAdam`] and [`Sgd`].
#[derive(Clone)]
pub struct Optimizer {
    pub(crate) rule: Rule,
    pub(crate) rate: f64,
    /// The first is SGD's momentum.
    pub(crate) betas: (f64, f64),
    pub(crate) epsilon: f64,
    pub(crate) weight_decay: f64,
    pub(crate) rate_decay: f64,
    pub(crate) schedule: Option<Arc<dyn Fn(u64) -> f64 + Send + Sync>>,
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
pub(crate) fn check_not_negative(name: &str, value: f64) -> Result<()> {
    check(name, value, 0.0..f64::INFINITY, "finite and not negative")
}

fn check(name: &str, value: f64, range: std::ops::Range<f64>, words: &str) -> Result<()> {
    if range.contains(&value) {
        Ok(())
    } else {
        new_error(ErrorKind::InvalidSetting, format!("the {name} is {value}, but must be {words}"))
            .fail()
    }
}

impl Optimizer {
    fn new(rule: Rule, rate: f64) -> Self {
        Self {
            rule,
            rate,
            betas: (0.9, 0.999),
            epsilon: 1e-8,
            weight_decay: 0.0,
            rate_decay: 1.0,
            schedule: None,
        }
    }

    pub(crate) fn check(&self) -> Result<()> {
        check_not_negative("learning rate", self.rate)?;
        check("first beta or momentum", self.betas.0, 0.0..1.0, "at least 0 and below 1")?;
        check("second beta", self.betas.1, 0.0..1.0, "at least 0 and below 1")?;
        check("epsilon", self.epsilon, 1e-37..f64::INFINITY, "finite and at least 1e-37")?;
        check_not_negative("weight decay", self.weight_decay)?;
        check_not_negative(
            "bound on the gradient",
            if let Rule::ClippedAdam(bound) = self.rule { bound } else { 0.0 },
        )?;
        check(
            "decay of the rate in one step",
            self.rate_decay,
            0.0..1.0f64.next_up(),
            "from 0 to 1",
        )
    }
}

macro_rules! optimizer {
    ($(#[$doc:meta])* $name:ident, |$rate:ident| $settings:expr) => {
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
            /// The optimiser with this learning rate.
            pub fn new($rate: f64) -> Self {
                Self($settings)
            }

            /// How strongly each unconstrained parameter is pulled towards 0.
            pub fn weight_decay(self, weight_decay: f64) -> Self {
                Self(Optimizer { weight_decay, ..self.0 })
            }

            /// Lowers the rate geometrically, so that it is `rate` after `steps` steps.
            pub fn decay_to(self, rate: f64, steps: u64) -> Self {
                Self(Optimizer { rate_decay: (rate / self.0.rate).powf(1.0 / steps.max(1) as f64), ..self.0 })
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
    Adam, |rate| Optimizer::new(Rule::Adam, rate)
}

optimizer! {
    /// Adam whose weight decay, 0.01 by default, shrinks the parameters directly, as in PyTorch.
    AdamW, |rate| Optimizer { weight_decay: 0.01, ..Optimizer::new(Rule::AdamW, rate) }
}

optimizer! {
    /// Pyro's Adam, which clamps each entry of the gradient, adds epsilon before the bias correction,
    /// and decays the rate before each step.
    ClippedAdam, |rate| Optimizer::new(Rule::ClippedAdam(10.0), rate)
}

optimizer! {
    /// Gradient descent, with momentum as in PyTorch. Weight decay is added to the gradient.
    Sgd, |rate| Optimizer { betas: (0.0, 0.0), ..Optimizer::new(Rule::Sgd, rate) }
}

macro_rules! adaptive {
    ($($name:ident)*) => {$(
        impl $name {
            /// How slowly the means of the gradient and of its square move. The defaults are 0.9 and 0.999.
            pub fn betas(self, first: f64, second: f64) -> Self {
                Self(Optimizer { betas: (first, second), ..self.0 })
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
        Self(Optimizer { betas: (momentum, 0.0), ..self.0 })
    }
}

/// How a fit's parameters move.
#[derive(Clone, Debug)]
pub struct Training {
    pub optimizer: Optimizer,
    /// For a parameter or a prefix, its own optimiser, or none if it is frozen. The last match wins.
    pub exceptions: Vec<(String, Option<Optimizer>)>,
    pub clip_norm: Option<f64>,
}

impl Default for Training {
    fn default() -> Self {
        Self { optimizer: Adam::new(0.01).into(), exceptions: Vec::new(), clip_norm: None }
    }
}
