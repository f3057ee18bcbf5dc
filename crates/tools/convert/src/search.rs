//! The search for as much rounding as an error budget allows.

use tenrace_tensor::{Result, bail};

use crate::Progress;

/// The least number of layers, of `count`, with which `error` is within the budget, if it falls as they grow.
pub(crate) fn fewest_kept(
    count: usize,
    budget: f64,
    progress: Progress,
    error: impl Fn(usize) -> Result<f64>,
) -> Result<usize> {
    if error(0)? <= budget {
        return Ok(0);
    }
    let least = error(count)?;
    if least > budget {
        bail!("the error is {least:.2e} even with every layer in float, which is more than --max-error {budget}");
    }
    let (mut fails, mut holds, steps) = (0, count, count.next_power_of_two().ilog2() as usize);
    for done in 0..steps {
        progress("searching", done, steps);
        if holds - fails > 1 {
            let middle = fails.midpoint(holds);
            *if error(middle)? <= budget { &mut holds } else { &mut fails } = middle;
        }
    }
    progress("searching", steps, steps);
    Ok(holds)
}
