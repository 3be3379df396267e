//! What a model sums up over its data keeps its fitted value.

use approx::assert_abs_diff_eq;

use super::*;

#[test]
fn statistic_of_data_and_a_latent_keeps_its_fitted_value() {
    let model = |m: &Trace| {
        let rows = m.plate("rows", ..);
        let hinge = (m.input("x", rows) - m.sample("knot", Normal::new(0.0, 5.0))).relu();
        rows.observe("y", Normal::new(hinge - hinge.mean(rows), 0.01), m.input("y", rows));
    };
    let data = Data::new().with("x", [1, 3]).with("y", [-1, 1]);
    let mut fit = fit(model, AutoDelta::new().start_at("knot", 1.0), &data);
    let mut new = ask(&mut fit).predict("rows", &Data::new().with("x", [10, 12, 14])).unwrap();
    assert_means(new.predictive("y"), &[8.0, 10.0, 12.0], 0.01);
}

#[test]
fn statistic_on_other_data_divides_by_the_fitted_size() {
    let model = |m: &Trace| {
        let rows = m.plate("rows", ..);
        let line = m.input("x", rows) + m.sample("shift", Normal::new(0.0, 5.0));
        rows.observe("y", Normal::new(line - line.mean(rows), 0.01), m.input("y", rows));
    };
    let data = Data::new().with("x", [1, 3]).with("y", [-1, 1]);
    let fit = fit(model, AutoDelta::new().start_at("shift", 1.0), &data);
    let mut other = fit.posterior_on(&Data::new().with("x", [10, 12, 14])).unwrap();
    assert_means(other.predictive("y"), &[8.0, 10.0, 12.0], 0.01);
}

#[test]
fn the_sums_within_a_density_are_no_statistics() {
    let normal = |m: &Trace| {
        let rows = m.dim("rows", ..);
        let mean = m.input("x", rows) / rows.size();
        m.observe("y", Normal::new(mean, 1.0).over(rows), m.input("y", rows));
    };
    let counts = |m: &Trace| {
        let rows = m.dim("rows", ..);
        m.observe("y", Poisson::new(m.input("x", rows)).over(rows), m.input("y", rows));
    };
    let data = Data::new().with("x", [1; 4]).with("y", [5; 4]);
    let new = Data::new().with("x", [2, 2]).with("y", [0, 0]);
    let cases: [(&dyn Fn(&Trace), f64); 2] = [(&normal, ln_normal(0.0, 0.5, 1.0)), (&counts, -2.0)];
    for (model, each) in cases {
        let mut fit = fit(model, (), &data);
        let score = fit.posterior().predict("rows", &new).unwrap().log_predictive_density("y");
        assert_abs_diff_eq!(score.unwrap()[0], 2.0 * each, epsilon = 1e-5);
    }
}

#[test]
fn a_choice_is_normalised_over_unseen_products_too() {
    let model = |is_by_hand: bool| {
        move |m: &Trace| {
            let products = m.plate("products", ..);
            let rows = m.plate("rows", ..);
            let utility = products.sample("utility", Normal::new(0.0, 1e-4));
            let log_shares = m.deterministic("log shares", utility - utility.log_sum_exp(products));
            let logits = if is_by_hand { log_shares } else { utility };
            rows.observe(
                "y",
                Categorical::logits(logits, products),
                m.indices("y", rows, products),
            );
        }
    };
    let choices = |labels: &[&str]| Data::new().with("y", Column::of_labels(labels));
    for is_by_hand in [false, true] {
        let guide = AutoDelta::new().start_at("utility", [0, 0]);
        let mut fit = fit(model(is_by_hand), guide, &choices(&["a", "b"]));
        let mut new = fit.posterior().predict("rows", &choices(&["a", "new"])).unwrap();
        let scores = new.log_predictive_density("y").unwrap();
        assert_abs_diff_eq!(scores[..], [-3f64.ln(); 2][..], epsilon = 1e-3);
        let says_so = new.warnings().iter().any(|own| own.to_string().contains("add up to 1"));
        assert_eq!(says_so, is_by_hand);
    }
}

#[test]
fn a_mean_by_group_is_the_fitted_one_or_that_of_an_unseen_groups_own_rows() {
    let model = |m: &Trace| {
        let groups = m.plate("groups", ..);
        let rows = m.plate("rows", ..);
        let group = m.indices("group", rows, groups);
        let x = m.input("x", rows);
        let is_member = group.eq(groups.positions());
        let mean = (is_member * x).sum(rows) / is_member.sum(rows);
        let level = groups.sample("level", Normal::new(0.0, 1e-4)) - mean;
        rows.observe("y", Normal::new(x + level.at(group), 0.01), m.input("y", rows));
    };
    let rows = |labels: [&str; 3]| Data::new().with("group", Column::of_labels(labels));
    let data = rows(["a", "a", "b"]).with("x", [1, 3, 0]).with("y", [0; 3]);
    let mut fit = fit(model, AutoDelta::new().start_at("level", [0, 0]), &data);
    let new = rows(["a", "c", "c"]).with("x", [10, 20, 22]);
    let y = ask(&mut fit).predict("rows", &new).unwrap().predictive("y");
    assert_means(y, &[8.0, -1.0, 1.0], 0.01);
}
