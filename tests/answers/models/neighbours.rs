//! Joining neighbours along a minibatch.

use sumout::ErrorKind;
use sumout::prelude::*;

use super::fit;

fn markov_chain(m: &Trace) {
    let time = m.plate("time", ..);
    let batch = time.subsample("batch", ..);
    let y = m.input("y", time).at(batch);
    let stay = m.param_in("stay", (), 0.9, Constraint::interval(0.0, 1.0));
    batch.scan(Value::from(false), |before| {
        let state = batch.sample("state", Bernoulli::new(before.select(stay, 1.0 - stay)));
        batch.observe("y", Normal::new(state, 0.3), y);
        state
    });
}

fn steps() -> Data<'static> {
    Data::new().with("y", [0.0, 0.0, 0.0, 1.0, 1.0, 1.0])
}

#[test]
fn m2_a_markov_chain_over_drawn_rows_is_refused() {
    let error = fit(markov_chain, (), &steps().size("batch", 3)).unwrap_err();
    assert_eq!((error.kind(), error.site()), (ErrorKind::InvalidValue, Some("batch")));
    assert!(error.to_string().contains("not neighbours in `time`"), "{error}");
    assert_eq!(error.location().unwrap().file(), file!());
}

#[test]
fn m2_given_windows_and_whole_batches_are_in_order() {
    let loss = |data: &Data| fit(markov_chain, (), data).unwrap().loss().unwrap();
    assert_eq!(loss(&steps().size("batch", 6)), loss(&steps().with("batch", [0, 1, 2, 3, 4, 5])));
    assert!(loss(&steps().with("batch", [2, 3, 4])).is_finite());
}

#[test]
fn m2_every_way_to_join_drawn_rows_is_refused() {
    let build = |join: fn(Value, Plate) -> Value| {
        let model = |m: &Trace| {
            let time = m.plate("time", ..);
            let batch = time.subsample("batch", 3);
            let y = m.input("y", time).at(batch);
            batch.observe("y", Normal::new(join(y, batch), 1.0), y);
        };
        fit(model, (), &steps())
    };
    let joins: [fn(Value, Plate) -> Value; 6] = [
        |y, batch| y.slice(batch, -1.0, batch),
        |y, batch| y.cumsum(batch),
        |y, batch| y.at_dim(batch, (batch.positions() - 1.0).relu()),
        |y, batch| batch.last(y),
        |y, batch| batch.is_first().select(0.0, y),
        |y, batch| batch.lengths(2.0.into()).positions() * y,
    ];
    for join in joins {
        assert_eq!(build(join).unwrap_err().site(), Some("batch"));
    }
    build(|y, batch| y.mean(batch)).unwrap();
    build(|y, batch| y.at_dim(batch, y.argmax(batch))).unwrap();
}
