//! A parameter that has the name of a latent site looks as if the site were its prior. That is so
//! only under a guide whose value for the site is that very parameter, as `AutoDelta`'s is.

use rustc_hash::FxHashMap;

use crate::recorded::{Record, Site};
use crate::{ErrorKind, Result, WarningKind, new_warning, note_warning};

/// A parameter of the model or of a layer. A guide's own are often named for their sites.
pub(crate) struct Namesake {
    /// Among the record's parameters.
    pub position: usize,
    pub is_of_layer: bool,
}

/// Refuses a prior that misses its layer, and warns of other parameters with a site's name.
pub(crate) fn check_namesakes(record: &mut Record, namesakes: &[Namesake]) -> Result<()> {
    if namesakes.is_empty() {
        return Ok(());
    }
    let Record { graph, guide, parameters, warnings, .. } = record;
    let guided: FxHashMap<&str, &Site> = guide.iter().map(|site| (&*site.name, site)).collect();
    for namesake in namesakes {
        let parameter = &parameters[namesake.position];
        let name = &*graph.input(parameter.id).name;
        let Some(site) = guided.get(name) else { continue };
        let are_one = site.value == parameter.value;
        let line = parameter.line.line();
        if !namesake.is_of_layer {
            let relation = if are_one { "are one and the same" } else { "are unrelated" };
            let message = format!(
                "a site and the parameter on line {line} both have this name, and under this guide \
                 they {relation}; rename one, or use the site's value in place of the parameter"
            );
            note_warning(warnings, new_warning(WarningKind::Ambiguous, name, message));
        } else if !are_one {
            let message = format!(
                "the layer on line {line} has weights of this name, which this site would not \
                 affect; give the layer a prior with `m.prior`, or else rename one"
            );
            return site.error(ErrorKind::RepeatedName, message).fail();
        }
    }
    Ok(())
}
