//! The one error type.

use std::fmt;
use std::panic::Location;

use serde_json::{Value, json};
use sumout_ir::Origin;

/// The result of anything in this library that can fail.
///
/// ```
/// use sumout::{Expression, Result, prelude::*};
///
/// fn total(data: &Data) -> Result<f64> {
///     let sum = Expression::new(|m| {
///         let rows = m.dim("rows", ..);
///         m.input("x", rows).sum(rows)
///     });
///     Ok(sum.evaluate(data)?.value()[0])
/// }
///
/// assert_eq!(total(&Data::new().with("x", [1.0, 2.0]))?, 3.0);
/// assert!(total(&Data::new()).is_err());
/// # Ok::<(), sumout::Error>(())
/// ```
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What went wrong, for a caller that treats some failures differently.
///
/// ```
/// use sumout::{ErrorKind, Expression, prelude::*};
///
/// let total = Expression::new(|m| m.input("x", m.dim("rows", 2)));
/// let kind = |data: Data| total.evaluate(&data).unwrap_err().kind();
/// assert_eq!(kind(Data::new()), ErrorKind::MissingInput);
/// assert_eq!(kind(Data::new().with("x", [1, 2, 3])), ErrorKind::InvalidInput);
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// A value has a dimension that it should not have, or lacks one that it should.
    DimensionMismatch,
    /// One name is used for two things.
    RepeatedName,
    /// A name refers to nothing.
    UnknownName,
    /// A value is of the wrong kind for its use, or comes from another model.
    InvalidValue,
    /// The data lack an input that the model needs.
    MissingInput,
    /// An input has the wrong size, or holds what its kind cannot.
    InvalidInput,
    /// An unmasked observation is NaN, or lies outside its distribution's support.
    InvalidObservation,
    /// A parameter of a distribution is outside its range.
    InvalidParameter,
    /// A latent site is not in the guide and cannot be summed out.
    UnguidedLatent,
    /// The guide has a site whose gradient cannot be estimated.
    UnsupportedGuide,
    /// The guide has a site that is not a latent of the model.
    GuideSiteNotInModel,
    /// A site depends on several elements of a latent site in a plate that it is not in.
    DependenceLeavesPlate,
    /// Summed-out sites in crossed plates meet, at a cost exponential in the plates' sizes.
    IntractablePlates,
    /// A summed-out site has dependants in a subsampled plate that it is not in.
    EnumeratedOutsideSubsample,
    /// Sites that are summed over together have different scales.
    ScaleMismatch,
    /// A summed-out site joins elements of the plate of a site that the guide enumerates.
    EnumeratedOutsideGuidePlate,
    /// The job needs more memory than it may have, or exceeds a limit on size.
    TooLarge,
    /// The loss or a gradient is infinite or NaN.
    NotFinite,
    /// A setting is outside its range.
    InvalidSetting,
    /// A file cannot be read or written, or does not hold what it should.
    File,
    /// The device cannot be used.
    Device,
    /// An external operation or a Burn module returned an error or panicked.
    External,
}

/// A mistake in a model, its data or its settings, or a step that failed.
///
/// It prints as the site, the line of your source, the cause and what to do about it.
///
/// ```
/// use sumout::prelude::*;
///
/// fn model(m: &Trace) {
///     let days = m.plate("days", ..);
///     days.observe("visits", Poisson::new(3.0), m.input("visits", days));
/// }
///
/// let data = Data::new().with("visits", [2, -1, 4]);
/// let error = Svi::new(model, AutoDelta::new()).build(&data).unwrap_err();
/// assert_eq!(error.site(), Some("visits"));
/// assert_eq!(error.row(), [("days".into(), 1)]);
/// assert!(error.to_string().starts_with("`visits` at days 1: "));
/// ```
#[derive(Clone, PartialEq, Eq)]
pub struct Error(Box<Facts>);

#[derive(Clone, PartialEq, Eq)]
struct Facts {
    kind: ErrorKind,
    message: String,
    site: Option<String>,
    location: Option<&'static Location<'static>>,
    row: Vec<(String, usize)>,
    /// Whether all the ranks of a job have it.
    is_shared: bool,
}

/// A builder of an [`Error`], which only this library's own crates can reach.
#[must_use]
pub struct NewError(Box<Facts>);

/// Starts an error.
pub fn new_error(kind: ErrorKind, message: impl Into<String>) -> NewError {
    NewError(Box::new(Facts {
        kind,
        message: message.into(),
        site: None,
        location: None,
        row: Vec::new(),
        is_shared: false,
    }))
}

/// `error` with `preface` before its message.
pub fn prefaced(mut error: Error, preface: &str) -> Error {
    error.0.message.insert_str(0, preface);
    error
}

/// `error`, at another `row`.
pub fn at_row(mut error: Error, row: Vec<(String, usize)>) -> Error {
    error.0.row = row;
    error
}

impl NewError {
    /// Names the site, input or parameter at fault, unless one is named already.
    pub fn site(mut self, name: &str) -> Self {
        self.0.site.get_or_insert_with(|| name.into());
        self
    }

    /// Gives the line at fault, unless one is given already.
    pub fn at(mut self, location: &'static Location<'static>) -> Self {
        self.0.location.get_or_insert(location);
        self
    }

    /// Names the site and the line of `origin`, where none is given already.
    pub fn attributed_to(mut self, origin: &Origin) -> Self {
        if let Some(site) = &origin.site {
            self = self.site(site);
        }
        self.0.location = self.0.location.or(origin.location);
        self
    }

    /// Gives the element at fault.
    pub fn row(mut self, row: Vec<(String, usize)>) -> Self {
        self.0.row = row;
        self
    }

    /// The error as a failure.
    pub fn fail<T, E: From<Self>>(self) -> Result<T, E> {
        Err(self.into())
    }
}

impl From<NewError> for Error {
    fn from(NewError(facts): NewError) -> Self {
        Self(facts)
    }
}

impl Error {
    /// What went wrong.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// The site, input or parameter at fault.
    pub fn site(&self) -> Option<&str> {
        self.0.site.as_deref()
    }

    /// The line of the model or guide at fault.
    pub fn location(&self) -> Option<&'static Location<'static>> {
        self.0.location
    }

    /// The first element at fault, as a position along each named dimension; empty if none is.
    pub fn row(&self) -> &[(String, usize)] {
        &self.0.row
    }
}

/// Every kind, in its order.
const KINDS: [ErrorKind; ErrorKind::External as usize + 1] = {
    use ErrorKind::*;
    [
        DimensionMismatch,
        RepeatedName,
        UnknownName,
        InvalidValue,
        MissingInput,
        InvalidInput,
        InvalidObservation,
        InvalidParameter,
        UnguidedLatent,
        UnsupportedGuide,
        GuideSiteNotInModel,
        DependenceLeavesPlate,
        IntractablePlates,
        EnumeratedOutsideSubsample,
        ScaleMismatch,
        EnumeratedOutsideGuidePlate,
        TooLarge,
        NotFinite,
        InvalidSetting,
        File,
        Device,
        External,
    ]
};

impl Error {
    pub(crate) fn is_shared(&self) -> bool {
        self.0.is_shared
    }

    pub(crate) fn shared(mut self) -> Self {
        self.0.is_shared = true;
        self
    }

    /// For another process. A location cannot travel, so it becomes a part of the message.
    pub(crate) fn to_json(&self) -> Value {
        let Facts { kind, message, site, location, row, .. } = &*self.0;
        let line = location.map(|at| format!(" ({}:{})", at.file(), at.line()));
        json!([*kind as usize, format!("{message}{}", line.unwrap_or_default()), site, row])
    }

    pub(crate) fn from_json(value: &Value) -> Option<Self> {
        let (kind, message, site, row): (usize, String, Option<String>, Vec<(String, usize)>) =
            serde_json::from_value(value.clone()).ok()?;
        let mut error: Self = new_error(*KINDS.get(kind)?, message).row(row).into();
        error.0.site = site;
        Some(error)
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Facts { message, site, location, row, .. } = &*self.0;
        if let Some(site) = site {
            let row: Vec<String> =
                row.iter().map(|(dim, position)| format!("{dim} {position}")).collect();
            let at = if row.is_empty() { "" } else { " at " };
            write!(f, "`{site}`{at}{}: ", row.join(", "))?;
        }
        f.write_str(message)?;
        if let Some(location) = location {
            write!(f, " ({}:{})", location.file(), location.line())?;
        }
        Ok(())
    }
}

/// The same text as `Display`, since this is what `main` and `unwrap` show.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}: {self}", self.0.kind)
    }
}

impl std::error::Error for Error {}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_kind_travels() {
        for kind in KINDS {
            let error: Error = new_error(kind, "no").site("x").row(vec![("rows".into(), 3)]).into();
            assert_eq!(Error::from_json(&error.to_json()), Some(error));
        }
    }
}
