//! A table through a model, a batch of rows at a time.

use std::collections::BTreeMap;
use std::path::Path;

use tenrace_data::arrays::table::{Batch, Field, Kept, Table, Wanted};
use tenrace_data::media::Pixels;
use tenrace_runtime::batching::rows;
use tenrace_runtime::{Signature, Spec};
use tenrace_tensor::{DType, Result, Tensor, ensure};

use crate::cli::arguments::{Given, arrange};
use crate::cli::note;
use crate::cli::progress::Bar;

/// The rows of a call, unless the user says otherwise.
const BATCH_SIZE: usize = 256;
/// A table that is stored by column gives more, up to so many input elements and so many rows.
const COLUMNAR_BATCH: (usize, usize) = (1 << 17, 1 << 13);

pub struct Scoring<'a> {
    pub signature: &'a Signature,
    pub path: &'a Path,
    /// The inputs that are the same for every row.
    pub fixed: Vec<(String, Given)>,
    /// Those that the signature parses out of serialised examples.
    pub features: BTreeMap<String, DType>,
    pub batch_size: Option<usize>,
    pub pixels: Option<Pixels>,
    /// The columns to copy.
    pub kept: &'a [String],
}

/// The answers for some rows. Each kept column and each output has a row for each.
pub struct Scored {
    pub kept: Vec<Kept>,
    pub outputs: Vec<Tensor>,
}

impl Scoring<'_> {
    /// Gives `sink` the answers for each batch.
    pub fn run(
        &self,
        call: impl Fn(Vec<Tensor>) -> Result<Vec<Tensor>>,
        sink: &mut dyn FnMut(Scored) -> Result<()>,
    ) -> Result<()> {
        self.check_kept_names()?;
        let wanted =
            Wanted { fields: self.fields(), are_features: false, kept: self.kept.to_vec(), pixels: self.pixels };
        let features =
            self.features.iter().map(|(name, &dtype)| Field { name: name.clone(), dtype: Some(dtype), shape: None });
        let mut table = Table::open(self.path, wanted, features.collect())?;
        let tell = |table: &mut Table| table.take_notes().into_iter().for_each(|text| note(self.path, text));
        tell(&mut table);

        let (bar, most, mut is_empty) = (Bar::default(), self.rows_per_call(&table), true);
        while let Some(batch) = table.next_batch(most)? {
            let outputs = self.score(&batch, &call);
            let outputs = outputs.map_err(|error| error.within(describe(&batch)).within(table.path.display()))?;
            sink(Scored { kept: batch.kept, outputs })?;
            bar.show("kB scored", (table.bytes_read().min(table.bytes) / 1000) as usize, (table.bytes / 1000) as usize);
            is_empty = false;
        }
        drop(bar);
        ensure!(!is_empty, "{}: it has no rows", self.path.display());
        tell(&mut table);
        Ok(())
    }

    /// The answers for all rows at once.
    pub fn run_whole(&self, call: impl Fn(Vec<Tensor>) -> Result<Vec<Tensor>>) -> Result<Scored> {
        let mut batches = Vec::new();
        self.run(call, &mut |scored| {
            batches.push(scored);
            Ok(())
        })?;
        let kept = |place: usize| Kept::join(&Vec::from_iter(batches.iter().map(|batch| &batch.kept[place])));
        let output = |place: usize| rows::join_whole(batches.iter().map(|batch| &batch.outputs[place]));
        Ok(Scored {
            kept: (0..batches[0].kept.len()).map(kept).collect::<Result<_>>()?,
            outputs: (0..self.signature.outputs.len()).map(output).collect::<Result<_>>()?,
        })
    }

    fn rows_per_call(&self, table: &Table) -> usize {
        if !self.first_axes().all(|size| size == Some(None)) {
            return 1;
        }
        let elements =
            |spec: &Spec| spec.shape.as_ref()?[1..].iter().try_fold(1usize, |all, &size| all.checked_mul(size?));
        let row = self.specs().try_fold(0usize, |all, spec| all.checked_add(elements(spec)?));
        let columnar =
            row.filter(|_| table.is_columnar()).map(|row| (COLUMNAR_BATCH.0 / row.max(1)).next_power_of_two());
        self.batch_size.unwrap_or(columnar.unwrap_or(0).clamp(BATCH_SIZE, COLUMNAR_BATCH.1))
    }

    fn check_kept_names(&self) -> Result<()> {
        for (place, name) in self.kept.iter().enumerate() {
            ensure!(!self.kept[..place].contains(name), "--keep names '{name}' twice");
            ensure!(
                self.signature.outputs.iter().all(|output| output.name != *name),
                "--keep: an output has the name '{name}' too; rename the column"
            );
        }
        Ok(())
    }

    /// The inputs that the table fills.
    fn specs(&self) -> impl Iterator<Item = &Spec> {
        self.signature.inputs.iter().filter(|spec| self.fixed.iter().all(|(name, _)| *name != spec.name))
    }

    /// For each of those of known rank, its first axis if it has one.
    fn first_axes(&self) -> impl Iterator<Item = Option<Option<usize>>> {
        self.specs().filter_map(|spec| spec.shape.as_ref()).map(|dims| dims.first().copied())
    }

    /// Unless each input has a first axis that is open or 1, the signature takes one example, without that axis.
    fn has_batch(&self) -> bool {
        self.first_axes().all(|size| matches!(size, Some(None | Some(1))))
    }

    fn fields(&self) -> Vec<Field> {
        let field = |spec: &Spec| Field {
            name: spec.name.clone(),
            dtype: spec.dtype,
            shape: spec.shape.as_ref().map(|dims| dims[usize::from(self.has_batch())..].to_vec()),
        };
        self.specs().map(field).collect()
    }

    fn score(&self, batch: &Batch, call: impl Fn(Vec<Tensor>) -> Result<Vec<Tensor>>) -> Result<Vec<Tensor>> {
        let has_batch = self.has_batch();
        let mut given = self.fixed.clone();
        for (spec, rows) in self.specs().zip(&batch.values) {
            let tensor = if has_batch { rows.clone() } else { rows.reshaped(&rows.shape()[1..])? };
            given.push((spec.name.clone(), Given::Tensor(tensor)));
        }
        let mut outputs = call(arrange(self.signature, given)?)?;
        for (output, Spec { name, .. }) in outputs.iter_mut().zip(&self.signature.outputs) {
            let shape = output.shape();
            if !has_batch || shape.first() != Some(&batch.count) {
                ensure!(batch.count == 1, "'{name}' has the shape {shape:?}, not a row for each; use --batch-size 1");
                *output = with_axis(output)?;
            }
        }
        Ok(outputs)
    }
}

fn with_axis(value: &Tensor) -> Result<Tensor> {
    value.reshaped(&[&[1], value.shape()].concat())
}

fn describe(batch: &Batch) -> String {
    let [first, last] = batch.numbers;
    if first == last { format!("row {first}") } else { format!("rows {first} to {last}") }
}
