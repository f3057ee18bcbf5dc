//! What convolutions and poolings share: data formats and padding, for any number of spatial axes.

use tenrace_ir::Value;
use tenrace_ir::geometry::{same_padding, window_span};
use tenrace_prims::Prim;
use tenrace_tensor::{bail, element_count, ensure};

use crate::arithmetic::Operand;
use crate::ops::place_type;
use crate::values::non_negative;
use crate::{Cx, Result};

/// A `data_format`: the batch comes first, and the channels second or last.
#[derive(Clone, Copy)]
pub(crate) struct Format {
    pub rank: usize,
    pub channels_first: bool,
}

pub(crate) const NHWC: Format = Format { rank: 4, channels_first: false };

impl Format {
    pub fn channel_axis(self) -> usize {
        if self.channels_first { 1 } else { self.rank - 1 }
    }

    pub fn spatial_axes(self) -> std::ops::Range<usize> {
        if self.channels_first { 2..self.rank } else { 1..self.rank - 1 }
    }

    /// A list of strides, sizes or dilations with a positive entry for each axis.
    pub fn per_axis(self, list: &[i64], name: &str) -> Result<Vec<usize>> {
        ensure!(list.len() == self.rank, "{name} must have {} entries, not {list:?}", self.rank);
        ensure!(list.iter().all(|&entry| entry > 0), "{name} must be positive, not {list:?}");
        non_negative(list, name)
    }

    /// The spatial entries of such a list, whose others must be 1.
    pub fn spatial(self, list: &[i64], name: &str) -> Result<Vec<usize>> {
        let all = self.per_axis(list, name)?;
        ensure!(all[0] == 1 && all[self.channel_axis()] == 1, "{name} must be 1 for batch and channels, not {list:?}");
        Ok(all[self.spatial_axes()].to_vec())
    }
}

#[derive(Clone, PartialEq)]
pub(crate) enum Padding {
    Valid,
    Same,
    /// Before and after each axis of the input, in the order of its format.
    Explicit(Vec<i64>),
}

/// How a window slides along one axis.
#[derive(Clone, Copy)]
pub(crate) struct Slide {
    pub low: usize,
    pub high: usize,
    /// The length that a dilated window covers.
    pub span: usize,
    /// The number of places it takes.
    pub count: usize,
}

impl Padding {
    /// Pads `axis`, which has the given length, for a window's size, stride and dilation, all positive.
    pub fn slide(
        &self,
        format: Format,
        axis: usize,
        length: usize,
        [size, stride, dilation]: [usize; 3],
    ) -> Result<Slide> {
        let limit = i32::MAX as usize;
        let span = window_span(size, dilation);
        ensure!(span <= limit && stride <= limit, "a window of {size} by {dilation} with stride {stride} is too large");
        let (low, high) = match self {
            Padding::Valid => (0, 0),
            Padding::Same if length == 0 => (0, 0),
            Padding::Same => same_padding(length, span, stride).into(),
            Padding::Explicit(list) => {
                let sides = non_negative(list, "explicit_paddings")?;
                ensure!(sides.len() == 2 * format.rank, "explicit_paddings must have {} entries", 2 * format.rank);
                let spatial_only = [0, format.channel_axis()].iter().all(|axis| sides[2 * axis..][..2] == [0, 0]);
                ensure!(spatial_only, "explicit_paddings must be 0 for batch and channels, not {list:?}");
                ensure!(sides.iter().all(|&side| side <= limit), "explicit_paddings {list:?} are too large");
                (sides[2 * axis], sides[2 * axis + 1])
            }
        };
        // TensorFlow's count rounds toward zero, so a window that is a little too long gives an empty result.
        let count = ((length + low + high + stride) as i64 - span as i64) / stride as i64;
        match usize::try_from(count) {
            Ok(count) => Ok(Slide { low, high, span, count }),
            Err(_) if *self == Padding::Same => Ok(Slide { low, high, span, count: 0 }),
            Err(_) => bail!("the output size would be negative: a window of {span} slides over {length} elements"),
        }
    }
}

/// How a window slides over the spatial axes of a tensor, with an entry for each.
#[derive(Clone)]
pub(crate) struct Windows {
    /// Its size, stride and dilation.
    pub steps: Vec<[usize; 3]>,
    pub slides: Vec<Slide>,
}

impl Windows {
    /// `shape` has its channels last, whatever `format` is. The three lists are the sizes, strides and dilations.
    pub fn over(shape: &[usize], lists: [&[usize]; 3], padding: &Padding, format: Format) -> Result<Windows> {
        let steps = Vec::from_iter((0..format.rank - 2).map(|place| lists.map(|list| list[place])));
        let slide = |(place, axis): (usize, usize)| padding.slide(format, axis, shape[place + 1], steps[place]);
        let slides = format.spatial_axes().enumerate().map(slide).collect::<Result<_>>()?;
        Ok(Windows { steps, slides })
    }

    /// The shape of a result that has an element for each window and channel.
    pub fn result_shape(&self, batch: usize, channels: usize) -> Vec<usize> {
        [vec![batch], self.slides.iter().map(|slide| slide.count).collect(), vec![channels]].concat()
    }

    /// The axes within a window, in what [`Cx::under_windows`] gives.
    pub fn tap_axes(&self) -> Vec<usize> {
        (1..=self.steps.len()).map(|place| 2 * place).collect()
    }
}

impl Cx<'_> {
    pub fn format(&self, data_format: String) -> Option<Format> {
        let channels_first = match data_format.as_str() {
            "NHWC" | "NDHWC" => false,
            "NCHW" | "NCDHW" => true,
            _ => return None,
        };
        Some(Format { rank: data_format.len(), channels_first })
    }

    /// Reads the attributes `padding` and `explicit_paddings`.
    pub fn padding(&self, padding: String, explicit: Vec<i64>) -> Option<Padding> {
        match padding.as_str() {
            "VALID" if explicit.is_empty() => Some(Padding::Valid),
            "SAME" if explicit.is_empty() => Some(Padding::Same),
            "EXPLICIT" => Some(Padding::Explicit(explicit)),
            _ => None,
        }
    }

    /// An operand in `format`, with its channels moved last as the core wants them.
    pub fn channels_last(&mut self, x: Value, format: Format, name: &str) -> Result<Value> {
        self.ensure_rank(x, format.rank, name)?;
        self.move_axis(x, format.channel_axis(), format.rank - 1)
    }

    /// Replaces `axis` with two: the windows, and the elements of each.
    pub fn windows_along(&mut self, x: Value, axis: usize, [size, stride, dilation]: [usize; 3]) -> Result<Value> {
        let (shape, span) = (self.shape(x), window_span(size, dilation));
        let count = shape[axis].checked_sub(span).map_or(0, |slack| slack / stride + 1);
        self.note_exact(shape[axis]);
        let used = element_count(&[count, size])?;
        // Windows that lie side by side are a view.
        if span == size && (stride == size || count <= 1) {
            let covered = self.slice_axis(x, axis, 0, used)?;
            return self.reshape(covered, [&shape[..axis], &[count, size], &shape[axis + 1..]].concat());
        }
        let dtype = place_type(shape[axis]);
        let counts = [self.iota(dtype, [count, size], 0)?, self.iota(dtype, [count, size], 1)?];
        let places = self.formula(counts, |[window, tap]| window * stride as i64 + tap * dilation as i64)?;
        self.apply(Prim::Gather { axis }, &[x, places])
    }

    /// The elements under each of `windows`, with `padding` beyond the edges. `x` has its channels last. Each spatial axis
    /// becomes two, so an image becomes [batch, rows of windows, rows in one, columns of windows, columns in one, channels].
    pub fn under_windows(&mut self, x: Value, windows: &Windows, padding: impl Into<Operand>) -> Result<Value> {
        let around = |side: fn(&Slide) -> usize| [vec![0], windows.slides.iter().map(side).collect(), vec![0]].concat();
        let pad = Prim::Pad { low: around(|it| it.low), high: around(|it| it.high), interior: vec![0; self.rank(x)] };
        let padding = self.scalar(padding, self.dtype(x))?;
        let padded = self.apply(pad, &[x, padding])?;
        let mut axes = windows.steps.iter().enumerate().rev();
        axes.try_fold(padded, |x, (place, &steps)| self.windows_along(x, place + 1, steps))
    }

    /// Undoes [`Cx::channels_last`].
    pub fn in_format(&mut self, x: Value, format: Format) -> Result<Value> {
        self.move_axis(x, format.rank - 1, format.channel_axis())
    }
}
