//! An executor that holds a record's data and parameters, one program that runs again and again,
//! and for a moment the plan of a query.

mod copies;
mod data;
mod failures;
mod parameters;
mod program;
mod query;
mod state;
mod supply;
mod whole;

pub use self::query::Query;
pub use self::state::Runtime;
