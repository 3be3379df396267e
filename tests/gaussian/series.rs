//! Ways of writing a series that the random models lack, each against dense algebra.

use sumout::prelude::*;

use crate::dense::{Mark, assert_close, density, evaluate};
use crate::shapes::{check, check_rows_too, observe, scale, series};

#[test]
fn a_trend_and_a_season_whose_state_shifts() {
    for period in [3, 8] {
        let model = |m: &Trace, mark: Mark| {
            let time = m.plate("time", ..);
            let lags = m.dim("lags", period - 1);
            let drift = scale(m, "drift");
            let first = mark.sample(m, "first", Normal::new(0.0, 2.0).over(lags));
            let start = (mark.sample(m, "start", Normal::new(0.0, 5.0)), 0.0.into(), first);
            let (level, _, seasons) = time.scan(start, |(level, slope, past)| {
                let level = mark.sample(&time, "level", Normal::new(level + slope, drift));
                let slope = mark.sample(&time, "slope", Normal::new(slope, 0.1));
                let season = mark.sample(&time, "season", Normal::new(-past.sum(lags), 0.3));
                let older = past.slice(lags, -1.0, lags);
                (level, slope, lags.positions().eq(0.0).select(season, older))
            });
            let effect = mark.sample(m, "effect", Normal::new(0.0, 1.0)) * m.input("x", time);
            let mean = level + seasons.at_dim(lags, lags.index(0)) + effect;
            observe(m, time, Normal::new(mean, scale(m, "noise")));
        };
        check_rows_too(&model, &series(9));
    }
}

#[test]
fn a_running_sum_of_shocks() {
    let model = |m: &Trace, mark: Mark| {
        let time = m.plate("time", ..);
        let shocks = mark.sample(&time, "shocks", Normal::new(0.1, scale(m, "drift")));
        observe(m, time, Normal::new(shocks.cumsum(time), scale(m, "noise")));
    };
    check_rows_too(&model, &series(9));
}

#[test]
fn a_moving_average_by_a_lag() {
    let model = |m: &Trace, mark: Mark| {
        let time = m.plate("time", ..);
        let shocks = mark.sample(&time, "shocks", Normal::new(0.0, scale(m, "drift")));
        let before = time.is_first().select(0.0, shocks.slice(time, -1.0, time));
        observe(m, time, Normal::new(shocks + 0.6 * before, scale(m, "noise")));
    };
    check_rows_too(&model, &series(9));
}

#[test]
fn a_state_that_the_data_reset_and_that_moves_in_uneven_time() {
    let model = |m: &Trace, mark: Mark| {
        let time = m.plate("time", ..);
        let x = m.input("x", time);
        let kept = (-scale(m, "rate") * x.abs()).exp();
        let level = time.scan(Value::from(0.0), |level| {
            let loc = x.lt(0.0).select(1.0, kept * level);
            mark.sample(&time, "level", Normal::new(loc, (1.0 - kept.square()).sqrt()))
        });
        observe(m, time, Normal::new(level, scale(m, "noise")));
    };
    check_rows_too(&model, &series(9));
}

#[test]
fn a_step_observes_many_series() {
    for width in [2, 40] {
        let model = |m: &Trace, mark: Mark| {
            let time = m.plate("time", ..);
            let series = time.plate("series", width);
            let tie = m.sample("tie", Normal::new(0.0, 1.0));
            let (a, b) = time.scan((Value::from(0.0), Value::from(1.0)), |(a, b)| {
                let a = mark.sample(&time, "a", Normal::new(0.8 * a + tie * b, 1.0));
                (a, mark.sample(&time, "b", Normal::new(0.5 * b - 0.3 * a, 0.5)))
            });
            let mean = m.deterministic("mean", a * (tie + series.positions()).cos() + b);
            let present = series.mask(m.present("y", (time, series)));
            present.observe(
                "y",
                Normal::new(mean, scale(m, "noise")),
                m.input("y", (time, series)),
            );
        };
        check_rows_too(
            &model,
            &Data::new().with("y", series(4 * width).get("y").unwrap().to_vec()),
        );
    }
}

#[test]
fn ragged_series_that_run_either_way_and_whose_last_state_is_read() {
    for is_reversed in [false, true] {
        let model = |m: &Trace, mark: Mark| {
            let rows = m.plate("rows", ..);
            let time = rows.plate("time", ..).lengths(m.input("lengths", rows));
            let time = if is_reversed { time.reversed() } else { time };
            let start = mark.sample(&rows, "start", Normal::new(1.0, 2.0));
            let drift = scale(m, "drift");
            let level = time
                .scan(start, |level| mark.sample(&time, "level", Normal::new(0.7 * level, drift)));
            let present = time.mask(m.present("y", (rows, time)));
            present.observe("y", Normal::new(level, 0.5), m.input("y", (rows, time)));
            if is_reversed {
                rows.observe("z", Normal::new(start, 0.3), rows.positions());
            } else {
                rows.observe("z", Normal::new(time.last(level), 0.3), rows.positions());
            }
        };
        check_rows_too(&model, &series(12).with("lengths", [4, 2, 4]));
    }
}

#[test]
fn two_series_in_different_times() {
    let model = |m: &Trace, mark: Mark| {
        let rows = m.plate("rows", ..);
        let drift = scale(m, "drift");
        let [age, year] = [("age", 4), ("year", 8)].map(|(name, size)| {
            let time = m.plate(&format!("{name}s"), size);
            let step = |last: Value| mark.sample(&time, name, Normal::new(last, drift));
            time.scan(0.0.into(), step).at(m.indices(&format!("its {name}"), rows, time))
        });
        observe(m, rows, Normal::new(age + year, scale(m, "noise")));
    };
    let indices = |step: usize, end: usize| (0..15).map(|row| row * step % end).collect::<Vec<_>>();
    check_rows_too(
        &model,
        &series(15).with("its age", indices(1, 4)).with("its year", indices(5, 7)),
    );
}

#[test]
fn padding_may_hold_anything() {
    let model = |m: &Trace| {
        let rows = m.plate("rows", ..);
        let time = rows.plate("time", ..).lengths(m.input("lengths", rows));
        let x = m.input("x", (rows, time));
        let drift = scale(m, "drift");
        let level = time.scan(Value::from(0.0), |level| {
            time.sample("level", Normal::new(x * level + x, drift * x.exp()).summed_out())
        });
        time.observe("y", Normal::new(level * x, drift), m.input("y", (rows, time)));
    };
    let answer = |padding: f64| {
        let data = Data::new().with("lengths", [3, 1]);
        let data = data.with("x", [[0.5, -0.2, 0.9], [0.7, padding, padding]]);
        let data = data.with("y", [[1.0, 0.3, -1.0], [2.0, padding, padding]]);
        evaluate(&mut density(&|m, _| model(m), true, &data), &[0.2])
    };
    for padding in [f64::NAN, f64::INFINITY, -1e3, 1e3] {
        assert_close(&padding.to_string(), &answer(padding), &answer(0.0), 1e-12);
    }
}

#[test]
fn a_state_that_remembers_earlier_steps() {
    let model = |m: &Trace, mark: Mark| {
        let time = m.plate("time", ..);
        let drift = scale(m, "drift");
        let start = ["a", "b", "c"].map(|name| mark.sample(m, name, Normal::new(0.0, 2.0)));
        let [season, _, oldest] = time.scan(start, |[a, b, c]| {
            [mark.sample(&time, "season", Normal::new(-(a + b + c), drift)), a, b]
        });
        observe(m, time, Normal::new(season + m.input("x", time) * oldest, scale(m, "noise")));
    };
    check_rows_too(&model, &series(9));
}

#[test]
fn the_gaps_of_an_autoregression() {
    let model = |m: &Trace, mark: Mark| {
        let time = m.plate("time", ..);
        let known = m.present("y", time);
        let y = m.input("y", time);
        let memory = m.sample("memory", Normal::new(0.0, 1.0));
        time.scan((Value::from(0.0), Value::from(0.0)), |(last, older)| {
            let step = Normal::new(memory * last + 0.3 * older, 0.7);
            time.mask(known).observe("y", step, y);
            (known.select(y, mark.sample(&time.mask(!known), "gap", step)), last)
        });
    };
    check(&model, &series(9));
}
