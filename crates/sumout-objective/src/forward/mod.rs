//! What queries run: the model forwards, from one joint draw of what was fitted.
//!
//! ```text
//! Objective ─all rows→ ForwardModel ─know, settle→ ForwardModel ─enumerate→ Evidence → JointDraw
//! ```
//!
//! Each element of a site is either *settled*, by the fit or the data, or drawn given its parents.

mod collapsed;
mod draw;
mod ends;
mod evidence;
mod held;
mod intervention;
mod kept;
mod lacking;
mod messages;
mod model;
mod observed;
mod rows;
mod settled;
mod site;
mod statistics;
mod summed_out;

pub use self::collapsed::{Collapsed, GivenTheOthers, GivenTheRest};
pub use self::draw::{JointDraw, Observations, Output, Source};
pub use self::ends::{EndTest, end_tests};
pub use self::evidence::Evidence;
pub use self::kept::{kept_names, kept_outputs};
pub use self::messages::{Message, messages};
pub use self::model::{ForwardModel, Intervention};
pub use self::observed::{converted, source_input, standardised};
pub use self::rows::{log_ratio_on_all_rows, objective_on_all_rows, whole_plate};
pub use self::settled::Knowledge;
pub use self::site::{ForwardSite, parameters};
pub use self::statistics::{
    Changes, calls_across, data_statistics, is_normaliser, latent_statistics,
};
pub use self::summed_out::SummedOut;
