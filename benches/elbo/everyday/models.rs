//! The models, as `benches/peers/everyday_numpyro.py` defines them.

use sumout::nn::Linear;
use sumout::prelude::*;

/// The squared exponential kernel.
fn kernel(a: Value, b: Value, length: Value) -> Value {
    (-0.5 * ((a - b) / length).square()).exp()
}

pub fn gp(m: &Trace) {
    let rows = m.dim("rows", ..);
    let columns = rows.alias("columns");
    let length = m.sample("length", LogNormal::new(0.0, 1.0));
    let noise = m.sample("noise", LogNormal::new(0.0, 1.0));
    let x = m.input("x", rows);
    let diagonal = (noise.square() + 0.01) * rows.positions().eq(columns.positions());
    let covariance = kernel(x, x.rename(rows, columns), length) + diagonal;
    let process = MultivariateNormal::new(0.0, covariance.cholesky(rows, columns), rows, columns);
    m.observe("y", process, m.input("y", rows));
}

pub fn sparse_gp(m: &Trace) {
    let rows = m.plate("rows", ..);
    let knots = m.dim("knots", 64);
    let columns = knots.alias("columns");
    let length = m.sample("length", LogNormal::new(0.0, 1.0));
    let noise = m.sample("noise", LogNormal::new(0.0, 1.0));
    let white = m.sample("white", Normal::new(0.0, 1.0).over(knots));
    let inducing = m.input("inducing", knots);
    let jitter = 0.01 * knots.positions().eq(columns.positions());
    let covariance = kernel(inducing, inducing.rename(knots, columns), length) + jitter;
    let root = covariance.cholesky(knots, columns);
    let weights = kernel(inducing, m.input("x", rows), length).solve_lower(root, knots, columns);
    let variance = noise.square() + 1.01 - weights.square().sum(knots);
    rows.observe("y", Normal::new(white.dot(weights, knots), variance.sqrt()), m.input("y", rows));
}

pub fn gmm_full(m: &Trace) {
    let components = m.plate("components", 8);
    let points = m.plate("points", ..);
    let features = m.dim("features", 10);
    let columns = features.alias("columns");
    let weights = m.sample("weights", Dirichlet::new(1.0, components));
    let locs = components.sample("locs", Normal::new(0.0, 10.0).over(features));
    let scales = components.sample("scales", LogNormal::new(0.0, 1.0).over(features));
    let correlations = components.sample("correlations", LkjCholesky::new(2.0, features, columns));
    let roots = scales * correlations;
    let z = points.sample("z", Categorical::new(weights, components));
    let point = MultivariateNormal::new(locs.at(z), roots.at(z), features, columns);
    points.observe("x", point, m.input("x", (points, features)));
}

pub fn kalman(m: &Trace) {
    linear_states(m, |step| step.summed_out());
}

pub fn state_space(m: &Trace) {
    linear_states(m, |step| step);
}

fn linear_states<D: Distribution>(m: &Trace, mark: impl Fn(Normal) -> D) {
    let time = m.plate("time", ..);
    let states = m.dim("states", 4);
    let before = states.alias("before");
    let series = m.dim("series", 2);
    let moves = m.sample("moves", Normal::new(0.0, 0.3).over((states, before)));
    let drifts = m.sample("drifts", LogNormal::new(0.0, 1.0).over(states));
    let noise = m.sample("noise", LogNormal::new(0.0, 1.0));
    let state = time.scan(Value::from(0.0).broadcast(states), |old| {
        let loc = moves.dot(old.rename(states, before), before);
        time.sample("state", mark(Normal::new(loc, drifts)).over(states))
    });
    let y = Normal::new(m.input("loadings", (series, states)).dot(state, states), noise);
    time.mask(m.flags("seen", time)).observe("y", y.over(series), m.input("y", (time, series)));
}

pub fn hmm_long(m: &Trace) {
    let states = m.plate("states", 4);
    let time = m.plate("time", ..);
    let next = states.alias("next");
    let moves = states.sample("moves", Dirichlet::new(2.0, next));
    let locs = states.sample("locs", Normal::new(0.0, 5.0));
    let scales = states.sample("scales", LogNormal::new(0.0, 1.0));
    let z = time.scan(next.index(0), |z| time.sample("z", Categorical::new(moves.at(z), next)));
    time.observe("y", Normal::new(locs.at(z), scales.at(z)), m.input("y", time));
}

pub fn raters(m: &Trace) {
    let classes = m.plate("classes", 5);
    let raters = m.plate("raters", 50);
    let items = m.plate("items", 5000);
    let rows = m.plate("rows", ..);
    let ratings = classes.alias("ratings");
    let concentration = 1.5 + 2.0 * classes.positions().eq(ratings.positions());
    let confusion =
        raters.cross(classes).sample("confusion", Dirichlet::new(concentration, ratings));
    let shares = m.sample("shares", Dirichlet::new(1.0, classes));
    let class = items.sample("class", Categorical::new(shares, classes));
    let rater = m.indices("rater", rows, raters);
    let item = m.indices("item", rows, items);
    let rating = Categorical::new(confusion.at(rater).at(class.at(item)), ratings);
    rows.observe("y", rating, m.indices("y", rows, ratings));
}

pub fn garch(m: &Trace) {
    let days = m.plate("days", ..);
    let mu = m.sample("mu", Normal::new(0.0, 1.0));
    let floor = m.sample("floor", LogNormal::new(0.0, 1.0));
    let reaction = m.sample("reaction", Uniform::new(0.0, 1.0));
    let memory = m.sample("memory", Uniform::new(0.0, 1.0));
    let y = m.input("y", days);
    let yesterday = y.slice(days, -1.0, days);
    let variance = days.scan(Value::from(1.0), |variance| {
        floor + reaction * (yesterday - mu).square() + memory * (1.0 - reaction) * variance
    });
    days.observe("y", Normal::new(mu, variance.sqrt()), y);
}

pub fn volatility(m: &Trace) {
    let days = m.plate("days", ..);
    let step = m.sample("step", Exponential::new(50.0));
    let nu = m.sample("nu", Exponential::new(0.1));
    let walk = days.scan(Value::from(0.0), |last| days.sample("walk", Normal::new(last, step)));
    days.observe("y", StudentT::new(nu, 0.0, walk.exp()), m.input("y", days));
}

/// What the autoencoder's model and guide share.
struct VaeDims {
    rows: Plate,
    pixels: Dim,
    hidden: Dim,
    latent: Dim,
}

impl VaeDims {
    fn new(m: &Trace) -> Self {
        Self {
            rows: m.plate("rows", ..),
            pixels: m.dim("pixels", 784),
            hidden: m.dim("hidden", 400),
            latent: m.dim("latent", 50),
        }
    }
}

pub fn vae(m: &Trace) {
    let VaeDims { rows, pixels, hidden, latent } = VaeDims::new(m);
    let z = rows.sample("z", Normal::new(0.0, 1.0).over(latent));
    let features = Linear::new("decoder", latent, hidden).apply(z).softplus();
    let logits = Linear::new("logits", hidden, pixels).apply(features);
    rows.observe("x", Bernoulli::logits(logits).over(pixels), m.input("x", (rows, pixels)));
}

pub fn vae_guide(g: &Trace) {
    let VaeDims { rows, pixels, hidden, latent } = VaeDims::new(g);
    let x = g.input("x", (rows, pixels));
    let features = Linear::new("encoder", pixels, hidden).apply(x).softplus();
    let loc = Linear::new("loc", hidden, latent).apply(features);
    let scale = Linear::new("log_scale", hidden, latent).apply(features).exp();
    rows.sample("z", Normal::new(loc, scale).over(latent));
}

pub fn poisson_nmf(m: &Trace) {
    let cells = m.plate("cells", 1000);
    let genes = m.plate("genes", 500);
    let factors = m.dim("factors", 10);
    let scores = cells.sample("scores", Gamma::new(1.0, 1.0).over(factors));
    let loadings = genes.sample("loadings", Gamma::new(1.0, 3.0).over(factors));
    let count = Poisson::new(scores.dot(loadings, factors));
    cells.cross(genes).observe("y", count, m.input("y", (cells, genes)));
}

pub fn beta_binomial(m: &Trace) {
    let rows = m.plate("rows", ..);
    let alpha = m.sample("alpha", LogNormal::new(0.0, 1.0));
    let beta = m.sample("beta", LogNormal::new(0.0, 1.0));
    let successes = BetaBinomial::new(m.input("trials", rows), alpha, beta);
    rows.observe("y", successes, m.input("y", rows));
}

pub fn hmm_states(m: &Trace) {
    let states = m.plate("states", 128);
    let words = m.dim("words", 200);
    let sequences = m.plate("sequences", 32);
    let next = states.alias("next");
    let time = sequences.plate("time", ..);
    let moves = states.sample("moves", Dirichlet::new(1.1, next));
    let emit = states.sample("emit", Dirichlet::new(1.1, words));
    let z = time.scan(next.index(0), |z| time.sample("z", Categorical::new(moves.at(z), next)));
    let word = Categorical::new(emit.at(z), words);
    time.observe("y", word, m.indices("y", (sequences, time), words));
}

pub fn negbin(m: &Trace) {
    let rows = m.plate("rows", ..);
    let groups = m.plate("groups", 500);
    let features = m.dim("features", 20);
    let w = m.sample("w", Normal::new(0.0, 1.0).over(features));
    let effects = groups.sample("effects", Normal::new(0.0, 1.0));
    let concentration = m.sample("concentration", LogNormal::new(0.0, 1.0));
    let trend = m.input("x", (rows, features)).dot(w, features);
    let mean = (trend + effects.at(m.indices("group", rows, groups))).exp();
    rows.observe("y", NegativeBinomial::new(mean, concentration), m.input("y", rows));
}

pub fn full_rank(m: &Trace) {
    let rows = m.plate("rows", ..);
    let features = m.dim("features", 300);
    let w = m.sample("w", Normal::new(0.0, 1.0).over(features));
    let noise = m.sample("noise", LogNormal::new(0.0, 1.0));
    let mean = m.input("x", (rows, features)).dot(w, features);
    rows.observe("y", Normal::new(mean, noise), m.input("y", rows));
}

pub fn radon(m: &Trace) {
    let rows = m.plate("rows", ..);
    let counties = m.plate("counties", 85);
    let mu = m.sample("mu", Normal::new(0.0, 5.0));
    let tau = m.sample("tau", HalfNormal::new(1.0));
    let eta = counties.sample("eta", Normal::new(0.0, 1.0));
    let slope = m.sample("slope", Normal::new(0.0, 5.0));
    let noise = m.sample("noise", HalfNormal::new(1.0));
    let intercept = (mu + tau * eta).at(m.indices("county", rows, counties));
    let mean = intercept + slope * m.input("x", rows);
    rows.observe("y", Normal::new(mean, noise), m.input("y", rows));
}
