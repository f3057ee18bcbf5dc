//! What a model asks of each row, and the columns that have it.

use tenrace_tensor::{DType, Result, Tensor, bail};

use crate::media::Pixels;

/// What one input or feature takes from each row.
#[derive(Clone, Debug)]
pub struct Field {
    pub name: String,
    pub dtype: Option<DType>,
    /// That of one row's value, as far as it is known.
    pub shape: Option<Vec<Option<usize>>>,
}

impl Field {
    /// How many elements each row has, if that is fixed.
    pub(super) fn count(&self) -> Option<usize> {
        self.shape.as_ref()?.iter().try_fold(1usize, |count, size| count.checked_mul((*size)?))
    }

    /// The shape of this field for a lone value or a flat list, where just one fits; and otherwise the `given` one.
    pub(super) fn shape_for(&self, given: &[usize]) -> Vec<usize> {
        let dims = self.shape.as_ref().filter(|dims| given.len() <= 1 && dims.len() != given.len());
        let shape = dims.map(|dims| Vec::from_iter(dims.iter().map(|size| size.unwrap_or(1))));
        let count = |shape: &[usize]| shape.iter().try_fold(1usize, |count, &size| count.checked_mul(size));
        shape.filter(|shape| count(shape) == count(given)).unwrap_or_else(|| given.to_vec())
    }

    pub(super) fn shaped(&self, value: Tensor) -> Result<Tensor> {
        value.reshaped(&self.shape_for(value.shape()))
    }

    /// What a feature has in a row that leaves it out.
    pub(super) fn absent(&self) -> Result<Tensor> {
        Tensor::zeros(self.dtype.unwrap_or(DType::F32), &[0])
    }
}

/// The place of `wanted` among `names`. Case and spaces count only where they tell two names apart.
pub(super) fn place_of<'a>(wanted: &str, names: impl Iterator<Item = &'a str> + Clone) -> Result<Option<usize>> {
    let places =
        |fits: &dyn Fn(&str) -> bool| Vec::from_iter(names.clone().enumerate().filter(|it| fits(it.1)).map(|it| it.0));
    let (exact, plain) = (places(&|name| name == wanted), simplified(wanted));
    match if exact.is_empty() { places(&|name| simplified(name) == plain) } else { exact }[..] {
        [] => Ok(None),
        [place] => Ok(Some(place)),
        _ => bail!("'{wanted}' is there twice; rename one"),
    }
}

fn simplified(name: &str) -> String {
    name.trim().to_lowercase().replace([' ', '-', '[', '.'], "_").replace(']', "")
}

pub(super) fn names(header: &[String]) -> impl Iterator<Item = &str> + Clone {
    header.iter().map(String::as_str)
}

/// The column of a field, or those named `x_0`, `x_1` and so on.
pub(super) fn columns_of(field: &Field, header: &[String]) -> Result<Vec<usize>> {
    if let Some(place) = place_of(&field.name, names(header))? {
        return Ok(vec![place]);
    }
    let numbered = |number: usize| place_of(&format!("{}_{number}", field.name), names(header));
    let first = usize::from(numbered(0)?.is_none());
    (first..).map_while(|number| numbered(number).transpose()).collect()
}

pub(super) fn kept_columns(kept: &[String], header: &[String]) -> Result<Vec<usize>> {
    let column = |name: &String| match place_of(name, names(header))? {
        Some(place) => Ok(place),
        None => bail!("it has no column '{name}' to keep; its header is {:.200}", format!("{header:?}")),
    };
    kept.iter().map(column).collect()
}

/// What to take from each row.
#[derive(Clone, Default)]
pub struct Wanted {
    pub fields: Vec<Field>,
    /// Whether the fields are the features of a `tf.Example`, which is then a row's one value. Any of them may be absent.
    pub are_features: bool,
    /// The columns to copy as they are typed.
    pub kept: Vec<String>,
    pub pixels: Option<Pixels>,
}

impl Wanted {
    /// Whether a header with these `columns` for the fields will do.
    pub(super) fn is_met_by<T>(&self, columns: &[Vec<T>]) -> bool {
        let found = columns.iter().filter(|columns| !columns.is_empty()).count();
        if self.are_features { found > 0 } else { found == columns.len() }
    }

    pub(super) fn note_on_absent<T>(&self, columns: &[Vec<T>]) -> Option<String> {
        let absent = self.fields.iter().zip(columns).filter(|(_, columns)| columns.is_empty());
        let absent = Vec::from_iter(absent.map(|(field, _)| &field.name));
        (!absent.is_empty()).then(|| format!("no column has the features {absent:?}, so the model's defaults stand in"))
    }

    pub(super) fn names(&self) -> String {
        Vec::from_iter(self.fields.iter().map(|field| format!("'{}'", field.name))).join(", ")
    }
}
