//! The order of elimination. A unit can go once all else in its equations lies above it: each of
//! its elements is then tied to one element of each of those.

use sumout_ir::{DimId, Graph, NodeId};

use super::place::{Lifting, Places, Tie};

/// The elimination of one unit.
pub struct Turn {
    pub unit: usize,
    /// The units that it is tied to, from its own plates.
    pub above: Places,
}

/// What an equation reads, and the node that is to blame for that.
#[derive(Clone)]
pub struct Pattern {
    pub places: Places,
    pub cause: NodeId,
}

/// The order for units with these `sizes`, the later ones first where there is a choice. If there
/// is none, a plate of the smallest unit that is in the way. `time` has the unit that is a carried
/// state, if any.
pub fn find(
    graph: &mut Graph,
    mut patterns: Vec<Pattern>,
    sizes: &[usize],
    time: Option<(usize, DimId)>,
) -> Result<Vec<Turn>, Tie> {
    let mut left: Vec<usize> = (0..sizes.len()).rev().collect();
    let mut turns: Vec<Turn> = Vec::new();
    while !left.is_empty() {
        let mut ties: Vec<Tie> = Vec::new();
        let ready = left.iter().find_map(|&unit| {
            let steps = time.filter(|&(own, _)| own == unit).map(|(_, dim)| dim);
            let above = above(graph, &patterns, unit, steps);
            above.map(|above| Turn { unit, above }).map_err(|tie| ties.push(tie)).ok()
        });
        let Some(turn) = ready else {
            let size = |tie: &Tie| sizes[tie.unit];
            return Err(ties.into_iter().min_by_key(size).expect("each unit has one"));
        };
        for pattern in &mut patterns {
            turn.pass_up(graph, &mut pattern.places);
        }
        left.retain(|&unit| unit != turn.unit);
        turns.push(turn);
    }
    Ok(turns)
}

/// The places of all that `unit` is tied to. Those may not change along its `steps`.
fn above(
    graph: &mut Graph,
    patterns: &[Pattern],
    unit: usize,
    steps: Option<DimId>,
) -> Result<Places, Tie> {
    let mut above = Places::new();
    for Pattern { places, cause } in patterns {
        let Some(own) = places.get(&unit) else { continue };
        let mut lifting = Lifting::new(graph, own);
        for (&other, place) in places.iter().filter(|&(&other, _)| other != unit) {
            let tie = |plate: DimId| Tie { unit: other, plate, cause: *cause };
            let lifted = lifting.lift_place(graph, place).map_err(tie)?;
            let mut moving =
                lifted.0.iter().filter(|own| graph[own.1].dims.meets(steps.as_slice()));
            let known = above.entry(other).or_insert_with(|| lifted.clone());
            if let Some(plate) = moving.next().map(|own| own.0).or(known.difference(&lifted)) {
                return Err(tie(plate));
            }
        }
    }
    Ok(above)
}

impl Turn {
    /// Makes an equation with `places` read what lies above the unit, in place of the unit.
    pub fn pass_up(&self, graph: &mut Graph, places: &mut Places) {
        let Some(own) = places.remove(&self.unit) else { return };
        for (&unit, above) in &self.above {
            places.entry(unit).or_insert_with(|| own.then(graph, above));
        }
    }
}
