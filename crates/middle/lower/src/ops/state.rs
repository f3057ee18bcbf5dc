//! The arithmetic of updates to variables, and assertions.

use tenrace_ir::Value;
use tenrace_prims::{Combine, Prim};
use tenrace_tensor::{DType, Tensor, bail, ensure};

use crate::{Cx, Result};

/// The most elements of one tensor that a failed assertion shows.
const MOST_SHOWN: usize = 32;

impl Cx<'_> {
    pub fn updated(&mut self, x: Value, update: Value, combine: String) -> Result<Value> {
        let (shape, given) = (self.shape(x), self.shape(update));
        ensure!(shape == given, "the variable has shape {shape:?}, but the update {given:?}");
        match &*combine {
            "add" => self.add(x, update),
            "sub" => self.sub(x, update),
            _ => bail!("a variable cannot be updated by '{combine}'"),
        }
    }

    pub fn updated_rows(&mut self, x: Value, indices: Value, updates: Value, combine: String) -> Result<Value> {
        self.ensure_least_rank(x, 1, "the variable")?;
        let (shape, given, count) = (self.shape(x), self.shape(updates), self.count(indices));
        let expected = [&self.shape(indices), &shape[1..]].concat();
        ensure!(given.is_empty() || given == expected, "the updates must have shape {expected:?} or [], not {given:?}");
        let message = format!("the index {{}} is not in [0, {})", shape[0]);
        // XLA drops the updates that lie outside, as the core does.
        let indices = match self.has_xla_meaning() {
            true => indices,
            false => self.check_indices(indices, 0..shape[0] as i64, &message)?,
        };
        if self.count(x) == 0 || count == 0 {
            return Ok(x);
        }
        let (indices, updates) = (self.reshape(indices, [count])?, self.broadcast(updates, expected)?);
        let updates = self.reshape(updates, [&[count], &shape[1..]].concat())?;
        let scatter = |cx: &mut Self, combine, x, updates| cx.scatter_rows(x, indices, updates, combine);
        match (&*combine, combine.parse()) {
            ("sub", _) => {
                let negated = self.sub(-0.0, updates)?;
                scatter(self, Combine::Add, x, negated)
            }
            // A row that is named twice is divided by the product.
            ("div", _) => {
                let one = self.scalar(1, self.dtype(x))?;
                let ones = self.broadcast(one, &shape)?;
                let divisors = scatter(self, Combine::Mul, ones, updates)?;
                if self.is_integer(x) {
                    let nonzero = self.ne(updates, 0)?;
                    self.check(nonzero, updates, "integer division by zero")?;
                }
                self.div(x, divisors)
            }
            (_, Ok(combine)) => scatter(self, combine, x, updates),
            _ => bail!("a variable cannot be updated by '{combine}'"),
        }
    }

    /// Fails the call unless `condition` holds. The first elements of the data that are not known yet go to the check
    /// as its witness. If they are of several types, that holds their bits.
    pub fn assertion(&mut self, condition: Value, data: Vec<Value>, summarize: i64) -> Result<Vec<Value>> {
        self.ensure_rank(condition, 0, "the condition")?;
        let (mut message, mut witnesses) = (String::from("assertion failed:"), Vec::new());
        let computed = Vec::from_iter(data.iter().filter(|&&x| !self.is_constant(x)).map(|&x| self.dtype(x)));
        let is_mixed = computed.iter().any(|&dtype| dtype != computed[0]);
        for value in data {
            let count = self.count(value);
            let shown = count.min(usize::try_from(summarize).unwrap_or(MOST_SHOWN)).min(MOST_SHOWN);
            // A call that fails in an open program is made again in an exact one, which shows the data.
            if self.builder.is_probing() && self.builder.graph().constant(value).is_none() {
                continue;
            }
            let words = match self.builder.known(value).and_then(|tensor| words(&tensor, shown)) {
                Some(words) => words,
                None if shown == 0 => Vec::new(),
                None => {
                    let flat = self.reshape(value, [count])?;
                    let first = self.slice_axis(flat, 0, 0, shown)?;
                    witnesses.push(if is_mixed { self.bits_in_int64(first)? } else { first });
                    vec![if is_mixed { format!("{{:{}}}", self.dtype(value)) } else { "{}".to_owned() }; shown]
                }
            };
            message += &format!(" [{}{}]", words.join(" "), if shown < count { "..." } else { "" });
        }
        let witness = if witnesses.is_empty() { condition } else { self.concatenate(witnesses, 0)? };
        let ok = self.broadcast(condition, self.shape(witness))?;
        self.check(ok, witness, &message).map(|_| Vec::new())
    }

    fn bits_in_int64(&mut self, mut x: Value) -> Result<Value> {
        let integers = [DType::I16, DType::I32, DType::I64];
        if let Some(&to) = integers.iter().find(|to| self.dtype(x).is_float() && to.size() == self.dtype(x).size()) {
            x = self.apply(Prim::Bitcast { to }, &[x])?;
        }
        self.convert(x, DType::I64)
    }
}

/// The first `count` elements of a small constant, as text that holds no placeholder.
fn words(tensor: &Tensor, count: usize) -> Option<Vec<String>> {
    fn first<T>(items: impl IntoIterator<Item = T>, count: usize, word: impl Fn(T) -> String) -> Option<Vec<String>> {
        Some(items.into_iter().take(count).map(word).collect())
    }
    match tensor.dtype() {
        DType::String => first(tensor.strings().ok()?, count, |text| {
            String::from_utf8_lossy(text).replace("{}", "{ }").replace("{:", "{ :")
        }),
        DType::Bool => first(tensor.values::<bool>().ok()?, count, bool::to_string),
        DType::F64 | DType::U64 => first(tensor.to_f64s().ok()?, count, |number| number.to_string()),
        dtype if dtype.is_float() => first(tensor.to_f64s().ok()?, count, |number| (number as f32).to_string()),
        _ => first(tensor.to_i64s().ok()?, count, |number| number.to_string()),
    }
}
