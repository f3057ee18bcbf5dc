//! Which element of each window is its maximum: the gradients of max pools and dilations, and a pool's argmax.

use tenrace_ir::Value;
use tenrace_prims::{Combine, Prim};
use tenrace_tensor::{DType, element_count, ensure};

use crate::spatial::{Format, NHWC, Padding, Windows};
use crate::{Cx, Result};

/// TensorFlow's 3-D pool passes a window's gradient to every element that is this near to its maximum.
const TIE_OF_3D_POOL: f64 = 1e-5;

/// The attributes of a pool.
#[derive(Clone)]
pub(crate) struct Pooling {
    sizes: Vec<usize>,
    strides: Vec<usize>,
    padding: Padding,
    format: Format,
}

impl Cx<'_> {
    pub fn pooling(&self, sizes: Vec<i64>, strides: Vec<i64>, padding: Padding, format: Format) -> Result<Pooling> {
        Ok(Pooling {
            sizes: format.spatial(&sizes, "ksize")?,
            strides: format.spatial(&strides, "strides")?,
            padding,
            format,
        })
    }

    /// `x` with its channels last, and the pool's windows over it.
    fn pooled(&mut self, x: Value, pooling: &Pooling) -> Result<(Value, Windows)> {
        let Pooling { sizes, strides, padding, format } = pooling;
        let x = self.channels_last(x, *format, "the input")?;
        Ok((x, Windows::over(&self.shape(x), [sizes, strides, &vec![1; sizes.len()]], padding, *format)?))
    }

    /// `y`, which has an element for each window over `x`, laid beside the elements of that window.
    fn beside_windows(&mut self, y: Value, x: Value, windows: &Windows, format: Format, name: &str) -> Result<Value> {
        let (y, shape) = (self.channels_last(y, format, name)?, self.shape(x));
        self.ensure_sizes(y, &windows.result_shape(shape[0], shape[shape.len() - 1]), name)?;
        windows.tap_axes().into_iter().try_fold(y, |y, axis| self.insert_axis(y, axis))
    }

    /// Whether each element of each window over `x` is not padding.
    fn inside_windows(&mut self, x: Value, windows: &Windows) -> Result<Value> {
        let yes = self.scalar(1, DType::Bool)?;
        if windows.slides.iter().all(|slide| slide.low + slide.high == 0) {
            return Ok(yes);
        }
        let plane = self.broadcast(yes, [&[1], &self.shape(x)[1..self.rank(x) - 1], &[1]].concat())?;
        self.under_windows(plane, windows, 0)
    }

    /// Whether each of `values`, the elements of the windows over `x`, is the first to reach its window's `best`. Where
    /// none does, as in a window of minus infinity, the first that is not padding wins.
    fn first_winners(&mut self, values: Value, best: Value, x: Value, windows: &Windows) -> Result<Value> {
        let (axes, shape) = (windows.tap_axes(), self.shape(values));
        let grid = Vec::from_iter((0..shape.len()).map(|axis| if axes.contains(&axis) { shape[axis] } else { 1 }));
        let count = element_count(&grid)?;
        ensure!(count < 1 << 28, "a window of {count} elements is too large");
        let (taps, inside) = (self.iota(DType::I32, [count], 0)?, self.inside_windows(x, windows)?);
        let taps = self.reshape(taps, grid)?;
        let ranks = self.formula([values, best, taps, inside], |[value, best, tap, inside]| {
            inside.select(best.le(value).select(tap, tap + count as i64), 2 * count as i64)
        })?;
        let first = self.reduce(Combine::Min, ranks, axes, true)?;
        self.apply(Prim::Eq, &[ranks, first])
    }

    /// Adds each element of each window to its place in zeros like `x`.
    fn out_of_windows(&mut self, shares: Value, x: Value, windows: &Windows) -> Result<Value> {
        self.transposed_map((self.dtype(shares), &self.shape(x)), shares, |cx, x| cx.under_windows(x, windows, 0))
    }

    /// The sum over each window of the elements of `x` that are `chosen`.
    fn chosen_in_windows(&mut self, chosen: Value, x: Value, windows: &Windows) -> Result<Value> {
        let values = self.under_windows(x, windows, 0)?;
        let values = self.select(chosen, values, 0)?;
        self.reduce(Combine::Add, values, windows.tap_axes(), false)
    }

    pub fn max_pool_gradient(&mut self, x: Value, y: Value, dy: Value, pooling: Pooling) -> Result<Value> {
        let ((x, windows), format) = (self.pooled(x, &pooling)?, pooling.format);
        let best = self.beside_windows(y, x, &windows, format, "orig_output")?;
        let dy = self.beside_windows(dy, x, &windows, format, "grad")?;
        let values = self.under_windows(x, &windows, 0)?;
        let winners = match format.rank {
            5 => self.formula([values, best], |[value, best]| (value - best).abs().lt(TIE_OF_3D_POOL))?,
            _ => self.first_winners(values, best, x, &windows)?,
        };
        let shares = self.select(winners, dy, 0)?;
        let gradient = self.out_of_windows(shares, x, &windows)?;
        self.in_format(gradient, format)
    }

    /// The gradient of a max pool's gradient: the elements of `ddx` where `x` has its maxima.
    pub fn max_pool_second_gradient(&mut self, x: Value, y: Value, ddx: Value, pooling: Pooling) -> Result<Value> {
        self.same_shape(&[x, ddx])?;
        let ((x, windows), format) = (self.pooled(x, &pooling)?, pooling.format);
        let best = self.beside_windows(y, x, &windows, format, "orig_output")?;
        let (values, ddx) = (self.under_windows(x, &windows, 0)?, self.channels_last(ddx, format, "grad")?);
        let winners = self.first_winners(values, best, x, &windows)?;
        let chosen = self.chosen_in_windows(winners, ddx, &windows)?;
        self.in_format(chosen, format)
    }

    /// The maxima, and their row-major places in their image or, `with_batch`, in all of `x`.
    pub fn max_pool_with_places(
        &mut self,
        x: Value,
        sizes: Vec<i64>,
        strides: Vec<i64>,
        padding: Padding,
        with_batch: bool,
    ) -> Result<Vec<Value>> {
        let (x, windows) = self.pooled(x, &self.pooling(sizes.clone(), strides.clone(), padding.clone(), NHWC)?)?;
        let y = self.max_pool(x, sizes, strides, padding, NHWC)?;
        let (best, values) =
            (self.beside_windows(y, x, &windows, NHWC, "output")?, self.under_windows(x, &windows, 0)?);
        let (winners, mut shape) = (self.first_winners(values, best, x, &windows)?, self.shape(x));
        if !with_batch {
            shape[0] = 1;
        }
        let places = self.iota(DType::I64, [element_count(&shape)?], 0)?;
        let places = self.reshape(places, shape)?;
        let places = self.chosen_in_windows(winners, places, &windows)?;
        Ok(vec![y, self.convert(places, self.dtype_of_result(1)?)?])
    }

    pub fn max_pool_gradient_at(&mut self, x: Value, dy: Value, places: Value, with_batch: bool) -> Result<Value> {
        let (shape, [batch, ..]) = (self.shape(x), self.shape_of_rank::<4>(x, "the input")?);
        let fits = self.same_shape(&[dy, places])?.first() == Some(&batch) && self.rank(dy) == 4;
        ensure!(fits, "grad has the shape {:?}, which does not fit the input's, {shape:?}", self.shape(dy));
        let (count, image) = (self.count(x), element_count(&shape[1..])?);
        let mut places = self.convert(places, DType::I64)?;
        if !with_batch {
            let images = self.iota(DType::I64, [batch, 1, 1, 1], 0)?;
            places = self.formula([places, images], |[place, number]| place + number * image as i64)?;
        }
        let places =
            self.check_indices(places, 0..count as i64, &format!("argmax has {{}}, which is not in [0, {count})"))?;
        let (places, dy) = (self.reshape(places, [self.count(dy)])?, self.reshape(dy, [self.count(dy)])?);
        let zeros = self.zeros(self.dtype(dy), [count])?;
        let sums = self.scatter_rows(zeros, places, dy, Combine::Add)?;
        self.reshape(sums, shape)
    }

    /// The gradient of a dilation with respect to its filter or, without `of_filter`, to its input. `lists` are the strides
    /// and the rates.
    pub fn dilation_gradient(
        &mut self,
        operands: Vec<Value>,
        lists: Vec<Vec<i64>>,
        padding: Padding,
        of_filter: bool,
    ) -> Result<Value> {
        let (x, filter, dy) = (operands[0], operands[1], operands[2]);
        let best = self.dilation(x, filter, lists[0].clone(), lists[1].clone(), padding.clone())?;
        let ([rows, columns, depth], shape) = (self.shape_of_rank(filter, "the filter")?, self.shape(x));
        let (strides, rates) = (NHWC.spatial(&lists[0], "strides")?, NHWC.spatial(&lists[1], "rates")?);
        let windows = Windows::over(&shape, [&[rows, columns], &strides, &rates], &padding, NHWC)?;
        let best = self.beside_windows(best, x, &windows, NHWC, "the output")?;
        let dy = self.beside_windows(dy, x, &windows, NHWC, "out_backprop")?;
        let (pixels, taps) = (self.under_windows(x, &windows, 0)?, self.reshape(filter, [rows, 1, columns, depth])?);
        let sums = self.add(pixels, taps)?;
        let winners = self.first_winners(sums, best, x, &windows)?;
        let shares = self.select(winners, dy, 0)?;
        if of_filter {
            self.reduce(Combine::Add, shares, [0, 1, 3], false)
        } else {
            self.out_of_windows(shares, x, &windows)
        }
    }

    /// The elements under each window of a volume, as channels. Padding is zeros.
    pub fn volume_patches(&mut self, x: Value, sizes: Vec<i64>, strides: Vec<i64>, padding: Padding) -> Result<Value> {
        let pooling = self.pooling(sizes, strides, padding, Format { rank: 5, channels_first: false })?;
        let ((x, windows), shape) = (self.pooled(x, &pooling)?, self.shape(x));
        let patches = self.under_windows(x, &windows, 0)?;
        let patches = self.transpose(patches, [0, 1, 3, 5, 2, 4, 6, 7])?;
        self.reshape(patches, windows.result_shape(shape[0], element_count(&self.shape(patches)[4..])?))
    }
}
