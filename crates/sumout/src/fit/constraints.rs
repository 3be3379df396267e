//! What the unconstrained numbers of a checkpoint stand for. Under another constraint, the same
//! numbers would be other values.

use std::collections::BTreeMap;

use sumout_ir::{DimId, Graph};
use sumout_model::record::{Line, Record, Site, SiteKind};
use sumout_model::{ErrorKind, Result, new_error};

use crate::checkpoint::Saved;

/// Something whose value is the image of unconstrained numbers.
struct Constrained<'a> {
    /// Its key among a checkpoint's facts.
    key: String,
    name: &'a str,
    line: Line,
    /// The constraint, as errors word it.
    words: &'a str,
    order: Vec<DimId>,
}

impl Constrained<'_> {
    /// The constraint in words that differ only where the map from unconstrained numbers does.
    fn map(&self, graph: &Graph) -> String {
        match self.words {
            "a number" | "a finite number" | "from -inf to inf" => return "any number".into(),
            "0 or above" | "from 0 to inf" => return "above 0".into(),
            _ => {}
        }
        // A dimension may be renamed.
        let mut words = self.words.to_owned();
        for (axis, &dim) in self.order.iter().enumerate() {
            words = words.replace(&format!("`{}`", graph.dim_name(dim)), &format!("axis {axis}"));
        }
        words
    }
}

/// The sites that an automatic guide maps onto the supports that the model gives them.
pub(super) fn mapped_sites(record: &Record) -> impl Iterator<Item = &Site> {
    record.guide.iter().filter(|site| site.kind == SiteKind::Drawn { in_model_support: true })
}

fn constrained(record: &Record) -> impl Iterator<Item = Constrained<'_>> {
    let parameters = record.parameters.iter().map(|parameter| {
        let input = record.graph.input(parameter.id);
        Constrained {
            key: format!("constraint/{}", input.name),
            name: &input.name,
            line: parameter.line,
            words: &parameter.constraint,
            order: input.order.clone(),
        }
    });
    let sites = mapped_sites(record).map(|site| Constrained {
        key: format!("support/{}", site.name),
        name: &site.name,
        line: site.line,
        words: &site.support,
        order: site.order(),
    });
    parameters.chain(sites)
}

/// The facts that [`check`] reads.
pub(super) fn facts(record: &Record) -> BTreeMap<String, String> {
    constrained(record).map(|own| (own.key.clone(), own.map(&record.graph))).collect()
}

/// Refuses a checkpoint that was saved under other constraints. An old one does not say.
pub(super) fn check(record: &Record, saved: &Saved) -> Result<()> {
    for own in constrained(record) {
        let now = own.map(&record.graph);
        if let Some(then) = saved.text(&own.key).filter(|&then| then != now) {
            let message = format!(
                "it was \"{then}\" when {} was saved, and is \"{now}\" here, so the saved numbers \
                 would stand for other values; restore the constraint, or read the old fit's \
                 values and `set` them",
                saved.path().display()
            );
            return new_error(ErrorKind::File, message).site(own.name).at(own.line).fail();
        }
    }
    Ok(())
}
