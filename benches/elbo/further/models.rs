//! The models, as `benches/peers/further_numpyro.py` defines them.

use sumout::prelude::*;

pub fn tracker(m: &Trace) {
    let time = m.plate("time", ..);
    let memory = m.sample("memory", Beta::new(5.0, 2.0));
    let shock = m.sample("shock", LogNormal::new(-1.0, 1.0));
    let noise = m.sample("noise", LogNormal::new(0.0, 1.0));
    let y = m.input("y", time);
    let seen = m.input("seen", time);
    time.scan((Value::from(0.0), Value::from(1.0)), |(mean, variance)| {
        let total = variance + noise.square();
        time.factor("y", seen * Normal::new(mean, total.sqrt()).log_prob(y));
        let gain = seen * variance / total;
        let corrected = mean + gain * (y - mean);
        (memory * corrected, memory.square() * (1.0 - gain) * variance + shock.square())
    });
}

pub fn epidemic(m: &Trace) {
    const STEP: f64 = 0.1;
    let time = m.plate("time", ..);
    let contact = m.sample("contact", LogNormal::new(-1.0, 0.2));
    let onset = m.sample("onset", LogNormal::new(-1.0, 0.2));
    let recovery = m.sample("recovery", LogNormal::new(-2.0, 0.2));
    let start = (Value::from(0.99), Value::from(0.005), Value::from(0.005));
    let (_, _, ill) = time.scan(start, |(well, exposed, ill)| {
        let infected = STEP * contact * well * ill;
        let sickened = STEP * onset * exposed;
        (well - infected, exposed + infected - sickened, ill + sickened - STEP * recovery * ill)
    });
    time.observe("y", Poisson::new(1000.0 * ill + 1.0), m.input("y", time));
}

pub fn classifier(m: &Trace) {
    let rows = m.plate("rows", ..);
    let features = m.plate("features", 16);
    let hidden = m.dim("hidden", 24);
    let lower = features.sample("lower", Normal::new(0.0, 0.3).over(hidden));
    let offsets = m.sample("offsets", Normal::new(0.0, 1.0).over(hidden));
    let upper = m.sample("upper", Normal::new(0.0, 0.3).over(hidden));
    let units = (m.input("x", (rows, features)).dot(lower, features) + offsets).maximum(0.0);
    rows.observe("y", Bernoulli::logits(units.dot(upper, hidden)), m.input("y", rows));
}

pub fn adstock(m: &Trace) {
    let days = m.plate("days", ..);
    let channels = m.dim("channels", 6);
    let decay = m.sample("decay", Beta::new(2.0, 2.0).over(channels));
    let half = m.sample("half", LogNormal::new(0.0, 0.5).over(channels));
    let effect = m.sample("effect", HalfNormal::new(1.0).over(channels));
    let noise = m.sample("noise", LogNormal::new(0.0, 1.0));
    let spend = m.input("spend", (days, channels));
    let stock = days.scan(m.constant(channels, [0.0; 6]), |stock| decay * stock + spend);
    let sales = (stock / (stock + half)).dot(effect, channels);
    days.observe("y", Normal::new(sales, noise), m.input("y", days));
}

pub fn grades(m: &Trace) {
    let rows = m.plate("rows", ..);
    let features = m.dim("features", 8);
    let marks = m.dim("marks", 5);
    let cuts = m.dim("cuts", 4);
    let w = m.sample("w", Normal::new(0.0, 1.0).over(features));
    let lowest = m.sample("lowest", Normal::new(-1.5, 1.0));
    let gap = m.sample("gap", LogNormal::new(0.0, 0.5));
    let merit = m.input("x", (rows, features)).dot(w, features);
    let mark = OrderedLogistic::new(merit, lowest + gap * cuts.positions(), cuts, marks);
    rows.observe("y", mark, m.indices("y", rows, marks));
}

pub fn matches(m: &Trace) {
    let games = m.plate("games", ..);
    let players = m.plate("players", 400);
    let spread = m.sample("spread", HalfNormal::new(1.0));
    let advantage = m.sample("advantage", Normal::new(0.0, 1.0));
    let skill = spread * players.sample("skill", Normal::new(0.0, 1.0));
    let [host, guest] = ["host", "guest"].map(|side| skill.at(m.indices(side, games, players)));
    games.observe("y", Bernoulli::logits(advantage + host - guest), m.input("y", games));
}

pub fn outliers(m: &Trace) {
    let rows = m.plate("rows", ..);
    let features = m.dim("features", 5);
    let w = m.sample("w", Normal::new(0.0, 1.0).over(features));
    let noise = m.sample("noise", LogNormal::new(0.0, 1.0));
    let share = m.sample("share", Beta::new(2.0, 10.0));
    let is_stray = rows.sample("stray", Bernoulli::new(share));
    let trend = m.input("x", (rows, features)).dot(w, features);
    let seen = Normal::new(is_stray.select(0.0, trend), is_stray.select(10.0, noise));
    rows.observe("y", seen, m.input("y", rows));
}

pub fn claims(m: &Trace) {
    let rows = m.plate("rows", ..);
    let regions = m.plate("regions", 200);
    let features = m.dim("features", 6);
    let w = m.sample("w", Normal::new(0.0, 0.5).over(features));
    let risk = regions.sample("risk", Normal::new(0.0, 0.5));
    let gate = m.sample("gate", Beta::new(2.0, 2.0));
    let trend = m.input("x", (rows, features)).dot(w, features);
    let rate = (trend + risk.at(m.indices("region", rows, regions))).exp();
    rows.observe("y", ZeroInflatedPoisson::new(rate, gate), m.input("y", rows));
}

pub fn factors(m: &Trace) {
    let people = m.plate("people", 1500);
    let tests = m.plate("tests", 40);
    let traits = m.dim("traits", 5);
    let scores = people.sample("scores", Normal::new(0.0, 1.0).over(traits));
    let loadings = tests.sample("loadings", Normal::new(0.0, 1.0).over(traits));
    let noise = tests.sample("noise", LogNormal::new(0.0, 0.5));
    let result = Normal::new(scores.dot(loadings, traits), noise);
    people.cross(tests).observe("y", result, m.input("y", (people, tests)));
}

pub fn seasons(m: &Trace) {
    let days = m.plate("days", ..);
    let knots = m.dim("knots", 25);
    let waves = m.dim("waves", 20);
    let bends = m.sample("bends", Laplace::new(0.0, 0.5).over(knots));
    let amplitudes = m.sample("amplitudes", Normal::new(0.0, 1.0).over(waves));
    let noise = m.sample("noise", HalfNormal::new(1.0));
    let since = (m.input("time", days) - knots.positions() / 25.0).maximum(0.0);
    let season = m.input("basis", (days, waves)).dot(amplitudes, waves);
    let mean = (1.0 + since.dot(bends, knots)) * (1.0 + season);
    days.observe("y", StudentT::new(4.0, mean, noise), m.input("y", days));
}
