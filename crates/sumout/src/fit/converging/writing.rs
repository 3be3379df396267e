//! Gives a guide's parameters the normal that a search has found.

use sumout_ir::InputId;
use sumout_model::Result;
use sumout_model::record::Family;
use sumout_optimise::Normal;

use super::centres::{Centres, Covered};
use crate::fit::state::Fit;

impl Fit {
    /// Makes the guides `normal`, as far as their `groups` allow. If it correlates what they cannot,
    /// `units` has the standard deviation of each coordinate given the others.
    pub(super) fn write_normal(
        &mut self,
        centres: &Centres,
        normal: &Normal,
        units: Option<&[f64]>,
        groups: &[usize],
    ) -> Result<()> {
        let Centres { layout, axes, normals, .. } = centres;
        let mut values: Vec<f64> = layout.read(&self.runtime)?;
        for (axis, &mean) in axes.iter().zip(&normal.mean) {
            values[axis.start] = mean;
        }
        layout.write(&mut self.runtime, &values);

        let block = |own: &Covered| layout.block(own.site.location).expect("it is in the layout");
        let places: Vec<Vec<Option<usize>>> =
            normals.iter().map(|own| block(own).coordinates(axes)).collect();
        for (number, (own, rows)) in normals.iter().zip(&places).enumerate() {
            let has_blocks: bool = own.family.has_blocks() && own.site.is_whole;
            // A Laplace approximation is judged by its margins, and an ELBO by these.
            let sds: Option<Vec<f64>> = (own.family == Family::Laplace).then(|| normal.sds());
            let scale = |row: usize| match sds.as_deref().or(units) {
                Some(sds) if !has_blocks => sds[row],
                _ => normal.factor(row, row),
            };
            let log_scale: InputId = self.parameters[own.site.location + 1];
            let before: Vec<f64> = self.runtime.read_whole(log_scale);
            self.runtime
                .write_whole(log_scale, &|at| rows[at].map_or(before[at], |row| scale(row).ln()));

            for (source, columns) in normals.iter().zip(&places).take(number + 1) {
                let Some(input) = self.block_between(own, source).filter(|_| has_blocks) else {
                    continue;
                };
                let entry =
                    |at: usize| match (rows[at / columns.len()], columns[at % columns.len()]) {
                        (Some(row), Some(column))
                            if column < row && groups[row] == groups[column] =>
                        {
                            normal.factor(row, column) / scale(row)
                        }
                        _ => 0.0,
                    };
                self.runtime.write(input, &entry);
            }
        }
        Ok(())
    }

    /// The block of the Cholesky factor by which the noise of `source` reaches `site`.
    fn block_between(&self, site: &Covered, source: &Covered) -> Option<InputId> {
        let record = self.runtime.record();
        let name = |own: &Covered| &record.model[own.site.position].name;
        let wanted = format!("{}.on.{}", name(site), name(source));
        let own: &[InputId] = &self.parameters[record.automatic[site.guide].parameters.clone()];
        own.iter().copied().find(|&input| *record.graph.input(input).name == *wanted)
    }
}
