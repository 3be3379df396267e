//! A frame as a CSV file.

use std::path::Path;

use sumout_data::CsvWriter;
use sumout_model::Result;

use super::{Axis, Frame, Values, count, position};

impl Axis {
    fn label(&self, at: usize) -> String {
        self.labels.as_ref().map_or_else(|| (self.first + at).to_string(), |own| own[at].clone())
    }
}

impl Values {
    /// That of one `element` of a row, as in `effect[north]`.
    fn heading(&self, element: usize) -> String {
        let label =
            |(number, axis): (usize, &Axis)| axis.label(position(&self.inner, number, element));
        let labels: Vec<String> = self.inner.iter().enumerate().map(label).collect();
        if labels.is_empty() {
            self.name.clone()
        } else {
            format!("{}[{}]", self.name, labels.join(", "))
        }
    }
}

impl Frame {
    /// Writes it as a CSV file in UTF-8. A failure leaves any older file as it was.
    ///
    /// A label that a spreadsheet would take for a formula, such as `=A1`, gets an apostrophe in front.
    pub fn write_csv(&self, path: impl AsRef<Path>) -> Result<()> {
        let mut file = CsvWriter::new(path.as_ref())?;
        self.axes.iter().try_for_each(|axis| file.text(&axis.name))?;
        for values in &self.columns {
            (0..count(&values.inner))
                .try_for_each(|element| file.text(&values.heading(element)))?;
        }
        file.end_row()?;
        for row in 0..self.rows() {
            for (number, axis) in self.axes.iter().enumerate() {
                file.text(&axis.label(position(&self.axes, number, row)))?;
            }
            for values in &self.columns {
                let width: usize = count(&values.inner);
                values.numbers[row * width..][..width].iter().try_for_each(|&own| match &values
                    .labels
                {
                    Some(labels) if !own.is_nan() => file.text(&labels[own as usize]),
                    _ => file.number(own),
                })?;
            }
            file.end_row()?;
        }
        file.finish()
    }
}
