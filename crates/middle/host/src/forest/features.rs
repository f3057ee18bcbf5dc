//! The features of a batch of examples, as an inference op gets them.

use std::ops::Range;

use tenrace_tensor::{Error, Result, Tensor, bail, ensure};

use super::proto::{self, ColumnType};
use crate::operands::{dims, row_splits};

/// The op has an operand for each of these, with a column for each feature of that sort.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Sort {
    Numerical,
    Boolean,
    Categorical,
    Set,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Feature {
    pub sort: Sort,
    /// Its column in the operand.
    pub place: usize,
    pub categories: u32,
}

/// Where the op gets each column of the training data.
pub struct Layout {
    features: Vec<Option<Feature>>,
    /// How many features there are of each sort.
    counts: [usize; 4],
}

impl Layout {
    pub fn new(columns: &[proto::Column], inputs: &[i32]) -> Result<Layout> {
        let mut layout = Layout { features: vec![None; columns.len()], counts: [0; 4] };
        for &index in inputs {
            let Some(column) = columns.get(index as usize) else { bail!("the input {index} is no column of the data") };
            let name = String::from_utf8_lossy(&column.name);
            let sort = match column.ty() {
                ColumnType::Numerical | ColumnType::Discretized => Sort::Numerical,
                ColumnType::Boolean => Sort::Boolean,
                ColumnType::Categorical => Sort::Categorical,
                ColumnType::CategoricalSet => Sort::Set,
                ColumnType::Other => {
                    return Err(Error::unsupported(format!("the feature '{name}' has the type {}", column.ty)));
                }
            };
            let categories = column.categorical.as_ref().map_or(1, |spec| spec.count.max(1));
            ensure!(categories <= i32::MAX.into(), "the feature '{name}' has {categories} categories");
            let count = &mut layout.counts[sort as usize];
            layout.features[index as usize] = Some(Feature { sort, place: *count, categories: categories as u32 });
            *count += 1;
        }
        Ok(layout)
    }

    pub fn feature(&self, column: i32) -> Result<Feature> {
        let feature = self.features.get(column as usize).copied().flatten();
        feature.ok_or_else(|| Error::invalid(format!("it tests the column {column}, which is no input")))
    }
}

pub struct Batch<'a> {
    pub rows: usize,
    counts: [usize; 4],
    /// The numerical and the boolean features. NaN is a missing value.
    floats: [&'a [f32]; 2],
    categories: &'a [i32],
    members: &'a [i32],
    /// Where the members of each set start.
    sets: Vec<usize>,
}

impl<'a> Batch<'a> {
    pub fn new(layout: &Layout, operands: &'a [Tensor; 6]) -> Result<Batch<'a>> {
        let (counts, mut rows, mut sets) = (layout.counts, None, Vec::new());
        let mut note_rows = |count| -> Result<()> {
            let others = *rows.get_or_insert(count);
            ensure!(others == count, "some features have {others} examples, and others {count}");
            Ok(())
        };
        for (sort, name) in ["numerical_features", "boolean_features", "categorical_int_features"].iter().enumerate() {
            let [count, columns] = dims(&operands[sort], name)?;
            ensure!(columns == counts[sort], "`{name}` has {columns} columns, but the forest takes {}", counts[sort]);
            if columns > 0 {
                note_rows(count)?;
            }
        }
        if let count @ 1.. = counts[Sort::Set as usize] {
            sets = row_splits(&operands[4], operands[3].len(), "the row splits of the sets")?;
            ensure!((sets.len() - 1).is_multiple_of(count), "each example must have {count} sets");
            note_rows((sets.len() - 1) / count)?;
        }
        let floats = [operands[0].values()?, operands[1].values()?];
        let (categories, members) = (operands[2].values()?, operands[3].values()?);
        Ok(Batch { rows: rows.unwrap_or(0), counts, floats, categories, members, sets })
    }

    fn place(&self, feature: Feature, row: usize) -> usize {
        row * self.counts[feature.sort as usize] + feature.place
    }

    /// Of a numerical or a boolean feature.
    #[inline]
    pub fn number(&self, feature: Feature, row: usize) -> f32 {
        self.floats[feature.sort as usize][self.place(feature, row)]
    }

    /// The categories that a categorical feature or a set has in `row`, or `None` if it is missing.
    #[inline]
    pub fn categories(&self, feature: Feature, row: usize) -> Option<impl Iterator<Item = u32>> {
        let place = self.place(feature, row);
        let values = match feature.sort {
            Sort::Set => &self.members[Range { start: self.sets[place], end: self.sets[place + 1] }],
            _ => &self.categories[place..=place],
        };
        let known = move |&value: &i32| if (value as u32) < feature.categories { value as u32 } else { 0 };
        (values.first() != Some(&-1)).then(|| values.iter().map(known))
    }
}
