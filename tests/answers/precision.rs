//! Data that f32 cannot resolve.
