//! The signs that chains cannot be trusted, and the words of their warnings.

use sumout_model::{Warning, WarningKind, new_warning};

use crate::store::Store;

/// Above this, chains are taken to disagree.
pub const WORST_R_HAT: f64 = 1.01;

/// Below this, R-hat and standard errors are themselves unreliable: 100 for each of up to four
/// chains.
pub fn fewest_effective_draws(chains: usize) -> f64 {
    100.0 * chains.min(4) as f64
}

#[derive(Clone, Copy)]
pub enum Sign {
    /// A chain never changes.
    Stuck {
        chain: usize,
    },
    /// Two chains never come near each other.
    Apart {
        chains: [usize; 2],
        means: [f64; 2],
    },
    /// Trajectories diverged: on which side of the number's median, if that is known.
    Diverged {
        is_low: Option<bool>,
    },
    HighRHat(f64),
    LowEss(f64),
}

/// The worst case of one sign.
pub struct Finding {
    pub sign: Sign,
    pub site: String,
    /// The number, as a summary names it.
    pub element: String,
    /// How many numbers show the sign.
    pub cases: usize,
}

impl Sign {
    /// Its place in a list of warnings, where causes come before their effects.
    pub fn urgency(self) -> usize {
        match self {
            Self::Stuck { .. } => 0,
            Self::Apart { .. } => 1,
            Self::Diverged { .. } => 2,
            Self::HighRHat(_) => 3,
            Self::LowEss(_) => 4,
        }
    }

    fn kind(self) -> WarningKind {
        match self {
            Self::Stuck { .. } | Self::LowEss(_) => WarningKind::EffectiveSize,
            Self::Apart { .. } => WarningKind::Modes,
            Self::Diverged { .. } => WarningKind::Divergence,
            Self::HighRHat(_) => WarningKind::Convergence,
        }
    }
}

/// `number` to four digits, in any units.
pub fn rounded(number: f64) -> String {
    let magnitude: f64 = number.abs().log10().floor();
    if (-3.0..4.0).contains(&magnitude) {
        format!("{number:.*}", (3.0 - magnitude) as usize)
    } else {
        format!("{number:.3e}")
    }
}

impl Finding {
    /// Without the draws of a latent, the warning names the sampler's statistic.
    pub fn of_unlocated_divergences() -> Self {
        let sign = Sign::Diverged { is_low: None };
        Self { sign, site: "diverging".into(), element: String::new(), cases: 1 }
    }

    pub fn warning(&self, store: &Store, divergences: usize) -> Warning {
        let Self { sign, site, element, cases } = self;
        let total: usize = store.total();
        let others: String = match cases - 1 {
            0 => String::new(),
            1 => " (one other number is like it)".into(),
            more => format!(" ({more} other numbers are like it)"),
        };
        let message: String = match *sign {
            Sign::Stuck { chain } => format!(
                "chain {chain} never moves in it, so its draws say nothing of the posterior; tune \
                 for longer, start elsewhere, or use `Precision::F64`"
            ),
            Sign::Apart { chains: [low, high], means } => {
                let [below, above]: [String; 2] = means.map(rounded);
                format!(
                    "chain {low} keeps `{element}` near {below} and chain {high} near {above}, as \
                     in different modes, and the draws do not weigh those by their mass; if \
                     components can swap, order them with `Constraint::Ordered`, or else sample \
                     each mode with `start_at`"
                )
            }
            Sign::Diverged { is_low } => {
                let place: String = match is_low {
                    Some(true) => format!(", on the whole where `{element}` is low"),
                    Some(false) => format!(", on the whole where `{element}` is high"),
                    None => String::new(),
                };
                format!(
                    "{divergences} of {total} trajectories diverged{place}, so the draws may miss \
                     a narrow part of the posterior; raise `target_accept`, or in a hierarchy use \
                     `sample_non_centered`"
                )
            }
            Sign::HighRHat(r_hat) => format!(
                "R-hat is {r_hat:.3} for `{element}`, above {WORST_R_HAT}{others}, so the chains \
                 disagree; raise `tune` and `draws`, or look for several modes"
            ),
            Sign::LowEss(ess) => format!(
                "the {total} draws of `{element}` are worth about {ess:.0} independent ones, below \
                 {}{others}, so estimates and their errors are rough; raise `draws`, or \
                 reparameterise",
                fewest_effective_draws(store.chains())
            ),
        };
        new_warning(sign.kind(), site, message)
    }
}
