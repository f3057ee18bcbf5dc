//! Slices. An offset that does not decide a size stays a run-time operand, so one program serves all its values.

use tenrace_ir::Value;
use tenrace_prims::Prim;
use tenrace_tensor::{DType, ensure};

use crate::{Cx, Result};

/// What a slice takes along one axis: `size` elements, `step` apart.
#[derive(Clone, Copy)]
pub(crate) struct Span {
    pub start: Start,
    pub step: i64,
    pub size: usize,
}

#[derive(Clone, Copy)]
pub(crate) enum Start {
    Fixed(usize),
    /// A scalar that is checked to be in range. The step is 1.
    Computed(Value),
}

impl Span {
    fn contiguous(start: Start, size: usize) -> Span {
        Span { start, step: 1, size }
    }

    /// Python's `begin:end:step` over `length` elements.
    fn range(length: usize, begin: Option<i64>, end: Option<i64>, step: i64) -> Span {
        let length = length as i64;
        let (first, last) = if step > 0 { (0, length) } else { (length - 1, -1) };
        let place =
            |index: i64| (if index < 0 { index + length } else { index }).clamp(first.min(last), first.max(last));
        let (begin, end) = (begin.map_or(first, place), end.map_or(last, place));
        let size = (((end - begin) * step.signum()).max(0) as u64).div_ceil(step.unsigned_abs());
        Span { start: Start::Fixed(begin.max(0) as usize), step, size: size as usize }
    }

    /// The elements of `begin::step` that lie less than `distance` from the first.
    fn within(length: usize, begin: Option<i64>, distance: i64, step: i64) -> Span {
        let rest = Span::range(length, begin, None, step);
        let size = (distance.saturating_mul(step.signum()).max(0) as u64).div_ceil(step.unsigned_abs());
        Span { size: rest.size.min(size as usize), ..rest }
    }
}

/// A span for each axis of a tensor, and the shape of the result, where axes may have come or gone.
#[derive(Clone)]
pub(crate) struct Selection {
    pub spans: Vec<Span>,
    pub shape: Vec<usize>,
}

/// The masks of a strided slice, with a bit for each entry of its specification.
#[derive(Clone, Copy)]
pub(crate) struct Masks {
    begin: i64,
    end: i64,
    ellipsis: i64,
    new_axis: i64,
    shrink: i64,
    /// Whether each end is a distance from its begin, as TFLite can have it.
    ends_are_offsets: bool,
}

fn has(mask: i64, entry: usize) -> bool {
    entry < 32 && mask >> entry & 1 == 1
}

impl Cx<'_> {
    pub fn take(&mut self, x: Value, selection: Selection) -> Result<Value> {
        let (mut operands, mut shape, mut starts) = (vec![x], self.shape(x), Vec::new());
        for (span, size) in selection.spans.iter().zip(&mut shape) {
            match span.start {
                Start::Fixed(start) => {
                    operands.push(self.scalar(0, DType::I32)?);
                    starts.push(start);
                }
                Start::Computed(start) => {
                    operands.push(start);
                    starts.push(0);
                    *size = span.size;
                }
            }
        }
        let placed = self.apply(Prim::DynamicSlice { shape }, &operands)?;
        let (steps, shape) = selection.spans.iter().map(|span| (span.step, span.size)).unzip();
        let slice = self.apply(Prim::Slice { starts, steps, shape }, &[placed])?;
        self.reshape(slice, selection.shape)
    }

    pub fn slice(&mut self, x: Value, begin: Value, size: Value) -> Result<Value> {
        let (shape, rank) = (self.shape(x), self.rank(x));
        let fits = self.shape(begin) == [rank] && self.shape(size) == [rank];
        ensure!(
            fits,
            "begin and size must have the shape [{rank}], not {:?} and {:?}",
            self.shape(begin),
            self.shape(size)
        );
        let mut spans = Vec::new();
        for (axis, size) in self.ints(size)?.into_iter().enumerate() {
            let (start, length) = (self.index_axis(begin, 0, axis)?, shape[axis] as i64);
            ensure!((-1..=length).contains(&size), "size[{axis}] must be -1 or in [0, {length}], but is {size}");
            let last = length - size.max(0);
            let message = format!("begin[{axis}] must be in [0, {last}], but is {{}}");
            spans.push(if size == -1 || self.is_constant(start) {
                let start = self.int(start, "begin")?;
                ensure!((0..=last).contains(&start), "{}", message.replace("{}", &start.to_string()));
                if (start, size) != (0, -1) {
                    self.note_order(start, 0);
                    self.note_order(start, last);
                }
                Span::contiguous(Start::Fixed(start as usize), if size == -1 { length - start } else { size } as usize)
            } else {
                Span::contiguous(Start::Computed(self.check_indices(start, 0..last + 1, &message)?), size as usize)
            });
        }
        self.take(x, Selection { shape: spans.iter().map(|span| span.size).collect(), spans })
    }

    pub fn masks(&self, begin: i64, end: i64, ellipsis: i64, new_axis: i64, shrink: i64) -> Masks {
        Masks { begin, end, ellipsis, new_axis, shrink, ends_are_offsets: false }
    }

    pub fn with_offsets(&self, masks: Masks) -> Masks {
        Masks { ends_are_offsets: true, ..masks }
    }

    /// What a strided slice selects from a tensor of the shape `whole`.
    pub fn strided_selection(
        &mut self,
        whole: Vec<usize>,
        begin: Value,
        end: Value,
        strides: Value,
        masks: Masks,
    ) -> Result<Selection> {
        let [entries] = self.shape_of_rank(strides, "strides")?;
        let fits = self.shape(begin) == [entries] && self.shape(end) == [entries] && entries < 32;
        ensure!(fits, "begin, end and strides must be vectors of one length, which is below 32");
        ensure!(masks.ellipsis.count_ones() <= 1, "a slice may have only one ellipsis");
        let indexing = (0..entries).filter(|&entry| !has(masks.ellipsis | masks.new_axis, entry)).count();
        ensure!(indexing <= whole.len(), "{indexing} indices are too many for the shape {whole:?}");

        let mut selection = Selection { spans: Vec::new(), shape: Vec::new() };
        let take_whole_axes = |selection: &mut Selection, count: usize| {
            for &size in &whole[selection.spans.len()..][..count] {
                selection.spans.push(Span::contiguous(Start::Fixed(0), size));
                selection.shape.push(size);
            }
        };
        for (entry, step) in self.ints(strides)?.into_iter().enumerate() {
            let axis = selection.spans.len();
            if has(masks.ellipsis, entry) {
                take_whole_axes(&mut selection, whole.len() - indexing);
            } else if has(masks.new_axis, entry) {
                selection.shape.push(1);
            } else if has(masks.shrink, entry) {
                ensure!(step > 0, "strides[{entry}] must be positive where a single index is taken");
                let index = self.index_axis(begin, 0, entry)?;
                selection.spans.push(Span::contiguous(self.single_index(index, axis, whole[axis])?, 1));
            } else {
                ensure!(step != 0, "strides[{entry}] must not be 0");
                let mut bound = |vector: Value, mask: i64| match has(mask, entry) {
                    true => Ok(None),
                    false => self.index_axis(vector, 0, entry).and_then(|bound| self.int(bound, "a bound")).map(Some),
                };
                let (first, last) = (bound(begin, masks.begin)?, bound(end, masks.end)?);
                let span = match last {
                    Some(distance) if masks.ends_are_offsets => Span::within(whole[axis], first, distance, step),
                    _ => Span::range(whole[axis], first, last, step),
                };
                self.note_clamps(whole[axis], [first, last], step, masks.ends_are_offsets);
                selection.spans.push(span);
                selection.shape.push(span.size);
            }
        }
        let left = whole.len() - selection.spans.len();
        take_whole_axes(&mut selection, left);
        Ok(selection)
    }

    /// Notes the comparisons behind a [`Span::range`] or a [`Span::within`]. The program does not show them, once this
    /// slice has merged with the next, or has vanished because it takes everything.
    fn note_clamps(&mut self, length: usize, [begin, end]: [Option<i64>; 2], step: i64, end_is_offset: bool) {
        let length = length as i64;
        let (least, most) = if step > 0 { (0, length) } else { (-1, length - 1) };
        let mut place = |index: i64| {
            // The odd number keeps 0 apart from the indices that count from the end.
            self.note_order(index.saturating_mul(2).saturating_add(1), 0);
            if index < 0 {
                self.note_order(index.max(-(1 << 47)) + length, least);
                (index + length).max(least)
            } else {
                self.note_order(index, most);
                index.min(most)
            }
        };
        let (first, last) = if step > 0 { (least, most) } else { (most, least) };
        let start = begin.map_or(first, &mut place);
        match end {
            Some(distance) if end_is_offset => {
                self.note_order(distance, 0);
                self.note_order(distance, last - start);
            }
            Some(end) => {
                let stop = place(end);
                self.note_order(stop, start);
            }
            None => {}
        }
    }

    /// An index along `axis`, where a negative one counts from the end.
    fn single_index(&mut self, index: Value, axis: usize, length: usize) -> Result<Start> {
        let length = length as i64;
        let message = format!("slice index {{}} of dimension {axis} is out of bounds for the size {length}");
        if self.is_constant(index) || length == 0 {
            let index = self.int(index, "an index")?;
            ensure!((-length..length).contains(&index), "{}", message.replace("{}", &index.to_string()));
            return Ok(Start::Fixed(index.rem_euclid(length) as usize));
        }
        let index = self.check_indices(index, -length..length, &message)?;
        if self.bounds(index).is_some_and(|(least, _)| least >= 0) {
            return Ok(Start::Computed(index));
        }
        let (negative, from_end) = (self.lt(index, 0)?, self.add(index, length)?);
        self.select(negative, from_end, index).map(Start::Computed)
    }
}
