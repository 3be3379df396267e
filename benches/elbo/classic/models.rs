//! The workloads' models, as `benches/peers/pyro_models.py` defines them.

use sumout::prelude::*;

use super::hierarchy::LEVELS;

pub fn schools(m: &Trace) {
    let schools = m.plate("schools", 8);
    let mu = m.sample("mu", Normal::new(0.0, 5.0));
    let tau = m.sample("tau", HalfCauchy::new(5.0));
    let eta = schools.sample("eta", Normal::new(0.0, 1.0));
    let effect = Normal::new(mu + tau * eta, m.input("sigma", schools));
    schools.observe("y", effect, m.input("y", schools));
}

pub fn gmm(m: &Trace) {
    let components = m.plate("components", 2);
    let points = m.plate("points", ..);
    let weights = m.sample("weights", Dirichlet::new(0.5, components));
    let scale = m.sample("scale", LogNormal::new(0.0, 2.0));
    let locs = components.sample("locs", Normal::new(0.0, 10.0));
    let z = points.sample("z", Categorical::new(weights, components));
    points.observe("x", Normal::new(locs.at(z), scale), m.input("x", points));
}

pub fn gmm_wide(m: &Trace) {
    let components = m.plate("components", 16);
    let points = m.plate("points", ..);
    let features = m.dim("features", 8);
    let weights = m.sample("weights", Dirichlet::new(0.5, components));
    let locs = components.sample("locs", Normal::new(0.0, 10.0).over(features));
    let scales = components.sample("scales", LogNormal::new(0.0, 1.0).over(features));
    let z = points.sample("z", Categorical::new(weights, components));
    let point = Normal::new(locs.at(z), scales.at(z)).over(features);
    points.observe("x", point, m.input("x", (points, features)));
}

pub fn lda(m: &Trace) {
    let topics = m.plate("topics", 8);
    let documents = m.plate("documents", ..);
    let terms = m.dim("terms", 1024);
    let positions = documents.plate("positions", 64);
    let topic = topics.sample("topic", Dirichlet::new(1.1, terms));
    let mix = documents.sample("mix", Dirichlet::new(1.1, topics));
    let z = positions.sample("z", Categorical::new(mix, topics));
    let word = Categorical::new(topic.at(z), terms);
    positions.observe("words", word, m.indices("words", (documents, positions), terms));
}

pub fn logistic(m: &Trace) {
    let rows = m.plate("rows", ..);
    let features = m.dim("features", 54);
    let w = m.sample("w", Normal::new(0.0, 1.0).over(features));
    let logits = m.input("x", (rows, features)).dot(w, features);
    rows.observe("y", Bernoulli::logits(logits), m.input("y", rows));
}

pub fn hmm(m: &Trace) {
    let states = m.dim("states", 16);
    let notes = m.dim("notes", 51);
    let sequences = m.plate("sequences", ..);
    let next = states.alias("next");
    let time = sequences.plate("time", ..).lengths(m.input("lengths", sequences));
    let concentration = 0.9 * states.positions().eq(next.positions()) + 0.1;
    let moves = m.sample("move", Dirichlet::new(concentration, next).over(states));
    let emit = m.sample("emit", Beta::new(1.0, 9.0).over((states, notes)));
    let z = time.scan(states.index(0), |z| time.sample("z", Categorical::new(moves.at(z), next)));
    let chord = Bernoulli::new(emit.at(z)).over(notes);
    time.observe("y", chord, m.input("y", (sequences, time, notes)));
}

pub fn hierarchy(m: &Trace) {
    let mut above = m.plate("level0", LEVELS[0]);
    let mut b = above.sample("b0", TruncatedNormal::new(0.0, 0.3, -3.0, 3.0));
    for (level, &size) in LEVELS.iter().enumerate().skip(1) {
        let own = m.plate(&format!("level{level}"), size);
        let loc = b.at(m.indices(&format!("parent{level}"), own, above));
        above = own;
        b = own.sample(&format!("b{level}"), TruncatedNormal::new(loc, 0.3, -3.0, 3.0));
    }
    let rows = m.plate("rows", ..);
    let eps = m.sample("eps", HalfCauchy::new(1.0));
    let mean = b.at(m.indices("leaf", rows, above)) * m.input("x", rows);
    rows.observe("y", Normal::new(mean, eps), m.input("y", rows));
}
