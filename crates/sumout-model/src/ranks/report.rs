//! The one error that all ranks return, from what each says of a round that went wrong.

use serde_json::Value;

use crate::{Error, ErrorKind, new_error, prefaced};

/// `own` is this rank's error, if it came with one.
pub(super) fn choose_error(reports: &[Value], own: Option<&Error>) -> Error {
    if let Some(error) = own.filter(|_| reports.iter().all(|report| *report == reports[0])) {
        return error.clone();
    }
    let error_of =
        |(rank, report): (usize, &Value)| Some((rank, Error::from_json(&report["error"])?));
    // A rank whose own rows are sound sees only that the total is not, and can name no site.
    let errors = reports.iter().enumerate().filter_map(error_of);
    match errors.min_by_key(|(_, error)| error.site().is_none()) {
        Some((rank, error)) => prefaced(error, &format!("on rank {rank}, ")),
        None => new_error(ErrorKind::InvalidValue, out_of_step(reports)).into(),
    }
}

fn out_of_step(reports: &[Value]) -> String {
    let purpose = |rank: usize| reports[rank]["is"].as_str().unwrap_or_default();
    let first: &str = purpose(0);
    if let Some(rank) = (1..reports.len()).find(|&rank| purpose(rank) != first) {
        return format!(
            "rank 0 is {first}, but rank {rank} is {}; make this call on every rank, or on none",
            purpose(rank)
        );
    }
    match reports.iter().position(|report| report["len"] != reports[0]["len"]) {
        Some(rank) => format!(
            "ranks 0 and {rank} are {first}, but with other numbers of parameters or other \
             settings; give every rank the same model, guide and settings"
        ),
        None => format!(
            "the ranks are {first}, but from different global parameters or settings; give all \
             the same seed, optimiser and kind of device, and start or `set` those from numbers that all have"
        ),
    }
}
