//! `--top` and `--labels`: the outputs of a classifier as its best classes.

use std::path::Path;

use tenrace_data::arrays::table::Kept;
use tenrace_tensor::{Result, Tensor, ensure};

use crate::cli::summary::{self, real};

/// How many rows of a batch are shown.
const MOST_ROWS: usize = 20;

/// Outputs that are not scores of several classes are summarised as usual. With `by_rows`, a first axis counts
/// examples, and so not classes. The `kept` columns label the rows.
pub fn lines(
    kept: &[Kept],
    outputs: &[(String, Tensor)],
    by_rows: bool,
    top: usize,
    labels: Option<&Path>,
) -> Result<Vec<String>> {
    let text = labels.map(tenrace_formats::read_text).transpose()?;
    let names = text.as_deref().map(|text| Vec::from_iter(text.trim_end().lines().map(str::trim)));
    let classes = |tensor: &Tensor| {
        let is_real = tensor.dtype().is_float() || tensor.dtype().is_integer();
        tensor.shape().iter().skip(by_rows.into()).next_back().copied().filter(|&count| count > 1 && is_real)
    };
    let is_scores = |(_, tensor): &(String, Tensor)| {
        classes(tensor).is_some_and(|count| names.as_ref().is_none_or(|names| names.len() == count))
    };
    let (scores, others): (Vec<_>, Vec<_>) = outputs.iter().cloned().partition(is_scores);
    let counts = Vec::from_iter(outputs.iter().filter_map(|(_, tensor)| classes(tensor)));
    ensure!(!counts.is_empty(), "no output has a last axis of classes, as --top and --labels need");
    if let Some((path, names)) = labels.zip(names.as_ref()) {
        let (path, count) = (path.display(), names.len());
        ensure!(
            !scores.is_empty(),
            "{path}: it has {count} labels, a line each, and the outputs have {counts:?} classes"
        );
    }
    let kept_cells = kept.iter().map(Kept::typed).collect::<Result<Vec<_>>>()?;
    let mut lines = summary::lines(&others)?;
    for (name, tensor) in scores {
        let values = tensor.to_f64s()?;
        let rows = values.chunks(classes(&tensor).unwrap_or(1));
        let count = rows.len();
        for (row, scores) in rows.take(MOST_ROWS).enumerate() {
            let mut title = if count == 1 { name.clone() } else { format!("{name}, row {row}") };
            for (column, cells) in kept.iter().zip(&kept_cells) {
                // An example can have several rows of scores.
                let example = row * cells.len() / count;
                title += &format!(", {} {:?}", column.name, cells[example].text());
            }
            lines.push(title);
            let mut best = Vec::from_iter((0..scores.len()).filter(|&class| !scores[class].is_nan()));
            best.sort_by(|&a, &b| scores[b].total_cmp(&scores[a]));
            lines.extend(best.into_iter().take(top).map(|class| {
                let label = names.as_ref().map_or("", |names| names[class]);
                format!("  {:>12}  {class:>5}  {}", real(scores[class]), label.replace(char::is_control, " "))
                    .trim_end()
                    .into()
            }));
        }
        lines.extend(
            (count > MOST_ROWS).then(|| format!("and {} more rows; --output saves them all", count - MOST_ROWS)),
        );
    }
    Ok(lines)
}
