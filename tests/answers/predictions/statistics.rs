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
    let cases = [(&normal as &dyn Fn(&Trace), ln_normal(0.0, 0.5, 1.0)), (&counts, -2.0)];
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
    let mut new = ask(&mut fit).predict("rows", &new).unwrap();
    assert_means(new.predictive("y"), &[8.0, -1.0, 1.0], 0.01);
    assert_eq!(warnings(&new), []);
}

fn spread(x: Value, rows: Plate) -> Value {
    (x - x.mean(rows)).square().mean(rows).sqrt()
}

#[test]
fn standardised_outcome_goes_back_to_its_units_by_the_fitted_spread() {
    let model = |m: &Trace| {
        let rows = m.plate("rows", ..);
        let y = m.input("y", rows);
        let centre = y.mean(rows);
        let width = spread(y, rows);
        let mean = m.param("slope", (), 1.0) * m.input("x", rows);
        rows.observe("y", Normal::new(mean, 0.01), (y - centre) / width);
        m.deterministic("raw", centre + width * mean);
    };
    let mut fit = fit(model, (), &Data::new().with("y", [10, 30]).with("x", [-1, 1]));
    let mut new = fit.posterior().predict("rows", &Data::new().with("x", [3])).unwrap();
    assert_means(new.draws("raw"), &[50.0], 0.15);
}

#[test]
fn slope_in_raw_units_uses_the_fitted_spread() {
    let model = |m: &Trace| {
        let rows = m.plate("rows", ..);
        let x = m.input("x", rows);
        let centre = x.mean(rows);
        let width = spread(x, rows);
        let slope = m.param("slope", (), 1.0);
        rows.observe("y", Normal::new(slope * ((x - centre) / width), 0.01), m.input("y", rows));
        m.deterministic("per_unit", slope / width);
    };
    let mut fit = fit(model, (), &Data::new().with("y", [-1, 1]).with("x", [0, 4]));
    let mut new = fit.posterior().predict("rows", &Data::new().with("x", [12])).unwrap();
    assert_means(new.draws("per_unit"), &[0.5], 0.15);
}

#[test]
fn intervention_on_a_standardised_predictor_with_gaps_keeps_its_statistics() {
    let model = |m: &Trace| {
        let rows = m.plate("rows", ..);
        let known = m.present("x", rows);
        let guess = rows.mask(!known).sample("guess", Normal::new(0.0, 1.0));
        let x = known.select(m.input("x", rows), guess);
        let mean = (x - x.mean(rows)) / spread(x, rows);
        rows.observe("y", Normal::new(mean, 0.01), m.input("y", rows));
    };
    let data = Data::new().with("y", [-1, 1]).with("x", [0.0, f64::NAN]);
    let mut fit = fit(model, AutoDelta::new().start_at("guess", [0, 4]), &data);
    let mut changed = fit.posterior().intervene(&Data::new().with("x", 12)).unwrap();
    assert_means(changed.predictive("y"), &[5.0, 5.0], 0.15);
}

#[test]
fn baseline_read_by_at_dim_is_the_fitted_first_row() {
    let model = |m: &Trace| {
        let rows = m.plate("rows", ..);
        let t = m.input("t", rows);
        let mean = m.param("slope", (), 1.0) * (t - t.at_dim(rows, 0.0));
        rows.observe("y", Normal::new(mean, 0.01), m.input("y", rows));
    };
    let mut fit = fit(model, (), &Data::new().with("y", [0, 2]).with("t", [1, 3]));
    let mut new = fit.posterior().predict("rows", &Data::new().with("t", [10, 20])).unwrap();
    assert_means(new.predictive("y"), &[9.0, 19.0], 0.15);
}

#[test]
fn posterior_on_keeps_a_knot_whose_bounds_come_from_the_data() {
    let model = |m: &Trace| {
        let rows = m.plate("rows", ..);
        let x = m.input("x", rows);
        let knot = m.sample("knot", Uniform::new(x.min(rows), x.max(rows)));
        rows.observe("y", Normal::new((x - knot).relu(), 0.01), m.input("y", rows));
    };
    let data = Data::new().with("y", [0, 0, 0, 1]).with("x", [0, 1, 2, 3]);
    let fit = fit(model, AutoDelta::new().start_at("knot", 2), &data);
    let mut other = fit.posterior_on(&Data::new().with("x", [10, 20])).unwrap();
    assert_means(other.predictive("y"), &[8.0, 18.0], 0.15);
}

#[test]
fn posterior_on_keeps_the_statistics_of_an_encoder() {
    let model = |m: &Trace| {
        let rows = m.plate("rows", ..);
        let y = m.input("y", rows);
        let z = rows.sample("z", Normal::new(0.0, 1.0));
        rows.observe("y", Normal::new(z, 1.0), y - y.mean(rows));
    };
    let guide = |g: &Trace| {
        let rows = g.plate("rows", ..);
        let y = g.input("y", rows);
        rows.sample("z", Normal::new(g.param("w", (), 0.5) * (y - y.mean(rows)), 0.01));
    };
    let fit = fit(model, guide, &Data::new().with("y", [2, 4]));
    let mut other = fit.posterior_on(&Data::new().with("y", [13, 23, 33])).unwrap();
    assert_means(other.draws("z"), &[5.0, 10.0, 15.0], 0.15);
}

#[test]
fn intervening_on_one_groups_centred_input_leaves_the_others() {
    let model = |m: &Trace| {
        let groups = m.plate("groups", ..);
        let rows = m.plate("rows", ..);
        let u = m.input("u", groups);
        let effect = m.param("b", (), 1.0) * (u - u.mean(groups));
        let mean = effect.at(m.indices("group", rows, groups));
        rows.observe("y", Normal::new(mean, 0.01), m.input("y", rows));
    };
    let data = Data::new().with("u", [1, 3]).with("group", [0, 1]).with("y", [-1, 1]);
    let mut fit = fit(model, (), &data);
    let mut changed = fit.posterior().intervene(&Data::new().with("u", [1, 13])).unwrap();
    assert_means(changed.predictive("y"), &[-1.0, 11.0], 0.15);
}

#[test]
fn an_encoder_of_a_whole_data_set_reads_the_new_one() {
    let model = |m: &Trace| {
        let rows = m.plate("rows", ..);
        let level = m.sample("level", Normal::new(0.0, 10.0));
        rows.observe("y", Normal::new(level, 1.0), m.input("y", rows));
    };
    let guide = |g: &Trace| {
        let rows = g.plate("rows", ..);
        g.sample("level", Normal::new(g.param("w", (), 1.0) * g.input("y", rows).mean(rows), 0.01));
    };
    let fit = fit(model, guide, &Data::new().with("y", [2, 4]));
    let mut other = fit.posterior_on(&Data::new().with("y", [10, 20, 30])).unwrap();
    assert_means(other.draws("level"), &[20.0], 0.01);
}

#[test]
fn a_bound_that_is_a_size_keeps_its_latent_on_longer_data() {
    let model = |m: &Trace| {
        let time = m.plate("time", ..);
        let change = m.sample("change", Uniform::new(0.0, time.size()));
        time.observe("y", Normal::new(change, 1.0), m.input("y", time));
    };
    let fit = fit(model, AutoDelta::new().start_at("change", 1.5), &Data::new().with("y", [1, 2]));
    let mut other = fit.posterior_on(&Data::new().size("time", 4)).unwrap();
    assert_means(other.draws("change"), &[1.5], 1e-4);
}
