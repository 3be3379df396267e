//! Where draws are kept: in memory, as running summaries, or on disk.

mod contents;
mod exchange;
mod keep;
mod recorder;
mod room;

#[cfg(feature = "plots")]
pub use self::contents::element_place;
pub use self::contents::{SeriesMoments, Store, element_name};
#[cfg(feature = "nuts")]
pub use self::exchange::read_latent;
pub use self::exchange::{
    describe_outputs, encode_outputs, model_parameters, parameter_buffers, series_of_latent,
    take_parameters,
};
pub use self::keep::draws_in_a_chunk;
pub use self::keep::{KEEP_LESS, Keep, row_bytes};
pub use self::recorder::{Recorder, Run};
pub use self::room::{collected, filled, room};
