//! The inputs that the columns of a schema can give.
//!
//! ```text
//! age: Int32                      age
//! visits: List<{day, dose}>       visits.lengths, visits.day, visits.dose
//! words: Map<Utf8, Float32>       words, a sparse matrix
//! ```

use arrow_schema::{DataType, Schema};

/// What ends the name of the input that has the length of each row's list.
const LENGTHS: &str = ".lengths";

/// A move from an array to one inside it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Step {
    Field(usize),
    /// Into the items of a list, with their number if its type fixes that.
    Items(Option<usize>),
}

/// What the elements of an input are.
#[derive(Clone, Debug, PartialEq)]
pub enum Kind {
    /// All are missing, and so they go with any other kind.
    Null,
    Number,
    Days,
    Seconds,
    Label,
    /// The length of a list.
    Length,
    /// The entries of a sparse row, whose keys are labels or positions.
    Entries {
        has_labels: bool,
    },
    /// The name of a type that no model can read.
    Unusable(String),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Leaf {
    pub name: String,
    /// The column of the schema that it is in, and the way from there.
    pub root: usize,
    pub path: Vec<Step>,
    pub kind: Kind,
}

impl Leaf {
    /// For each list that it is in, the number of items if the type fixes that.
    pub fn lists(&self) -> impl Iterator<Item = Option<usize>> {
        self.path.iter().filter_map(|step| match *step {
            Step::Items(fixed) => Some(fixed),
            Step::Field(_) => None,
        })
    }

    /// What it holds, in words. Leaves for which that is the same can be read as one.
    pub fn describe(&self) -> String {
        let elements: &str = match &self.kind {
            Kind::Null => "nothing but nulls",
            Kind::Number => "numbers",
            Kind::Days => "dates",
            Kind::Seconds => "times",
            Kind::Label => "labels",
            Kind::Length => "lengths",
            Kind::Entries { has_labels: true } => "entries by label",
            Kind::Entries { has_labels: false } => "entries by position",
            Kind::Unusable(name) => name,
        };
        format!("{}{elements}", "lists of ".repeat(self.lists().count()))
    }

    /// Whether it and `other` may be one input. A column of nulls has whatever type its writer liked.
    pub fn goes_with(&self, other: &Self) -> bool {
        let is_blank = |own: &Self, theirs: &Self| {
            own.kind == Kind::Null && own.lists().count() <= theirs.lists().count()
        };
        self.describe() == other.describe() || is_blank(self, other) || is_blank(other, self)
    }

    /// Why no model can read it, if none can.
    pub fn fault(&self) -> Option<String> {
        let Kind::Unusable(name) = &self.kind else { return None };
        Some(format!(
            "it holds {name}, which no model can read; cast it to numbers, strings or lists of those"
        ))
    }
}

/// All of them, in the schema's order.
pub fn leaves(schema: &Schema) -> Vec<Leaf> {
    let mut found: Vec<Leaf> = Vec::new();
    for (root, field) in schema.fields().iter().enumerate() {
        let top = Leaf { name: field.name().clone(), root, path: Vec::new(), kind: Kind::Null };
        descend(top, field.data_type(), &mut found);
    }
    found
}

/// Adds those within `here`, which has this `type`.
fn descend(here: Leaf, data_type: &DataType, found: &mut Vec<Leaf>) {
    let within = |step: Step, name: String| Leaf {
        name,
        path: [&here.path[..], &[step]].concat(),
        ..here.clone()
    };
    let is_in_list: bool = here.lists().next().is_some();
    if let Some(has_labels) = keys_are_labels(data_type).filter(|_| !is_in_list) {
        return found.push(Leaf { kind: Kind::Entries { has_labels }, ..here });
    }
    match data_type {
        DataType::Struct(fields) => {
            for (at, field) in fields.iter().enumerate() {
                let name: String = format!("{}.{}", here.name, field.name());
                descend(within(Step::Field(at), name), field.data_type(), found);
            }
        }
        DataType::FixedSizeList(items, size) => {
            let step = Step::Items(Some(*size as usize));
            descend(within(step, here.name.clone()), items.data_type(), found);
        }
        DataType::List(items) | DataType::LargeList(items) => {
            descend(within(Step::Items(None), here.name.clone()), items.data_type(), found);
            if !is_in_list {
                found.push(Leaf {
                    name: format!("{}{LENGTHS}", here.name),
                    kind: Kind::Length,
                    ..here
                });
            }
        }
        scalar => found.push(Leaf { kind: kind_of(scalar), ..here }),
    }
}

/// For a map to numbers, or the list of keys and values that polars makes of one: whether its keys
/// are labels.
fn keys_are_labels(data_type: &DataType) -> Option<bool> {
    let (DataType::Map(items, _) | DataType::List(items) | DataType::LargeList(items)) = data_type
    else {
        return None;
    };
    let DataType::Struct(fields) = items.data_type() else { return None };
    let [key, value] = &fields[..] else { return None };
    let is_map: bool =
        matches!(data_type, DataType::Map(..)) || (key.name() == "key" && value.name() == "value");
    let has_labels: bool = kind_of(key.data_type()) == Kind::Label;
    let has_keys: bool = has_labels || key.data_type().is_integer();
    (is_map && has_keys && kind_of(value.data_type()) == Kind::Number).then_some(has_labels)
}

fn kind_of(scalar: &DataType) -> Kind {
    match scalar {
        DataType::Null => Kind::Null,
        DataType::Boolean => Kind::Number,
        DataType::Date32 | DataType::Date64 => Kind::Days,
        DataType::Timestamp(..)
        | DataType::Duration(_)
        | DataType::Time32(_)
        | DataType::Time64(_) => Kind::Seconds,
        DataType::Utf8 | DataType::LargeUtf8 | DataType::Utf8View => Kind::Label,
        DataType::Dictionary(_, values)
            if matches!(kind_of(values), Kind::Number | Kind::Label) =>
        {
            Kind::Label
        }
        DataType::Decimal256(..) => Kind::Unusable("decimals of 256 bits".into()),
        number if number.is_numeric() => Kind::Number,
        other => Kind::Unusable(format!("`{other}`")),
    }
}
