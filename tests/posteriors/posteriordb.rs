//! The posteriors of posteriordb, which lie outside the repository.
//!
//! A case that takes a `unit` multiplies one predictor or its response by it.

use serde_json::Value as Json;
use sumout::prelude::*;

use super::case::{Case, Reference, times};

/// All fifteen, read from `../shared`.
pub fn posteriordb() -> Vec<Case> {
    vec![
        low_dim_gauss_mix(1.0),
        hmm_example(1.0),
        eight_schools_noncentered(1.0),
        kidscore_momiq(1.0),
        garch11(1.0),
        arma11(1.0),
        earn_height(1.0),
        logearn_interaction(),
        mesquite(1.0),
        nes1972(),
        blr_sblri(),
        diamonds(),
        hmm_drive_0(),
        gp_pois_regr(1.0),
        lotka_volterra(),
    ]
}

struct File {
    name: &'static str,
    json: Json,
}

fn flattened(json: &Json) -> Vec<f64> {
    match json.as_array() {
        Some(items) => items.iter().flat_map(flattened).collect(),
        None => vec![json.as_f64().unwrap()],
    }
}

/// Positions count from 0 here, and the rows of a transition matrix are one site.
fn our_name(theirs: &str) -> String {
    let Some((site, index)) = theirs.split_once('[') else {
        return theirs.into();
    };
    let position: usize = index.trim_end_matches(']').parse::<usize>().unwrap() - 1;
    match site {
        "theta1" => format!("theta[0, {position}]"),
        "theta2" => format!("theta[1, {position}]"),
        _ => format!("{site}[{position}]"),
    }
}

impl File {
    fn open(name: &'static str) -> Self {
        let path = format!("{}/../shared/posteriordb/{name}.json", env!("CARGO_MANIFEST_DIR"));
        let text = std::fs::read_to_string(&path).unwrap_or_else(|cause| panic!("{path}: {cause}"));
        Self { name, json: serde_json::from_str(&text).unwrap() }
    }

    fn column(&self, name: &str) -> Vec<f64> {
        flattened(&self.json["data"][name])
    }

    /// The columns `names`, multiplied by `unit`.
    fn data(&self, names: &[&str], unit: f64) -> Data<'static> {
        let add =
            |data: Data<'static>, name: &&str| data.with(name, times(&self.column(name), unit));
        names.iter().fold(Data::new(), add)
    }

    fn case(&self, model: impl Fn(&Trace) + 'static, data: Data<'static>) -> Case {
        let mut reference: Vec<Reference> = Reference::all_in(&self.json["reference"]);
        for row in &mut reference {
            row.name = our_name(&row.name);
        }
        Case { name: self.name, model: Box::new(model), data, reference }
    }

    /// A regression on an intercept and `predictors`, with flat priors.
    fn flat_regression(&self, response: Vec<f64>, predictors: &[Vec<f64>]) -> Case {
        let count: usize = 1 + predictors.len();
        let mut design: Vec<f64> = Vec::new();
        for row in 0..response.len() {
            design.push(1.0);
            design.extend(predictors.iter().map(|predictor| predictor[row]));
        }
        let model = move |m: &Trace| {
            let terms = m.plate("terms", count);
            let rows = m.plate("rows", ..);
            let beta = terms.sample("beta", Flat::new(Constraint::Real));
            let sigma = m.sample("sigma", Flat::new(Constraint::Positive));
            let mean = m.input("x", (rows, terms)).dot(beta, terms);
            rows.observe("y", Normal::new(mean, sigma), m.input("y", rows));
        };
        self.case(model, Data::new().with("x", design).with("y", response))
    }
}

pub(super) fn low_dim_gauss_mix(unit: f64) -> Case {
    let model = move |m: &Trace| {
        let components = m.plate("components", 2);
        let rows = m.plate("rows", ..);
        let mu = m.sample("mu", Flat::new(Constraint::Ordered(components.dim())));
        components.factor("mu prior", Normal::new(0.0, 2.0 * unit).log_prob(mu));
        let sigma = components.sample("sigma", HalfNormal::new(2.0 * unit));
        let theta = m.sample("theta", Beta::new(5.0, 5.0));
        let z = rows.sample("z", Bernoulli::new(1.0 - theta));
        let component = Normal::new(mu.at_dim(components, z), sigma.at_dim(components, z));
        rows.observe("y", component, m.input("y", rows));
    };
    let file = File::open("low_dim_gauss_mix");
    file.case(model, file.data(&["y"], unit)).scaling(&["mu", "sigma"], unit)
}

pub(super) fn hmm_example(unit: f64) -> Case {
    let model = move |m: &Trace| {
        let states = m.dim("states", 2);
        let time = m.plate("time", ..);
        let next = states.alias("next");
        let theta = m.sample("theta", Dirichlet::new(1.0, next).over(states));
        let mu = m.sample("mu", Flat::new(Constraint::PositiveOrdered(states)));
        let prior = Normal::new(m.constant(states, [3.0 * unit, 10.0 * unit]), unit);
        m.factor("mu prior", prior.log_prob(mu).sum(states));
        let z = time.scan(states.index(0), |z| {
            time.sample("z", Categorical::new(time.is_first().select(0.5, theta.at(z)), next))
        });
        time.observe("y", Normal::new(mu.at(z), unit), m.input("y", time));
    };
    let file = File::open("hmm_example");
    file.case(model, file.data(&["y"], unit)).scaling(&["mu"], unit)
}

pub(super) fn eight_schools_noncentered(unit: f64) -> Case {
    let model = move |m: &Trace| {
        let schools = m.plate("schools", 8);
        let mu = m.sample("mu", Normal::new(0.0, 5.0 * unit));
        let tau = m.sample("tau", HalfCauchy::new(5.0 * unit));
        let theta = schools.sample_non_centered("theta", Normal::new(mu, tau));
        schools.observe("y", Normal::new(theta, m.input("sigma", schools)), m.input("y", schools));
    };
    let file = File::open("eight_schools_noncentered");
    file.case(model, file.data(&["y", "sigma"], unit)).scaling(&["mu", "tau", "theta"], unit)
}

pub(super) fn kidscore_momiq(unit: f64) -> Case {
    let model = |m: &Trace| {
        let terms = m.plate("terms", 2);
        let rows = m.plate("rows", ..);
        let beta = terms.sample("beta", Flat::new(Constraint::Real));
        let mean = beta.at_dim(terms, 0.0) + beta.at_dim(terms, 1.0) * m.input("mom_iq", rows);
        let sigma = m.sample("sigma", HalfCauchy::new(2.5));
        rows.observe("kid_score", Normal::new(mean, sigma), m.input("kid_score", rows));
    };
    let file = File::open("kidscore_momiq");
    let data = file.data(&["mom_iq"], unit).with("kid_score", file.column("kid_score"));
    file.case(model, data).scaling(&["beta[1]"], 1.0 / unit)
}

pub(super) fn garch11(unit: f64) -> Case {
    let model = |m: &Trace| {
        let mu = m.sample("mu", Flat::new(Constraint::Real));
        let alpha0 = m.sample("alpha0", Flat::new(Constraint::Positive));
        let alpha1 = m.sample("alpha1", Flat::new(Constraint::interval(0.0, 1.0)));
        let beta1 = m.sample("beta1", Flat::new(Constraint::interval(0.0, 1.0 - alpha1)));
        let time = m.plate("time", ..);
        let y = m.input("y", time);
        time.scan(m.input("sigma1", ()).square(), |variance| {
            time.observe("y", Normal::new(mu, variance.sqrt()), y);
            alpha0 + alpha1 * (y - mu).square() + beta1 * variance
        });
    };
    let file = File::open("garch11");
    let case = file.case(model, file.data(&["y", "sigma1"], unit));
    case.scaling(&["mu"], unit).scaling(&["alpha0"], unit * unit)
}

pub(super) fn arma11(unit: f64) -> Case {
    let model = move |m: &Trace| {
        let mu = m.sample("mu", Normal::new(0.0, 10.0 * unit));
        let phi = m.sample("phi", Normal::new(0.0, 2.0));
        let theta = m.sample("theta", Normal::new(0.0, 2.0));
        let sigma = m.sample("sigma", HalfCauchy::new(2.5 * unit));
        let time = m.plate("time", ..);
        let y = m.input("y", time);
        time.scan((mu, Value::from(0.0)), |(last, error)| {
            let mean = mu + phi * last + theta * error;
            time.observe("y", Normal::new(mean, sigma), y);
            (y, y - mean)
        });
    };
    let file = File::open("arma11");
    file.case(model, file.data(&["y"], unit)).scaling(&["mu", "sigma"], unit)
}

pub(super) fn earn_height(unit: f64) -> Case {
    let file = File::open("earn_height");
    let case = file.flat_regression(times(&file.column("earn"), unit), &[file.column("height")]);
    case.scaling(&["beta", "sigma"], unit)
}

fn logearn_interaction() -> Case {
    let file = File::open("logearn_interaction");
    let log_earn: Vec<f64> = file.column("earn").into_iter().map(f64::ln).collect();
    let height: Vec<f64> = file.column("height");
    let male: Vec<f64> = file.column("male");
    let both: Vec<f64> = height.iter().zip(&male).map(|(height, male)| height * male).collect();
    file.flat_regression(log_earn, &[height, male, both])
}

pub(super) fn mesquite(unit: f64) -> Case {
    let file = File::open("mesquite");
    let names = ["diam1", "diam2", "canopy_height", "total_height", "density", "group"];
    let mut predictors: [Vec<f64>; 6] = names.map(|name| file.column(name));
    predictors[1] = times(&predictors[1], unit);
    file.flat_regression(file.column("weight"), &predictors).scaling(&["beta[2]"], 1.0 / unit)
}

fn nes1972() -> Case {
    let file = File::open("nes1972");
    let ages: Vec<f64> = file.column("age_discrete");
    let aged = |group: f64| ages.iter().map(|&age| f64::from(age == group)).collect::<Vec<f64>>();
    let predictors = [
        file.column("real_ideo"),
        file.column("race_adj"),
        aged(2.0),
        aged(3.0),
        aged(4.0),
        file.column("educ1"),
        file.column("gender"),
        file.column("income"),
    ];
    file.flat_regression(file.column("partyid7"), &predictors)
}

fn blr_sblri() -> Case {
    let model = |m: &Trace| {
        let terms = m.plate("terms", 5);
        let rows = m.plate("rows", ..);
        let beta = terms.sample("beta", Normal::new(0.0, 10.0));
        let sigma = m.sample("sigma", HalfNormal::new(10.0));
        let mean = m.input("X", (rows, terms)).dot(beta, terms);
        rows.observe("y", Normal::new(mean, sigma), m.input("y", rows));
    };
    let file = File::open("blr_sblri");
    file.case(model, file.data(&["X", "y"], 1.0))
}

fn diamonds() -> Case {
    const TERMS: usize = 24;
    let model = |m: &Trace| {
        let terms = m.plate("terms", TERMS);
        let rows = m.plate("rows", ..);
        let b = terms.sample("b", Normal::new(0.0, 1.0));
        let intercept = m.sample("Intercept", StudentT::new(3.0, 8.0, 10.0));
        let sigma = m.sample("sigma", Flat::new(Constraint::Positive));
        m.factor("sigma prior", StudentT::new(3.0, 0.0, 10.0).log_prob(sigma));
        let mean = intercept + m.input("X", (rows, terms)).dot(b, terms);
        rows.observe("Y", Normal::new(mean, sigma), m.input("Y", rows));
    };
    let file = File::open("diamonds");
    let with_ones: Vec<f64> = file.column("X");
    let mut design: Vec<f64> =
        with_ones.chunks(TERMS + 1).flat_map(|row| &row[1..]).copied().collect();
    let rows: usize = design.len() / TERMS;
    for term in 0..TERMS {
        let mean: f64 = design[term..].iter().step_by(TERMS).sum::<f64>() / rows as f64;
        design[term..].iter_mut().step_by(TERMS).for_each(|x| *x -= mean);
    }
    file.case(model, file.data(&["Y"], 1.0).with("X", design))
}

fn hmm_drive_0() -> Case {
    let model = |m: &Trace| {
        let states = m.dim("states", 2);
        let time = m.plate("time", ..);
        let next = states.alias("next");
        let alpha = m.input("alpha", (states, next));
        let theta = m.sample("theta", Dirichlet::new(alpha, next).over(states));
        let prior = Normal::new(m.constant(states, [0, 3]), 1.0);
        let phi = m.sample("phi", Flat::new(Constraint::PositiveOrdered(states)));
        m.factor("phi prior", prior.log_prob(phi).sum(states));
        let lambda = m.sample("lambda", Flat::new(Constraint::PositiveOrdered(states)));
        m.factor("lambda prior", prior.log_prob(lambda).sum(states));
        let z = time.scan(states.index(0), |z| {
            time.sample("z", Categorical::new(time.is_first().select(0.5, theta.at(z)), next))
        });
        time.observe("u", Exponential::new(phi.at(z)), m.input("u", time));
        time.observe("v", Exponential::new(lambda.at(z)), m.input("v", time));
    };
    let file = File::open("hmm_drive_0");
    file.case(model, file.data(&["alpha", "u", "v"], 1.0))
}

pub(super) fn gp_pois_regr(unit: f64) -> Case {
    let model = move |m: &Trace| {
        let rows = m.plate("rows", 11);
        let columns = rows.alias("columns");
        let x = m.input("x", rows);
        let rho = m.sample("rho", Gamma::new(25.0, 4.0 / unit));
        let alpha = m.sample("alpha", HalfNormal::new(2.0));
        let distance = (x - x.rename(rows, columns)) / rho;
        let jitter = 1e-10 * rows.positions().eq(columns.positions());
        let covariance = alpha.square() * (-0.5 * distance.square()).exp() + jitter;
        let white = m.sample("white", Normal::new(0.0, 1.0).over(columns));
        let f = covariance.cholesky(rows, columns).dot(white, columns);
        m.deterministic("f", f);
        rows.observe("k", Poisson::new(f.exp()), m.input("k", rows));
    };
    let file = File::open("gp_pois_regr");
    file.case(model, file.data(&["x"], unit).with("k", file.column("k"))).scaling(&["rho"], unit)
}

/// One step of length `h` by the classical Runge-Kutta method.
fn runge_kutta(slope: impl Fn([Value; 2]) -> [Value; 2], z: [Value; 2], h: f64) -> [Value; 2] {
    let ahead = |k: [Value; 2], by: f64| [0, 1].map(|at| z[at] + by * k[at]);
    let k1 = slope(z);
    let k2 = slope(ahead(k1, h / 2.0));
    let k3 = slope(ahead(k2, h / 2.0));
    let k4 = slope(ahead(k3, h));
    ahead([0, 1].map(|at| k1[at] + 2.0 * (k2[at] + k3[at]) + k4[at]), h / 6.0)
}

/// The posterior of `lotka_volterra`, for another `model` of it, which is also given the times.
pub fn lotka_volterra_by(model: fn(&Trace)) -> Case {
    let file = File::open("lotka_volterra");
    file.case(model, file.data(&["ts", "y_init", "y"], 1.0))
}

fn lotka_volterra() -> Case {
    const STEPS_A_YEAR: u32 = 4;
    let model = |m: &Trace| {
        let rates = m.plate("rates", 4);
        let species = m.plate("species", 2);
        let years = m.plate("years", ..);
        let centre = m.constant(rates, [1.0, 0.05, 1.0, 0.05]);
        let spread = m.constant(rates, [0.5, 0.05, 0.5, 0.05]);
        let theta = rates.sample("theta", Flat::new(Constraint::Positive));
        rates.factor("theta prior", Normal::new(centre, spread).log_prob(theta));
        let z_init = species.sample("z_init", LogNormal::new(10f64.ln(), 1.0));
        let sigma = species.sample("sigma", LogNormal::new(-1.0, 1.0));

        let rate = |at: usize| theta.at(rates.index(at));
        let slope = |[u, v]: [Value; 2]| [(rate(0) - rate(1) * v) * u, (rate(3) * u - rate(2)) * v];
        let h: f64 = 1.0 / f64::from(STEPS_A_YEAR);
        let start = [0, 1].map(|at| z_init.at(species.index(at)));
        let [u, v] =
            years.scan(start, |z| (0..STEPS_A_YEAR).fold(z, |z, _| runge_kutta(slope, z, h)));
        let z = species.positions().eq(0.0).select(u, v);
        species.observe("y_init", LogNormal::new(z_init.ln(), sigma), m.input("y_init", species));
        let y = m.input("y", (years, species));
        years.cross(species).observe("y", LogNormal::new(z.ln(), sigma), y);
    };
    let file = File::open("lotka_volterra");
    file.case(model, file.data(&["y_init", "y"], 1.0))
}
