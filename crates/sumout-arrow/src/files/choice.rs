//! Which column of each file gives an input.

use sumout_data::refusal;
use sumout_model::record::quoted;
use sumout_model::{ErrorKind, Result, nearest, new_error};

use super::file::File;
use crate::extent::Extent;
use crate::leaves::{Kind, Leaf};

/// Where one file has an input.
#[derive(Clone, Debug)]
pub enum Origin {
    /// The position of its leaf.
    Leaf(usize),
    /// That of its key.
    Key(usize),
}

/// Some inputs, as all the files have them.
#[derive(Debug, Default)]
pub struct Chosen {
    pub extents: Vec<Extent>,
    /// For each of those, its origin in each file.
    pub origins: Vec<Vec<Origin>>,
}

pub struct Choice<'a> {
    pub files: &'a [File],
    /// The columns to read as labels, whatever their type.
    pub labels: &'a [String],
}

fn names_in(file: &File) -> impl Iterator<Item = &str> + Clone {
    file.leaves.iter().map(|leaf| &*leaf.name).chain(file.keys.iter().map(|(name, _)| &**name))
}

fn is_spelt(own: &str, name: &str) -> bool {
    own.to_lowercase() == name.to_lowercase()
}

/// A name in another letter case serves if none is exact. A column comes before a key.
fn find(file: &File, name: &str) -> Result<Option<Origin>> {
    let has_exact: bool = names_in(file).any(|own| own == name);
    let is_it = |own: &str| if has_exact { own == name } else { is_spelt(own, name) };
    let mut columns = (0..file.leaves.len()).filter(|&at| is_it(&file.leaves[at].name));
    match (columns.next(), columns.next()) {
        (Some(_), Some(_)) => {
            Err(refusal(&file.path, format!("two of its columns are called `{name}`; rename one")))
        }
        (Some(at), None) => Ok(Some(Origin::Leaf(at))),
        (None, _) => Ok(file.keys.iter().rposition(|(own, _)| is_it(own)).map(Origin::Key)),
    }
}

impl Choice<'_> {
    /// The inputs that the column `name` gives: itself, and any within it.
    pub fn within(&self, name: &str) -> Vec<String> {
        let inner = |own: &str| {
            let (_, rest) =
                own.split_at_checked(name.len()).filter(|(head, _)| is_spelt(head, name))?;
            (rest.is_empty() || rest.starts_with('.')).then(|| format!("{name}{rest}"))
        };
        let mut names: Vec<String> =
            self.files.iter().flat_map(names_in).filter_map(inner).collect();
        names.sort_unstable();
        names.dedup();
        if names.is_empty() { vec![name.into()] } else { names }
    }

    /// The `required` inputs, and each `optional` one that every file can give.
    pub fn choose(&self, required: &[&str], optional: &[&str]) -> Result<Chosen> {
        for name in self.labels {
            self.origins(name)?;
        }
        let mut chosen = Chosen::default();
        for (number, name) in required.iter().chain(optional).enumerate() {
            match self.origins(name).and_then(|origins| Ok((self.extent(name, &origins)?, origins)))
            {
                Ok((extent, origins)) => {
                    chosen.extents.push(extent);
                    chosen.origins.push(origins);
                }
                Err(error) if number < required.len() => return Err(error),
                Err(_) => {}
            }
        }
        Ok(chosen)
    }

    fn origins(&self, name: &str) -> Result<Vec<Origin>> {
        let found = self.files.iter().map(|file| find(file, name));
        let found: Vec<Option<Origin>> = found.collect::<Result<_>>()?;
        let Some(lacking) = found.iter().position(Option::is_none) else {
            return Ok(found.into_iter().flatten().collect());
        };
        let file: &File = &self.files[lacking];
        let fix: String =
            match (found.iter().position(Option::is_some), nearest(name, names_in(file))) {
                (Some(other), _) => format!(
                    "{} has it, so give the files one schema",
                    self.files[other].path.display()
                ),
                (None, Some(near)) => format!("if `{near}` is meant, use that name"),
                (None, None) => "use one of those names".into(),
            };
        let message: String =
            format!("it has no column `{name}`, but {}; {fix}", quoted(names_in(file)));
        Err(refusal(&file.path, message))
    }

    /// What the files' columns for `name` have in common, if they can be read as one.
    fn extent(&self, name: &str, origins: &[Origin]) -> Result<Extent> {
        let pairs = || self.files.iter().zip(origins);
        let is_number = |(file, origin): (&File, &Origin)| match *origin {
            Origin::Key(at) => {
                file.keys[at].1.as_ref().is_none_or(|text| text.parse().is_ok_and(f64::is_finite))
            }
            Origin::Leaf(_) => true,
        };
        let kind: Kind = if pairs().all(is_number) { Kind::Number } else { Kind::Label };
        let of_keys = Leaf { name: name.into(), root: 0, path: Vec::new(), kind };
        let leaves = pairs().map(|(file, origin)| match *origin {
            Origin::Leaf(at) => (file, &file.leaves[at]),
            Origin::Key(_) => (file, &of_keys),
        });
        let leaves: Vec<(&File, &Leaf)> = leaves.collect();
        let fullest = leaves.iter().rev().max_by_key(|(_, leaf)| {
            (leaf.kind != Kind::Null, leaf.kind == Kind::Null && leaf.lists().count() > 0)
        });
        let &(first, model) = fullest.expect("there is a file");
        if let Some(fault) = model.fault() {
            return new_error(ErrorKind::InvalidInput, fault).site(name).fail();
        }
        let mut extent =
            Extent::new(name, model, self.labels.iter().any(|own| is_spelt(own, name)));
        for (file, leaf) in leaves {
            let sizes_differ = |(own, other): (Option<usize>, Option<usize>)| {
                own.zip(other).is_some_and(|(a, b)| a != b)
            };
            if !leaf.goes_with(model) || leaf.lists().zip(model.lists()).any(sizes_differ) {
                let words = |own: &Leaf| match own.lists().collect::<Option<Vec<usize>>>() {
                    Some(shape) if !shape.is_empty() => {
                        format!("{} of the shape {shape:?}", own.describe())
                    }
                    _ => own.describe(),
                };
                return Err(refusal(
                    &file.path,
                    format!(
                        "its column `{name}` holds {}, but that of {} holds {}; give the files one schema",
                        words(leaf),
                        first.path.display(),
                        words(model)
                    ),
                ));
            }
            extent.is_known &= leaf.lists().all(|fixed| fixed.is_some());
        }
        Ok(extent)
    }
}
