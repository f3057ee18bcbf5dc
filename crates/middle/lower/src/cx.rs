//! What rules and helpers work on. Every value that they handle is a core value; only attributes and declared types
//! come from the source graph. So a pattern matches one op, and cannot look at what defines its operands.

use std::collections::{BTreeSet, HashMap};

use tenrace_ir::{Attr, Graph, Kind, Op, Value, keys};
use tenrace_prims::Builder;
use tenrace_tensor::{DType, Tensor, bail, ensure};

use crate::narrow::Origins;
use crate::{Narrowing, Result};

pub(crate) struct Cx<'a> {
    pub source: &'a Graph,
    pub builder: Builder,
    /// The value of each argument in the call that the program is being made for.
    pub examples: Vec<Option<Tensor>>,
    /// The arguments whose examples have been read.
    pub keyed: BTreeSet<usize>,
    /// In a probe: the arguments that stand for sizes which the model asks of its tensors.
    pub size_arguments: Vec<usize>,
    /// In a probe: the arguments whose examples went through more than sums and products.
    pub decisive: BTreeSet<usize>,
    /// In a probe: the differences whose signs have decided what was built.
    pub margins: Vec<i64>,
    /// The least and the greatest value of loop counters, and of integers computed from them.
    pub ranges: HashMap<Value, (i64, i64)>,
    /// Without this, every product is built as the model has it.
    pub narrowing: Option<&'a Narrowing>,
    pub origins: Origins,
    /// The op being lowered.
    pub op: Op,
    operands: Vec<Value>,
}

macro_rules! typed_attrs {
    ($($method:ident -> $ty:ty,)*) => {$(
        pub fn $method(&self, op: Op, place: usize, name: &str) -> Option<$ty> {
            self.source.$method(op, place, name)
        }
    )*};
}

impl<'a> Cx<'a> {
    pub fn new(source: &'a Graph) -> Cx<'a> {
        Cx {
            source,
            builder: Builder::new(),
            examples: Vec::new(),
            keyed: BTreeSet::new(),
            size_arguments: Vec::new(),
            decisive: BTreeSet::new(),
            margins: Vec::new(),
            ranges: HashMap::new(),
            narrowing: None,
            origins: Origins::default(),
            op: source.module(),
            operands: Vec::new(),
        }
    }

    /// The program's next argument. Rules may read its `example`.
    pub fn argument(&mut self, dtype: DType, shape: &[usize], example: Option<Tensor>) -> Value {
        self.examples.push(example);
        self.builder.argument(dtype, shape)
    }

    /// For rules that only count the operands of `op`.
    pub fn vetting(source: &'a Graph, op: Op) -> Cx<'a> {
        Cx { op, operands: source.operands(op).to_vec(), ..Cx::new(source) }
    }

    pub fn begin(&mut self, op: Op, operands: Vec<Value>) {
        (self.op, self.operands) = (op, operands);
    }
}

/// What compiled rules ask for.
impl Cx<'_> {
    pub fn kind(&self, op: Op) -> Kind {
        self.source.kind(op)
    }

    pub fn operands(&self, _: Op) -> &[Value] {
        &self.operands
    }

    pub fn is_default(&self, op: Op, place: usize, name: &str) -> bool {
        self.source.is_default(op, place, name)
    }

    typed_attrs! {
        attr_any -> Attr,
        attr_bool -> bool,
        attr_int -> i64,
        attr_ints -> Vec<i64>,
        attr_float -> f64,
        attr_floats -> Vec<f64>,
        attr_str -> String,
        attr_strs -> Vec<String>,
        attr_shape -> Option<Vec<usize>>,
        attr_tensor -> Tensor,
        attr_func -> String,
    }
}

/// The op as the model declares it. Conditions that use only these and attributes are also tested at load.
impl Cx<'_> {
    pub fn result_count(&self) -> usize {
        self.source.results(self.op).len()
    }

    /// The element type of the first result.
    pub fn result_dtype(&self) -> Result<DType> {
        self.dtype_of_result(0)
    }

    pub fn dtype_of_result(&self, place: usize) -> Result<DType> {
        let dtype = self.source.results(self.op).get(place).and_then(|&result| self.source.ty(result).dtype());
        let Some(dtype) = dtype else { bail!("the model does not give the type of its result") };
        Ok(dtype)
    }

    /// Whether the op was in a function that TensorFlow compiles with XLA.
    pub fn has_xla_meaning(&self) -> bool {
        self.source.flag(self.op, keys::XLA_MEANING)
    }

    /// Whether no operand holds strings or handles.
    pub fn on_numbers(&self) -> bool {
        self.source.operands(self.op).iter().all(|&operand| self.source.ty(operand).dtype().is_none_or(DType::is_plain))
    }

    /// Whether an operand is a variant, such as a tensor list.
    pub fn on_variants(&self) -> bool {
        self.source.operands(self.op).iter().any(|&operand| self.source.ty(operand).dtype() == Some(DType::Variant))
    }

    /// The results of an op that has none.
    pub fn nothing(&self) -> Vec<Value> {
        Vec::new()
    }
}

/// The types of core values.
impl Cx<'_> {
    pub fn shape(&self, x: Value) -> Vec<usize> {
        self.builder.shape(x).to_vec()
    }

    pub fn rank(&self, x: Value) -> usize {
        self.builder.shape(x).len()
    }

    /// The number of elements.
    pub fn count(&self, x: Value) -> usize {
        self.builder.shape(x).iter().product()
    }

    pub fn dtype(&self, x: Value) -> DType {
        self.builder.dtype(x)
    }

    pub fn is_integer(&self, x: Value) -> bool {
        self.dtype(x).is_integer()
    }

    pub fn is_complex(&self, x: Value) -> bool {
        self.dtype(x).is_complex()
    }

    /// The shape of `x`, which must have `N` axes. `name` is the operand's, for the error.
    pub fn shape_of_rank<const N: usize>(&self, x: Value, name: &str) -> Result<[usize; N]> {
        self.ensure_rank(x, N, name)?;
        Ok(std::array::from_fn(|axis| self.builder.shape(x)[axis]))
    }

    pub fn ensure_rank(&self, x: Value, rank: usize, name: &str) -> Result<()> {
        ensure!(self.rank(x) == rank, "{name} must be {rank}-dimensional, but has the shape {:?}", self.shape(x));
        Ok(())
    }

    pub fn ensure_least_rank(&self, x: Value, rank: usize, name: &str) -> Result<()> {
        ensure!(
            self.rank(x) >= rank,
            "{name} must be at least {rank}-dimensional, but has the shape {:?}",
            self.shape(x)
        );
        Ok(())
    }

    /// The shape that all `values` must have.
    pub fn same_shape(&self, values: &[Value]) -> Result<Vec<usize>> {
        let Some(shape) = values.first().map(|&first| self.shape(first)) else { bail!("there must be an input") };
        match values.iter().find(|&&other| self.shape(other) != shape) {
            Some(&other) => {
                bail!("the inputs must have the same shape, but have {shape:?} and {:?}", self.shape(other))
            }
            None => Ok(shape),
        }
    }
}
