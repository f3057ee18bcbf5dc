//! Decision forests, as TensorFlow Decision Forests and YDF save them: boosted trees and random forests.

mod conditions;
mod features;
mod files;
mod outputs;
mod proto;
mod sweep;
mod trees;
mod walk;

use std::ops::Range;

use tenrace_pool::Pool;
use tenrace_tensor::{Buffer, DType, Result, Tensor, ensure};

use self::conditions::Conditions;
use self::features::{Batch, Layout};
use self::files::Files;
use self::outputs::Outputs;
use self::proto::{DataSpecification, ModelHeader, Task};
use self::sweep::{BLOCK, Sweep};
use self::trees::Trees;
use self::walk::Walk;

/// A sweep costs as much for one example as for a whole block, which is about what walking this many does.
const LEAST_SWEPT: usize = 10;

pub struct Forest {
    layout: Layout,
    conditions: Conditions,
    outputs: Outputs,
    /// Without their nodes, which `walk` has.
    trees: Trees,
    walk: Walk,
    sweep: Option<Sweep>,
    /// The label's categories, if they are classes.
    classes: Option<proto::Categorical>,
}

impl Forest {
    /// `read` gives a file of the forest's folder. Their names start with `prefix`.
    pub fn load(prefix: &str, read: &dyn Fn(&str) -> Result<Buffer>) -> Result<Forest> {
        let files = Files { prefix, read };
        let model: ModelHeader = files.message("header.pb")?;
        let DataSpecification { mut columns } = files.message("data_spec.pb")?;
        let layout = Layout::new(&columns, &model.input_columns)?;
        let label = columns.get_mut(model.label_column as usize).filter(|_| model.task() == Task::Classification);
        let classes = label.and_then(|label| label.categorical.take());
        let count = classes.as_ref().map_or(0, |classes| classes.count.saturating_sub(1));
        let (outputs, header) = Outputs::read(&files, &model, count)?;

        let (mut conditions, mut trees) = (Conditions::new(), Trees::default());
        files.each_node(header.shards, |mut node| match node.split.take() {
            Some(split) => trees.push_split(conditions.add(split, &layout, &columns)?),
            None => {
                let sum = outputs.leaf(&node, trees.current(), &mut trees.values)?;
                trees.push_leaf(sum)
            }
        })?;
        let (whole, wanted) = (trees.current(), header.trees);
        ensure!(
            trees.is_whole() && whole as i64 == wanted,
            "the forest's files hold {whole} whole trees, not {wanted}"
        );
        let (walk, sweep) = (Walk::new(&trees), Sweep::new(&trees, &conditions));
        trees.nodes = Vec::new();
        Ok(Forest { layout, conditions, outputs, trees, walk, sweep, classes })
    }

    /// The predictions, with `width` numbers for each example, and the name of each of those.
    pub fn predict(&self, features: &[Tensor; 6], width: usize, pool: &Pool) -> Result<Vec<Tensor>> {
        let own = self.outputs.width();
        ensure!(own == width, "`dense_output_dim` is {width}, but the forest predicts {own} numbers");
        let batch = Batch::new(&self.layout, features)?;
        let mut predictions = Tensor::zeros(DType::F32, &[batch.rows, width])?;
        let blocks = Vec::from_iter((0..batch.rows).step_by(BLOCK).map(|start| start..batch.rows.min(start + BLOCK)));
        let parts = pool.map(&blocks, |rows| self.predict_block(&batch, rows.clone()));
        for (into, part) in predictions.values_mut::<f32>()?.chunks_mut(BLOCK * width).zip(parts) {
            into.copy_from_slice(&part);
        }
        Ok(vec![predictions, self.names(width)?])
    }

    fn predict_block(&self, batch: &Batch, rows: Range<usize>) -> Vec<f32> {
        let (initial, count) = (&self.outputs.initial, rows.len());
        let mut sums = initial.repeat(count);
        if let Some(sweep) = self.sweep.as_ref().filter(|_| count >= LEAST_SWEPT) {
            let mut blocks = Vec::from_iter(initial.iter().map(|&sum| [sum; BLOCK]));
            sweep.add(&self.conditions.values(batch, rows), self.conditions.stride(), &mut blocks);
            for (example, sums) in sums.chunks_mut(initial.len()).enumerate() {
                sums.iter_mut().zip(&blocks).for_each(|(sum, block)| *sum = block[example]);
            }
        } else {
            let width = self.outputs.leaf_width();
            self.walk.each_leaf(&self.conditions, batch, rows, |example, _, leaf| {
                let first = example * initial.len() + self.trees.sums[leaf] as usize;
                match &self.trees.values[leaf * width..][..width] {
                    [only] => sums[first] += only,
                    values => sums[first..].iter_mut().zip(values).for_each(|(sum, value)| *sum += value),
                }
            });
        }
        let mut predictions = Vec::with_capacity(count * self.outputs.width());
        sums.chunks(initial.len()).for_each(|sums| self.outputs.predict(sums, &mut predictions));
        predictions
    }

    /// The name of each class. A lone logit is for the second.
    fn names(&self, width: usize) -> Result<Tensor> {
        let Some(classes) = &self.classes else { return Tensor::zeros(DType::String, &[width]) };
        let first = if width == 1 && classes.count == 3 { 2 } else { 1 };
        let mut names = Vec::from_iter((first..first + width).map(|class| class.to_string().into_bytes()));
        for item in &classes.items {
            let class = item.value.as_ref().map_or(0, |index| index.value as usize);
            if let Some(name) = names.get_mut(class.wrapping_sub(first)) {
                name.clone_from(&item.name);
            }
        }
        Tensor::from_strings(&[width], names)
    }

    /// For each example and tree, the number within that tree of the leaf that it reaches.
    pub fn leaves(&self, features: &[Tensor; 6]) -> Result<Tensor> {
        let (batch, roots) = (Batch::new(&self.layout, features)?, &self.trees.roots);
        let mut leaves = Tensor::zeros(DType::I32, &[batch.rows, roots.len()])?;
        let numbers = leaves.values_mut::<i32>()?;
        self.walk.each_leaf(&self.conditions, &batch, 0..batch.rows, |example, tree, leaf| {
            numbers[example * roots.len() + tree] = (leaf - roots[tree].first_leaf) as i32;
        });
        Ok(leaves)
    }
}
