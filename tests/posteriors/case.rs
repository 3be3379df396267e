//! A posterior with its right answer, and how far a summary lies from that.

use serde_json::Value as Json;
use sumout::Summary;
use sumout::prelude::*;

pub struct Case {
    pub name: &'static str,
    pub model: Box<dyn Fn(&Trace)>,
    pub data: Data<'static>,
    pub reference: Vec<Reference>,
}

#[derive(Clone, Debug)]
pub struct Reference {
    /// As a row of a summary names it.
    pub name: String,
    pub mean: f64,
    pub sd: f64,
}

#[derive(Clone, Debug)]
pub struct Errors {
    /// The worst error of a mean, in reference standard deviations.
    pub mean: f64,
    /// The worst |ratio - 1| of a standard deviation to its reference.
    pub sd: f64,
    /// The row with the greater of those two.
    pub worst: String,
}

impl Reference {
    /// One for each entry of `{name: {mean, sd}}`.
    pub(super) fn all_in(json: &Json) -> Vec<Self> {
        let reference = |(name, moments): (&String, &Json)| Self {
            name: name.clone(),
            mean: moments["mean"].as_f64().unwrap(),
            sd: moments["sd"].as_f64().unwrap(),
        };
        json.as_object().unwrap().iter().map(reference).collect()
    }
}

/// The size of an error. NaN counts as infinite, since a maximum would skip it.
fn size(error: f64) -> f64 {
    if error.is_nan() { f64::INFINITY } else { error.abs() }
}

impl Case {
    pub fn errors(&self, summary: &Summary) -> Errors {
        assert!(!self.reference.is_empty(), "{} has no reference", self.name);
        let mut errors = Errors { mean: 0.0, sd: 0.0, worst: String::new() };
        for reference in &self.reference {
            let Some(row) = summary.row(&reference.name) else {
                panic!("{} has no row `{}`:\n{summary}", self.name, reference.name);
            };
            let mean: f64 = size((row.mean - reference.mean) / reference.sd);
            let sd: f64 = size(row.sd / reference.sd - 1.0);
            if mean.max(sd) >= errors.mean.max(errors.sd) {
                errors.worst = reference.name.clone();
            }
            errors.mean = errors.mean.max(mean);
            errors.sd = errors.sd.max(sd);
        }
        errors
    }

    /// Multiplies the references of `rows`, each a whole site or one of its elements, by `factor`.
    pub(super) fn scaling(mut self, rows: &[&str], factor: f64) -> Self {
        for reference in &mut self.reference {
            let site: &str = reference.name.split('[').next().unwrap();
            if rows.contains(&site) || rows.contains(&reference.name.as_str()) {
                reference.mean *= factor;
                reference.sd *= factor;
            }
        }
        self
    }
}

pub(super) fn times(numbers: &[f64], factor: f64) -> Vec<f64> {
    numbers.iter().map(|number| number * factor).collect()
}
