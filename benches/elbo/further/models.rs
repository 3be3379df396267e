//! The models, as `benches/peers/further_numpyro.py` defines them.

use sumout::nn::Linear;
use sumout::prelude::*;

pub fn kalman(m: &Trace) {
    let time = m.plate("time", ..);
    let drift = m.sample("drift", LogNormal::new(-1.0, 1.0));
    let noise = m.sample("noise", LogNormal::new(0.0, 1.0));
    let y = m.input("y", time);
    time.scan((Value::from(0.0), Value::from(10.0)), |(level, variance)| {
        let prior = variance + drift.square();
        let total = prior + noise.square();
        time.observe("y", Normal::new(level, total.sqrt()), y);
        let gain = prior / total;
        (level + gain * (y - level), (1.0 - gain) * prior)
    });
}

pub fn predators(m: &Trace) {
    const STEP: f64 = 0.02;
    let time = m.plate("time", ..);
    let [birth, hunting, death, feeding] = ["birth", "hunting", "death", "feeding"]
        .map(|name| m.sample(name, LogNormal::new(0.0, 0.3)));
    let noise = m.sample("noise", LogNormal::new(-1.0, 1.0));
    // The state is the logarithm of each population, and a step is the midpoint rule's.
    let slopes = |hares: Value, lynxes: Value| {
        (birth - hunting * lynxes.exp(), feeding * hares.exp() - death)
    };
    let (hares, lynxes) = time.scan((Value::from(0.5), Value::from(0.0)), |(hares, lynxes)| {
        let first = slopes(hares, lynxes);
        let second = slopes(hares + STEP / 2.0 * first.0, lynxes + STEP / 2.0 * first.1);
        (hares + STEP * second.0, lynxes + STEP * second.1)
    });
    time.observe("hares", Normal::new(hares, noise), m.input("hares", time));
    time.observe("lynxes", Normal::new(lynxes, noise), m.input("lynxes", time));
}

pub fn network(m: &Trace) {
    let rows = m.plate("rows", ..);
    let features = m.dim("features", 10);
    let [first, second] = ["first", "second"].map(|name| m.dim(name, 32));
    let output = m.dim("output", 1);
    let noise = m.sample("noise", LogNormal::new(0.0, 1.0));
    let hidden = Linear::new("lower", features, first).apply(m.input("x", (rows, features))).tanh();
    let hidden = Linear::new("upper", first, second).apply(hidden).tanh();
    let mean = Linear::new("mean", second, output).apply(hidden).sum(output);
    rows.observe("y", Normal::new(mean, noise), m.input("y", rows));
}

pub fn smoothing(m: &Trace) {
    let shops = m.plate("shops", 200);
    let time = shops.plate("time", ..);
    let pull = shops.sample("pull", Beta::new(2.0, 2.0));
    let turn = shops.sample("turn", Beta::new(2.0, 8.0));
    let noise = shops.sample("noise", LogNormal::new(0.0, 1.0));
    let y = m.input("y", (shops, time));
    time.scan((Value::from(0.0), Value::from(0.0)), |(level, trend)| {
        let expected = level + 0.9 * trend;
        time.observe("y", Normal::new(expected, noise), y);
        let surprise = pull * (y - expected);
        (expected + surprise, 0.9 * trend + turn * surprise)
    });
}

pub fn abilities(m: &Trace) {
    let pupils = m.plate("pupils", 2000);
    let questions = m.plate("questions", 50);
    let ability = pupils.sample("ability", Normal::new(0.0, 1.0));
    let difficulty = questions.sample("difficulty", Normal::new(0.0, 2.0));
    let sharpness = questions.sample("sharpness", LogNormal::new(0.0, 0.5));
    let answer = Bernoulli::logits(sharpness * (ability - difficulty));
    pupils.cross(questions).observe("y", answer, m.input("y", (pupils, questions)));
}

pub fn choices(m: &Trace) {
    let rows = m.plate("rows", ..);
    let features = m.plate("features", 20);
    let brands = m.dim("brands", 10);
    let w = features.sample("w", Normal::new(0.0, 1.0).over(brands));
    let logits = m.input("x", (rows, features)).dot(w, features);
    rows.observe("y", Categorical::logits(logits, brands), m.indices("y", rows, brands));
}

pub fn survival(m: &Trace) {
    let rows = m.plate("rows", ..);
    let features = m.dim("features", 10);
    let w = m.sample("w", Normal::new(0.0, 1.0).over(features));
    let shape = m.sample("shape", LogNormal::new(0.0, 0.5));
    let log_days = m.input("days", rows).ln();
    let log_exposure = shape * log_days + m.input("x", (rows, features)).dot(w, features);
    let log_hazard = shape.ln() + log_exposure - log_days;
    rows.factor("outcome", m.input("died", rows) * log_hazard - log_exposure.exp());
}

pub fn ratings(m: &Trace) {
    let rows = m.plate("rows", ..);
    let viewers = m.plate("viewers", 2000);
    let films = m.plate("films", 500);
    let factors = m.dim("factors", 8);
    let tastes = viewers.sample("tastes", Normal::new(0.0, 1.0).over(factors));
    let traits = films.sample("traits", Normal::new(0.0, 1.0).over(factors));
    let noise = m.sample("noise", LogNormal::new(0.0, 1.0));
    let taste = tastes.at(m.indices("viewer", rows, viewers));
    let mean = taste.dot(traits.at(m.indices("film", rows, films)), factors);
    rows.observe("y", Normal::new(mean, noise), m.input("y", rows));
}

pub fn symptoms(m: &Trace) {
    let classes = m.plate("classes", 5);
    let rows = m.plate("rows", ..);
    let signs = m.dim("signs", 20);
    let shares = m.sample("shares", Dirichlet::new(2.0, classes));
    let chances = classes.sample("chances", Beta::new(2.0, 2.0).over(signs));
    let class = rows.sample("class", Categorical::new(shares, classes));
    rows.observe("y", Bernoulli::new(chances.at(class)).over(signs), m.input("y", (rows, signs)));
}

pub fn occupancy(m: &Trace) {
    let sites = m.plate("sites", ..);
    let visits = sites.plate("visits", 6);
    let [base, cover, sight, wind] =
        ["base", "cover", "sight", "wind"].map(|name| m.sample(name, Normal::new(0.0, 1.5)));
    let is_there = sites.sample("there", Bernoulli::logits(base + cover * m.input("trees", sites)));
    let if_there = sight + wind * m.input("gusts", (sites, visits));
    // One visit in about a hundred reports a bird that is not there.
    let seen = Bernoulli::logits(is_there.select(if_there, -4.6));
    visits.observe("y", seen, m.input("y", (sites, visits)));
}
