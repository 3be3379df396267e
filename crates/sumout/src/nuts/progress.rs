//! What a watcher sees of a draw.

/// What [`Nuts::run_with`](crate::Nuts::run_with) shows after each draw of each chain.
///
/// ```
/// use std::ops::ControlFlow;
///
/// use sumout::prelude::*;
///
/// let model = |m: &Trace| _ = m.sample("x", Normal::new(0.0, 1.0));
/// let nuts = Nuts::new(model).chains(1).tune(100);
/// let draws = nuts.run_with(&Data::new(), |progress| match progress.done {
///     130 => ControlFlow::Break(()),
///     _ => ControlFlow::Continue(()),
/// })?;
/// assert_eq!(draws.per_chain(), 30);
/// # Ok::<(), sumout::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct NutsProgress {
    /// The chain's number, from 0.
    pub chain: usize,
    /// How many draws it has made, this one and those of tuning included.
    pub done: usize,
    /// How many it will make.
    pub total: usize,
    /// Whether this draw was for tuning, and so is not kept.
    pub is_tuning: bool,
    /// How many of its trajectories have diverged since tuning.
    pub divergences: usize,
    /// How often this trajectory was doubled.
    pub tree_depth: usize,
    /// The current step size.
    pub step_size: f64,
    /// Whether the mass matrix was [low-rank](crate::Nuts::low_rank) for this draw.
    pub is_low_rank: bool,
}
