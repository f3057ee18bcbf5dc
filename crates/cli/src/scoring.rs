//! A table through a model, a batch of rows at a time.

use std::path::Path;

use tenrace_formats::arrays::table::{Field, Table};
use tenrace_runtime::batching::rows;
use tenrace_runtime::{Signature, Spec};
use tenrace_tensor::{Result, Tensor, ensure};

use crate::arguments::{Given, arrange};
use crate::diff::Bar;

pub struct Scoring<'a> {
    pub signature: &'a Signature,
    pub path: &'a Path,
    /// The inputs that are the same for every row.
    pub fixed: Vec<(String, Given)>,
    pub batch_size: usize,
}

impl Scoring<'_> {
    /// Gives `sink` the outputs of each batch, with a row for each of its rows.
    pub fn run(
        &self,
        call: impl Fn(Vec<Tensor>) -> Result<Vec<Tensor>>,
        sink: &mut dyn FnMut(Vec<Tensor>) -> Result<()>,
    ) -> Result<()> {
        let is_open = |spec: &&Spec| self.fixed.iter().all(|(name, _)| *name != spec.name);
        let specs = Vec::from_iter(self.signature.inputs.iter().filter(is_open));
        let sizes = || specs.iter().filter_map(|spec| spec.shape.as_ref().map(|dims| dims.first().copied()));
        // Unless each input has a first axis that is open or 1, the signature takes one example, without that axis.
        let has_batch = sizes().all(|size| matches!(size, Some(None | Some(1))));
        let most = if sizes().all(|size| size == Some(None)) { self.batch_size } else { 1 };
        let field = |spec: &&Spec| Field {
            name: spec.name.clone(),
            dtype: spec.dtype,
            shape: spec.shape.as_ref().map(|dims| dims[usize::from(has_batch)..].to_vec()),
        };
        let (mut table, bar) = (Table::open(self.path, specs.iter().map(field).collect())?, Bar::default());
        table.note.iter().for_each(|note| eprintln!("note: {}: {note}", self.path.display()));
        let with_axis = |value: &Tensor| value.reshaped(&[&[1], value.shape()].concat());

        let score = |batch: &[(u64, Vec<Tensor>)]| {
            let column = |(place, spec): (usize, &&Spec)| {
                let values = batch.iter().map(|row| with_axis(&row.1[place])).collect::<Result<Vec<_>>>()?;
                let tensor = if has_batch { rows::join_whole(&values)? } else { batch[0].1[place].clone() };
                Ok((spec.name.clone(), Given::Tensor(tensor)))
            };
            let given = specs.iter().enumerate().map(column).chain(self.fixed.iter().cloned().map(Ok));
            let outputs = call(arrange(self.signature, given.collect::<Result<_>>()?)?)?;
            let as_rows = |(output, spec): (&Tensor, &Spec)| match output.shape() {
                [count, ..] if has_batch && *count == batch.len() => Ok(output.clone()),
                shape => {
                    let name = &spec.name;
                    ensure!(
                        batch.len() == 1,
                        "'{name}' has the shape {shape:?}, not a row for each; use --batch-size 1"
                    );
                    with_axis(output)
                }
            };
            outputs.iter().zip(&self.signature.outputs).map(as_rows).collect::<Result<Vec<_>>>()
        };
        let mut next = table.next().transpose()?;
        ensure!(next.is_some(), "{}: it has no rows", self.path.display());
        while let Some(first) = next {
            let mut batch = vec![first];
            let fits = |a: &[Tensor], b: &[Tensor]| a.iter().zip(b).all(|(a, b)| a.shape() == b.shape());
            next = table.next().transpose()?;
            while let Some(row) = next.take_if(|row| batch.len() < most && fits(&row.1, &batch[0].1)) {
                batch.push(row);
                next = table.next().transpose()?;
            }
            let (first, last) = (batch[0].0, batch[batch.len() - 1].0);
            let place = if first == last { format!("row {first}") } else { format!("rows {first} to {last}") };
            sink(score(&batch).map_err(|error| error.within(place).within(self.path.display()))?)?;
            bar.show("kB scored", (table.bytes_read() / 1000) as usize, (table.bytes / 1000) as usize);
        }
        Ok(())
    }
}
