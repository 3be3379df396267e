//! The same posteriors in other units.

use super::case::Case;
use super::{own, posteriordb};

/// Cases with a predictor or the response multiplied by `factor`, and priors and references to
/// match. Most are read from `../shared`.
pub fn rescaled(factor: f64) -> Vec<Case> {
    vec![
        // A predictor.
        posteriordb::kidscore_momiq(factor),
        posteriordb::mesquite(factor),
        posteriordb::gp_pois_regr(factor),
        own::logistic(factor),
        own::growth(factor),
        // The response.
        posteriordb::earn_height(factor),
        posteriordb::low_dim_gauss_mix(factor),
        posteriordb::hmm_example(factor),
        posteriordb::garch11(factor),
        posteriordb::arma11(factor),
        posteriordb::eight_schools_noncentered(factor),
        own::robust(factor),
    ]
}
