//! The labels and the sizes that ranks agree on, so that their data are as one process's would be.
//!
//! ```text
//! before   rank 0: group = [b, a]    rank 1: group = [c, b, c]
//! after    groups = [b, a, c] on both; 5 rows, of which rank 1 has those from 2 on
//! ```

use std::collections::BTreeMap;
use std::sync::Arc;

use indexmap::IndexSet;
use rustc_hash::FxHashMap;
use serde_json::{Value, json};
use sumout_ir::{DimId, Extent, Graph, Sizes};
use sumout_model::labels::Labels;
use sumout_model::record::{Input, Record};
use sumout_model::{
    Column, Data, ErrorKind, Outline, Ranks, Result, Shard, bind, column_of, new_error, recoded,
    replacing, shard_of, sharded,
};

use super::comparison::{are_copies, check_alike, is_private};

const PURPOSE: &str = "binding data";

/// The job whose rows `data` have some of.
pub fn ranks_of(data: &Data) -> Ranks {
    shard_of(data).map(|shard| shard.ranks.clone()).unwrap_or_default()
}

fn texts(list: &Value) -> impl Iterator<Item = &str> {
    list.as_array().into_iter().flatten().filter_map(Value::as_str)
}

/// `data` as all ranks agree on them, if they are sharded. Sizes that they leave open stay as they
/// were `previous`ly.
pub fn agreed<'a>(record: &Record, data: &Data<'a>, previous: Option<&Sizes>) -> Result<Data<'a>> {
    let Some(shard) = shard_of(data).filter(|own| !own.is_agreed) else { return Ok(data.clone()) };
    let graph: &Graph = &record.graph;
    if !graph.is_local(&[record.plate_called(&shard.plate)?]) {
        let message: &str = "these data shard it, but the fit's first data did not; build the fit \
                             on sharded data, or give these as plain data";
        return new_error(ErrorKind::InvalidInput, message).site(&shard.plate).fail();
    }
    let by_name = |sizes: &Sizes| -> FxHashMap<String, usize> {
        graph.dim_ids().map(|dim| (graph.dim_name(dim).to_owned(), sizes[dim])).collect()
    };
    let agreement = Agreement { record, ranks: &shard.ranks, previous: previous.map(by_name) };
    let data: Data = agreement.with_labels(data.clone())?;
    let data: Data = agreement.with_global_sizes(data)?;
    // The share of a minibatch follows from the rows, and so is placed after them.
    let data: Data = agreement.with_places(agreement.with_places(data)?)?;
    check_alike(record, &data, &agreement.sizes(&data)?, &shard.ranks)?;
    let is_copied: bool = are_copies(record, &data, &shard.ranks)?;
    Ok(sharded(&data, Some(Shard { is_agreed: true, is_copied, ..shard.clone() })))
}

/// `labels`, with those of all ranks along each sharded dimension.
pub fn whole_labels(graph: &Graph, labels: &Labels, ranks: &Ranks) -> Result<Labels> {
    let mut whole: Labels = labels.clone();
    let sharded = graph.dim_ids().filter(|&dim| graph.is_local(&[dim]) && !ranks.is_alone());
    for name in sharded.map(|dim| graph.dim_name(dim)) {
        let own: Option<&[String]> = labels.get(name).map(|own| &own[..]);
        let all: Vec<Value> = ranks.gather("gathering labels", json!(own))?;
        if all.iter().any(Value::is_array) {
            whole.insert(name.into(), all.iter().flat_map(texts).map(String::from).collect());
        }
    }
    Ok(whole)
}

struct Agreement<'r> {
    record: &'r Record,
    ranks: &'r Ranks,
    previous: Option<FxHashMap<String, usize>>,
}

impl Agreement<'_> {
    fn name(&self, input: &Input) -> &str {
        &self.record.graph.input(input.id).name
    }

    fn sizes(&self, data: &Data) -> Result<Sizes> {
        bind::sizes(self.record, Outline::of(data), self.previous.as_ref())
    }

    /// Gives each index into a global dimension the labels of all ranks, as they first appear.
    fn with_labels<'a>(&self, mut data: Data<'a>) -> Result<Data<'a>> {
        let graph: &Graph = &self.record.graph;
        let is_global = |input: &&Input| input.range.is_some_and(|dim| !graph.is_local(&[dim]));
        let names = self.record.inputs.iter().filter(is_global).map(|input| self.name(input));
        let coded: FxHashMap<String, Arc<[String]>> = Outline::of(&data).coded.clone();
        let own: BTreeMap<&str, Option<&[String]>> =
            names.map(|name| (name, coded.get(name).map(|own| &own[..]))).collect();
        let all: Vec<Value> = self.ranks.gather(PURPOSE, json!(own))?;
        for (&name, labels) in
            own.iter().filter(|(name, _)| all.iter().any(|own| own[**name].is_array()))
        {
            let Some(column) = column_of(&data, name) else { continue };
            if labels.is_none() && Outline::of(&data).lengths[name] > 0 {
                let message: &str =
                    "it holds numbers, but labels on another rank; give labels on all";
                return new_error(ErrorKind::InvalidInput, message).site(name).fail();
            }
            let joined: IndexSet<&str> = all.iter().flat_map(|own| texts(&own[name])).collect();
            let position =
                |label: &String| joined.get_index_of(&**label).expect("it is among them");
            let positions: Arc<[usize]> = labels.unwrap_or_default().iter().map(position).collect();
            let column: Column =
                recoded(column, positions, joined.into_iter().map(String::from).collect());
            data = replacing(data, name, column);
        }
        Ok(data)
    }

    /// A rank without rows cannot tell how many features a row has, and takes that from another.
    fn with_global_sizes<'a>(&self, mut data: Data<'a>) -> Result<Data<'a>> {
        let graph: &Graph = &self.record.graph;
        let lengths: FxHashMap<String, usize> = Outline::of(&data).lengths.clone();
        let mut local: Vec<&Input> = self.record.inputs.iter().collect();
        local.retain(|input| {
            graph.is_local(&graph.input(input.id).order) && lengths.contains_key(self.name(input))
        });
        let is_empty: bool =
            !local.is_empty() && local.iter().all(|own| lengths[self.name(own)] == 0);
        let own: Option<Sizes> = (!is_empty).then(|| self.sizes(&data)).transpose()?;
        let all: Vec<Value> = self.ranks.gather(PURPOSE, json!(own.as_ref().map(Sizes::all)))?;
        let Some(other) = all.iter().find(|sizes| sizes.is_array()).filter(|_| is_empty) else {
            return Ok(data);
        };
        for input in local {
            let dims = graph.input(input.id).order.iter().map(|&dim| graph.root(dim));
            for dim in dims.filter(|&dim| graph.extent(dim) == Extent::Runtime) {
                // A row of no features would leave the number of rows open.
                let least: u64 = is_private(self.record, dim).into();
                let size: u64 = other[dim.index()].as_u64().unwrap_or(0).max(least);
                let size: usize = if graph.is_local(&[dim]) { 0 } else { size as usize };
                data = data.size(graph.dim_name(dim), size);
            }
        }
        Ok(data)
    }

    /// States where this rank's part of each sharded dimension lies.
    fn with_places<'a>(&self, mut data: Data<'a>) -> Result<Data<'a>> {
        let graph: &Graph = &self.record.graph;
        let sizes: Sizes = self.sizes(&data)?;
        let dims: Vec<DimId> = graph.parts().map(|(dim, _)| dim).collect();
        let own: Vec<usize> = dims.iter().map(|&dim| sizes[dim]).collect();
        let all: Vec<Value> = self.ranks.gather(PURPOSE, json!(own))?;
        for (at, (_, part)) in graph.parts().enumerate() {
            let total =
                |ranks: &[Value]| ranks.iter().filter_map(|own| own[at].as_u64()).sum::<u64>();
            data = data.size(graph.dim_name(part.whole), total(&all) as usize);
            data = data
                .size(graph.dim_name(part.before), total(&all[..self.ranks.place().rank]) as usize);
        }
        Ok(data)
    }
}
