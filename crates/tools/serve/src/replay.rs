//! Replays a log of TensorFlow Serving's requests, and finds the answers that differ from those that it gave.

use bytes::Bytes;
use tenrace_data::arrays::numbers;
use tenrace_runtime::{Interrupt, Session};
use tenrace_tensor::{Result, Tensor};

use crate::recorded::{self, Answer, Recorded};

/// The most that a tensor of a record may have.
const MOST_BYTES: usize = 1 << 30;
/// Below this, the size of an output's elements counts as this.
const LEAST_SIZE: f64 = 0.01;

/// What became of one record.
#[derive(Default)]
pub struct Replayed {
    /// Whether it held an answer to compare with.
    pub has_answer: bool,
    /// A line for each output that differs, or for the failure of its request.
    pub differences: Vec<String>,
}

/// Floats may differ by `tolerance` of their size, or of the typical size in their tensor if that is greater.
pub fn replay(session: &Session, record: Bytes, tolerance: f64) -> Replayed {
    let mut replayed = Replayed::default();
    let outcome = recorded::calls(session.module(), record, MOST_BYTES)
        .and_then(|calls| calls.into_iter().try_for_each(|call| compare(session, call, tolerance, &mut replayed)));
    replayed.differences.extend(outcome.err().map(|error| format!("it fails: {error}")));
    replayed
}

fn compare(session: &Session, call: Recorded, tolerance: f64, replayed: &mut Replayed) -> Result<()> {
    let signature = &session.module().signatures()[call.signature];
    let outputs = session.call(call.signature, call.inputs, &Interrupt::default())?;
    let Some(answer) = call.answer else { return Ok(()) };
    replayed.has_answer = true;
    // A server gives classes and regressions one shape, whichever of two the model's outputs have.
    let keeps_shapes = matches!(answer, Answer::Tensors(_));
    for (name, logged) in answer.tensors(MOST_BYTES)? {
        let difference = match signature.outputs.iter().position(|spec| spec.name == name).map(|place| &outputs[place])
        {
            None => Some("the model has no such output".to_owned()),
            Some(got) if keeps_shapes => difference(got, &logged, tolerance)?,
            Some(got) => difference(&got.reshaped(logged.shape()).unwrap_or_else(|_| got.clone()), &logged, tolerance)?,
        };
        replayed.differences.extend(difference.map(|text| format!("{} {name:?}: {text}", signature.name)));
    }
    Ok(())
}

fn difference(got: &Tensor, logged: &Tensor, tolerance: f64) -> Result<Option<String>> {
    if (got.dtype(), got.shape()) != (logged.dtype(), logged.shape()) {
        let [got, logged] = [got, logged].map(|it| format!("{}{:?}", it.dtype(), it.shape()));
        return Ok(Some(format!("it is {got}, and was {logged}")));
    }
    let dtype = got.dtype();
    Ok(if dtype.is_float() || dtype.is_complex() {
        let [got, logged] =
            [numbers(got)?, numbers(logged)?].map(|all| Vec::from_iter(all.iter().map(|it| it.complex())));
        let mut sizes = Vec::from_iter(logged.iter().map(|it| it.norm()).filter(|size| size.is_finite()));
        sizes.sort_by(f64::total_cmp);
        let typical = sizes.get(sizes.len() / 2).map_or(LEAST_SIZE, |median| median.max(LEAST_SIZE));
        let agree = |place: usize| {
            let (got, logged) = (got[place], logged[place]);
            let is_close = logged.is_finite() && (got - logged).norm() <= tolerance * logged.norm().max(typical);
            is_close || got == logged || (got.is_nan() && logged.is_nan())
        };
        let spell =
            |value: tenrace_tensor::Complex64| if dtype.is_float() { value.re.to_string() } else { value.to_string() };
        summary(got.len(), agree, |place| [got[place], logged[place]].map(spell))
    } else if let (Ok(got), Ok(logged)) = (got.strings(), logged.strings()) {
        let spell = |text: &[u8]| format!("\"{:.60}\"", text.escape_ascii().to_string());
        summary(got.len(), |place| got[place] == logged[place], |place| [spell(&got[place]), spell(&logged[place])])
    } else {
        let (got, logged) = (got.to_i64s()?, logged.to_i64s()?);
        summary(
            got.len(),
            |place| got[place] == logged[place],
            |place| [got[place], logged[place]].map(|it| it.to_string()),
        )
    })
}

/// `spell` gives an element as it is and as it was.
fn summary(count: usize, agree: impl Fn(usize) -> bool, spell: impl Fn(usize) -> [String; 2]) -> Option<String> {
    let mut differing = (0..count).filter(|&place| !agree(place));
    let first = differing.next()?;
    let [got, logged] = spell(first);
    Some(format!("{} of {count} elements differ; element {first} is {got}, and was {logged}", 1 + differing.count()))
}
