//! A model on data that lack some of its inputs, or some of their elements. What reads those is no
//! evidence.

use rustc_hash::FxHashMap;
use sumout_ir::{Binary, Graph, InputId, NodeId, Op};
use sumout_model::record::SiteKind;

use super::model::ForwardModel;
use super::site::ForwardSite;

impl ForwardModel {
    /// Leaves out of the evidence whatever reads an input that the data lack.
    pub fn do_without(&mut self, graph: &mut Graph, is_lacking: impl Fn(InputId) -> bool) {
        let mut roots: Vec<NodeId> = self.gaps.values().copied().collect();
        for ForwardSite { site, given, .. } in &self.sites {
            roots.extend([site.value, site.log_density, site.scale]);
            roots.extend(site.masks.iter().chain(given));
        }
        let is_cause = |node: NodeId| matches!(graph[node].op, Op::Input(own) if is_lacking(own));
        let lacks = graph.downstream(&graph.cone(&roots), is_cause);
        let never = graph.truth(false);
        self.gaps.retain(|_, missing| !lacks[missing]);
        for own in &mut self.sites {
            own.lacks_inputs = lacks[&own.site.value] || lacks[&own.site.log_density];
            own.shown.retain(|mask| !lacks[mask]);
            own.given.retain(|mask| !lacks[mask]);
            if lacks[&own.site.value] {
                own.given = vec![never];
            }
            let is_unseen = own.is_evidence() && own.lacks_inputs;
            if is_unseen || own.site.masks.iter().any(|mask| lacks[mask]) {
                own.site.masks = vec![never];
                own.is_present = never;
                own.note_dropped(graph);
            }
            if lacks[&own.site.scale] {
                own.site.checks.retain(|check| check.value != own.site.scale);
                own.site.scale = graph.constant(1.0);
            }
        }
    }

    /// Finds where the evidence and the summed-out sites read an element of an input at which
    /// `absent` holds, and masks the evidence there.
    pub fn mask_absent(&mut self, graph: &mut Graph, absent: &FxHashMap<NodeId, NodeId>) {
        let is_in_sum = |own: &ForwardSite| own.is_evidence() || own.is_summed_out();
        for own in self.sites.iter_mut().filter(|own| is_in_sum(own) && !own.lacks_inputs) {
            own.mask_absent(graph, absent);
        }
    }
}

impl ForwardSite {
    fn mask_absent(&mut self, graph: &mut Graph, absent: &FxHashMap<NodeId, NodeId>) {
        let site = &mut self.site;
        let mut is_whole = |roots: &[NodeId]| {
            let mut flags = graph.may_be_undefined(roots, absent);
            flags.iter_mut().for_each(|flag| *flag = graph.anywhere_but(*flag, &site.plates));
            let is_partial = graph.any_of(&flags);
            graph.not(is_partial)
        };
        let has_value = is_whole(&[site.value]);
        let has_rest = is_whole(&[&[site.log_density, site.scale], &site.masks[..]].concat());
        let are_known: Vec<NodeId> = self.given.iter().map(|&mask| is_whole(&[mask])).collect();

        let was_present = self.is_present;
        self.is_present = graph.all_of(&[was_present, has_value, has_rest]);
        if !site.is_evidence() || self.is_present == was_present {
            return;
        }
        site.masks.retain(|&mask| mask != was_present);
        site.masks.push(self.is_present);
        // A mask that is left out hides nothing.
        for (mask, is_known) in self.given.iter_mut().zip(are_known) {
            let is_unknown = graph.not(is_known);
            *mask = graph.binary(Binary::Or, *mask, is_unknown);
        }
        self.given.push(has_value);
        self.note_dropped(graph);
    }

    fn note_dropped(&mut self, graph: &mut Graph) {
        if self.site.kind == SiteKind::Observed && self.reads_data(graph) {
            let is_number = graph.is_number(self.site.value);
            let has_number = graph.anywhere_but(is_number, &self.site.plates);
            let conditions = [&self.given[..], &[has_number, graph.not(self.is_present)]].concat();
            self.is_dropped = graph.all_of(&conditions);
        }
    }
}
