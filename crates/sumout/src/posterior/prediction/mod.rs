//! Predictions: a posterior on new data, which takes from the fitted one what that knows.
//!
//! Along each dimension, the new data either have elements of their own or follow the fitted ones:
//!
//! ```text
//! fitted      groups [a, b]      rows 1000    time 50
//! predict     groups [a, b, c]   rows 3                   c is unseen, and the rows are new
//! forecast    groups [a, b]                   time 62     results show the last 12
//! ```

mod axes;
mod bequest;
mod calls;
mod child;
mod completing;
mod doubts;
mod inputs;
mod request;
mod structure;
