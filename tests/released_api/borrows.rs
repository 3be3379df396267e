//! What signatures do not show: variance, when borrows end, and the auto traits of `impl` results.

use sumout::{
    Column, Data, Draws, Evaluation, Fit, History, LogDensity, Posterior, Progress, Result, Trace,
};

use crate::checks::AutoTraits;

type Borrowers<'a> = (Column<'a>, Data<'a>, Posterior<'a>, Progress<'a>);

fn are_covariant<'short, 'long: 'short>(borrowers: Borrowers<'long>) -> Borrowers<'short> {
    borrowers
}

/// A destructor on `Posterior` would keep the fit borrowed to the end of the scope.
fn a_posterior_borrows_until_its_last_use(fit: &mut Fit) -> Result<f64> {
    let mut posterior = fit.posterior();
    posterior.elbo()?;
    fit.step()
}

fn has_auto_traits(_: impl AutoTraits) {}

fn is_unpin(_: impl Unpin) {}

fn results_have_auto_traits(
    fit: &Fit,
    progress: &Progress,
    density: &LogDensity,
    draws: &Draws,
    evaluation: &Evaluation,
    history: &History,
    model: impl Fn(&Trace) + AutoTraits,
) {
    is_unpin(fit.parameters());
    is_unpin(progress.gradient_norms());
    has_auto_traits(density.coordinates());
    has_auto_traits(draws.names());
    has_auto_traits(evaluation.gradients());
    has_auto_traits(history.gradient_norms());
    has_auto_traits(sumout::condition(model, ["x"]));
}
