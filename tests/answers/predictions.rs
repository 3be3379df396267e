//! Queries run the model forwards.
