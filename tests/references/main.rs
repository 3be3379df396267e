//! The stored references of our own posteriors, against long runs of NUTS. `UPDATE_EXPECT=1`
//! rewrites them.

mod defaults;
#[path = "../posteriors/mod.rs"]
mod posteriors;

use sumout::prelude::*;
use sumout::{Summary, SummaryRow};

fn entry(row: &SummaryRow) -> String {
    format!("    \"{}\": {{\"mean\": {:.6e}, \"sd\": {:.4e}}}", row.name, row.mean, row.sd)
}

#[test]
#[ignore = "takes minutes"]
fn the_stored_references_are_those_of_nuts() {
    let rewrites: bool = std::env::var_os("UPDATE_EXPECT").is_some();
    let mut entries: Vec<String> = Vec::new();
    let mut doubtful: Vec<String> = Vec::new();
    for case in posteriors::own() {
        // A diagonal mass matrix moves slowly along that ridge.
        let draws: usize = if case.name == "calendar_years" { 12_000 } else { 5000 };
        // A check takes other random numbers than the run that it checks.
        let nuts = Nuts::new(&case.model).draws(draws).target_accept(0.9).seed(rewrites.into());
        let summary: Summary = nuts.run(&case.data).unwrap().summary().unwrap();
        let is_precise = |row: &SummaryRow| row.r_hat < 1.005 && row.ess_bulk > 2500.0;
        if !summary.rows.iter().all(is_precise) || summary.divergences > 0 {
            doubtful.push(format!("{}\n{summary:#}", case.name));
        }
        if !rewrites {
            // Four standard errors of a difference between two runs of 2,500 effective draws.
            let errors = case.errors(&summary);
            assert!(errors.mean < 0.113 && errors.sd < 0.08, "{}: {errors:?}", case.name);
        }
        let rows: Vec<String> = summary.rows.iter().map(entry).collect();
        entries.push(format!("  \"{}\": {{\n{}\n  }}", case.name, rows.join(",\n")));
    }
    if rewrites {
        std::fs::write(posteriors::FIXTURE, format!("{{\n{}\n}}\n", entries.join(",\n"))).unwrap();
    }
    assert!(doubtful.is_empty(), "{}", doubtful.join("\n"));
}
