//! How reports print.

use std::fmt::{self, Write};

use bytesize::ByteSize;

/// "1.5 MB".
pub fn amount(bytes: usize) -> String {
    ByteSize(bytes as u64).display().si().to_string()
}

/// "rows 100 × features 3".
pub fn extents(dims: &[(String, usize)]) -> String {
    dims.iter().map(|(name, size)| format!("{name} {size}")).collect::<Vec<_>>().join(" × ")
}

/// Writes aligned columns. A heading that starts with `>` aligns to the right, and the last cell
/// of a short row runs on.
pub fn table(
    f: &mut fmt::Formatter<'_>,
    headings: &[&str],
    rows: impl IntoIterator<Item = Vec<String>>,
) -> fmt::Result {
    let header: Vec<String> =
        headings.iter().map(|heading| heading.trim_start_matches('>').to_owned()).collect();
    let rows: Vec<Vec<String>> = std::iter::once(header).chain(rows).collect();
    let width = |column: usize| {
        let cells = rows.iter().filter(|row| row.len() == headings.len() || column + 1 < row.len());
        cells.map(|row| row[column].chars().count()).max().unwrap_or(0)
    };
    let widths: Vec<usize> = (0..headings.len()).map(width).collect();
    for row in &rows {
        let mut line = String::new();
        for ((cell, heading), &width) in row.iter().zip(headings).zip(&widths) {
            if heading.starts_with('>') {
                write!(line, "{cell:>width$}  ")?;
            } else {
                write!(line, "{cell:width$}  ")?;
            }
        }
        writeln!(f, "{}", line.trim_end())?;
    }
    Ok(())
}
