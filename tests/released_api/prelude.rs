//! The prelude's names, each for the same item as its full path.

use sumout::distributions::Normal;

macro_rules! in_prelude {
    ($module:path: $($name:ident $(<$($argument:tt),+>)?),+) => {$(
        const _: () = {
            use $module as home;
            type Full = home::$name $(<$($argument),+>)?;
            type Short = sumout::prelude::$name $(<$($argument),+>)?;
            let _: fn(Full) -> Short = |item| item;
        };
    )+};
}

in_prelude! {
    sumout:
    Adam, AdamW, AutoDelta, AutoLowRank, AutoMultivariateNormal, AutoNormal, ClippedAdam,
    Column<'static>, Constraint, Csv, Data<'static>, Device, Dim, Draws, Fit, Keep, Plate,
    Precision, Scope, Sgd, Start, Svi<(), ()>, Trace, Value
}

in_prelude! {
    sumout::distributions:
    Bernoulli, Beta, BetaBinomial, Binomial, Categorical, Cauchy, Chi2, Delta, Dirichlet,
    DirichletMultinomial, Exponential, Flat, Gamma, Geometric, Gumbel, HalfCauchy, HalfNormal,
    InverseGamma, Laplace, LkjCholesky, LogNormal, Logistic, LowRankMultivariateNormal,
    Mixture<Normal>, Multinomial, MultivariateNormal, NegativeBinomial, Normal, OrderedLogistic,
    Pareto, Poisson, StudentT, TruncatedNormal, Uniform, VonMises, Weibull, ZeroInflatedPoisson
}

implements! {
    D: sumout::prelude::Distribution where [D: sumout::distributions::Distribution];
}
