//! The calls that users make.

use sumout_model::{Data, Result};

use crate::posterior::state::Posterior;

impl Posterior<'_> {
    /// The posterior on new rows of `plate`, whose inputs are in `data`.
    ///
    /// Groups are matched by label. One that the fit knows keeps its fitted draws, and an unseen one
    /// gets its own from the population. Inputs that do not lie along the new rows may be left out,
    /// and keep their fitted values. So may the observations; if they are given, they inform the
    /// sites that are summed out, and can be [scored](Posterior::log_predictive_density).
    ///
    /// ```
    /// use sumout::prelude::*;
    ///
    /// fn model(m: &Trace) {
    ///     let farms = m.plate("farms", ..);
    ///     let rows = m.plate("rows", ..);
    ///     let level = farms.sample("level", Normal::new(5.0, 2.0));
    ///     let mean = level.at(m.indices("farm", rows, farms));
    ///     rows.observe("y", Normal::new(mean, 0.1), m.input("y", rows));
    /// }
    ///
    /// let data = Data::new().with("farm", Column::of_labels(["a", "b"])).with("y", [1.0, 9.0]);
    /// let mut fit = Svi::new(model, AutoDelta::new().start_at("level", [1, 9])).build(&data)?;
    /// let new = Data::new().with("farm", Column::of_labels(["b", "unseen"]));
    /// let mean = fit.posterior().with_draws(1000).predict("rows", &new)?.predictive("y")?.mean();
    /// assert!((mean[0] - 9.0).abs() < 0.02 && (mean[1] - 5.0).abs() < 0.3);
    /// # Ok::<(), sumout::Error>(())
    /// ```
    pub fn predict(self, plate: &str, data: &Data) -> Result<Self> {
        self.extended(plate, None, data)
    }

    /// The posterior on `steps` more steps of the plate `time`, which results cover alone. Each row
    /// goes on from its own length.
    ///
    /// `future` has those steps of the inputs that lie along time. It may have the observations too,
    /// as for [`predict`](Posterior::predict).
    ///
    /// ```
    /// use sumout::prelude::*;
    ///
    /// fn model(m: &Trace) {
    ///     let time = m.plate("time", ..);
    ///     let y = m.input("y", time);
    ///     time.scan(Value::from(0.0), |last| time.observe("y", Normal::new(0.5 * last, 0.01), y));
    /// }
    ///
    /// let mut fit = Svi::new(model, ()).build(&Data::new().with("y", [1.0, 8.0]))?;
    /// let ahead = fit.posterior().forecast("time", 2, &Data::new())?.predictive("y")?.mean();
    /// assert!((ahead[0] - 4.0).abs() < 0.01 && (ahead[1] - 2.0).abs() < 0.01);
    /// # Ok::<(), sumout::Error>(())
    /// ```
    pub fn forecast(self, time: &str, steps: usize, future: &Data) -> Result<Self> {
        self.extended(time, Some(steps), future)
    }
}
