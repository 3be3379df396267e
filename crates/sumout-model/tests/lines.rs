//! What a dimension is required to meet is reported at the user's line, not at one of the
//! library's.

use sumout_model::{Constraint, Dim, Outline, Value, record};

fn files_of_requirements(operation: impl Fn(Value, Dim) -> Value) -> Vec<&'static str> {
    let record = record::trace(Outline::default(), |m| {
        let time = m.dim("time", ..);
        operation(m.input("x", time), time);
    });
    record.unwrap().model.iter().map(|site| site.line.file()).collect()
}

#[test]
fn a_slice_requires_its_size_at_the_users_line() {
    assert_eq!(files_of_requirements(|x, time| x.slice(time, -1.0, time)), [file!()]);
}

#[test]
fn an_ordering_requires_its_size_at_the_users_line() {
    assert_eq!(files_of_requirements(|x, time| Constraint::Ordered(time).contains(x)), [file!()]);
}
