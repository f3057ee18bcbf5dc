//! Replaces one StableHLO op: with its `hlo` namesake, or with `tf` ops where the rest of tenrace knows those better.

use tenrace_ir::{Attr, Attrs, Graph, Kind, NewOp, Op, Rewriter, Type, Value, tf};
use tenrace_tensor::{DType, Error, Result, Tensor, bail};

use super::{attributes, custom_calls};

/// CHLO's functions, as TensorFlow names them.
#[rustfmt::skip]
const FUNCTIONS: &[(&str, Kind)] = &[
    ("acos", Kind::TfAcos), ("acosh", Kind::TfAcosh), ("asin", Kind::TfAsin), ("asinh", Kind::TfAsinh),
    ("atan", Kind::TfAtan), ("atanh", Kind::TfAtanh), ("conj", Kind::TfConj), ("cosh", Kind::TfCosh),
    ("digamma", Kind::TfDigamma), ("erf", Kind::TfErf), ("erf_inv", Kind::TfErfinv), ("erfc", Kind::TfErfc),
    ("is_inf", Kind::TfIsInf), ("lgamma", Kind::TfLgamma), ("next_after", Kind::HloNextAfter), ("sinh", Kind::TfSinh),
    ("square", Kind::TfSquare), ("tan", Kind::TfTan),
];

/// The ops that only tell a compiler how to place or schedule values.
const PASSING: [&str; 4] =
    ["stablehlo.optimization_barrier", "sdy.sharding_constraint", "sdy.reshard", "sdy.propagation_barrier"];

/// A token orders effects, which program order does here. It becomes an empty tensor.
pub fn token() -> Tensor {
    Tensor::vector::<bool>(&[])
}

pub fn is_token(ty: &Type) -> bool {
    matches!(ty, Type::Opaque(name) if &**name == "!stablehlo.token")
}

pub fn replace_token_types(graph: &mut Graph) {
    let mut has_tokens = false;
    for op in graph.walk(graph.top()) {
        let arguments = graph.regions(op).iter().flat_map(|&region| graph.arguments(region));
        let tokens = graph.results(op).iter().chain(arguments).copied().filter(|&value| is_token(graph.ty(value)));
        for value in Vec::from_iter(tokens) {
            graph.set_type(value, Type::of(&token()));
            has_tokens = true;
        }
    }
    for function in graph.functions().into_iter().filter(|_| has_tokens) {
        graph.update_function_type(function);
    }
}

/// Builds what stands for one op.
pub struct Legalizer<'g> {
    pub rewriter: Rewriter<'g>,
    pub operands: Vec<Value>,
    pub results: Vec<Type>,
    /// In their flat form.
    pub attrs: Attrs,
}

pub fn replace(graph: &mut Graph, op: Op) -> Result<()> {
    let (name, NewOp { operands, results, attrs, .. }) = (graph.name(op).to_owned(), graph.template(op));
    let (attrs, count) = (attributes::flattened(&attrs)?, results.len());
    let mut legalizer = Legalizer { rewriter: Rewriter::before(graph, op), operands, results, attrs };
    if let Some(values) = legalizer.values(&name)? {
        tenrace_tensor::ensure!(values.len() == count, "it has {count} results, but must have {}", values.len());
        graph.replace(op, &values);
    }
    Ok(())
}

impl Legalizer<'_> {
    /// `None` leaves the op as it is.
    fn values(&mut self, name: &str) -> Result<Option<Vec<Value>>> {
        let (dialect, op) = name.split_once('.').unwrap_or_default();
        Ok(Some(match (dialect, op) {
            _ if PASSING.contains(&name) => self.operands.clone(),
            ("sdy", "mesh" | "sharding_group") => Vec::new(),
            ("stablehlo" | "chlo", "constant") => return self.constant(),
            ("chlo", _) => return self.function(op, &self.attrs.clone()),
            ("stablehlo", "custom_call") => return custom_calls::values(self),
            ("stablehlo", "composite") => self.composite()?,
            ("stablehlo", "create_token" | "after_all") => vec![self.rewriter.tensor(token())],
            ("stablehlo", "get_tuple_element") => return Ok(self.tuple_element()),
            ("stablehlo", "fft") => self.transform()?,
            ("stablehlo", "einsum" | "unary_einsum") => {
                let equation = self.text("einsum_config")?;
                self.emit(self.like_root(Kind::TfEinsum).attr("equation", equation))
            }
            ("stablehlo", "while") => self.emit(self.like_root(Kind::TfWhileRegion)),
            ("stablehlo", "if") => self.emit(self.like_root(Kind::TfIfRegion)),
            ("stablehlo", "case") => self.emit(self.like_root(Kind::TfCaseRegion)),
            ("stablehlo", "return") => {
                let owner = self.rewriter.parent(self.rewriter.root()).map(|region| self.rewriter.owner(region));
                let ends_function = owner.is_some_and(|owner| self.rewriter.kind(owner) == Kind::FuncFunc);
                self.emit(self.like_root(if ends_function { Kind::FuncReturn } else { Kind::TfYield }))
            }
            ("stablehlo", _) => return self.namesake(op),
            _ => return Ok(None),
        }))
    }

    /// An op with the root's operands and results.
    pub fn like_root(&self, kind: Kind) -> NewOp {
        NewOp::new(kind, &self.operands, self.results.clone())
    }

    /// Inserts `new`, which takes the root's regions if its row has any.
    pub fn emit(&mut self, new: NewOp) -> Vec<Value> {
        let (root, has_regions) = (self.rewriter.root(), new.kind.info().regions != Some(0));
        let op = self.rewriter.insert_verbatim(new);
        if has_regions {
            self.rewriter.graph.move_regions(root, op);
        }
        self.rewriter.results(op).to_vec()
    }

    pub fn text(&self, name: &str) -> Result<String> {
        self.attrs.get(name).and_then(Attr::as_str).map(String::from).ok_or_else(|| missing(name))
    }

    /// The one operand, with its rank.
    pub fn first_operand(&self) -> Result<(Value, usize)> {
        let ranked = self.operands.first().and_then(|&x| Some((x, self.rewriter.ty(x).dims()?.len())));
        ranked.ok_or_else(|| Error::invalid("its first operand must be a tensor of a known rank"))
    }

    /// The sizes of the last result, if all are known.
    pub fn result_shape(&self) -> Option<Vec<i64>> {
        Some(self.results.last()?.static_shape()?.iter().map(|&size| size as i64).collect())
    }

    fn namesake(&mut self, op: &str) -> Result<Option<Vec<Value>>> {
        let Some(kind) = Kind::from_name(&format!("hlo.{op}")) else { return Ok(None) };
        let mut new = NewOp { attrs: attributes::for_row(&self.attrs, kind), ..self.like_root(kind) };
        if kind.info().attr("result_shape").is_some() {
            let Some(shape) = self.result_shape() else { bail!("its result must have a static shape") };
            new.attrs.set("result_shape", shape);
        }
        if kind == Kind::HloDynamicConv {
            // Its first version has this attribute beside the operand that counts.
            new.attrs.remove("padding");
        }
        // Inside a reduction's function only elementwise ops may stand.
        let is_scalar = |ty: &Type| ty.dims() == Some(&[]);
        let moves_a_scalar = matches!(kind, Kind::HloReshape | Kind::HloBroadcastInDim)
            && self.rewriter.types(&self.operands).iter().chain(&self.results).all(is_scalar);
        Ok(Some(if moves_a_scalar { self.operands.clone() } else { self.emit(new) }))
    }

    /// A constant of a type that no tensor holds stays, for the error to name.
    fn constant(&mut self) -> Result<Option<Vec<Value>>> {
        let Some(tensor) = self.attrs.get("value").and_then(Attr::as_tensor).cloned() else { return Ok(None) };
        let Some(shape) = self.result_shape() else { bail!("its result must have a static shape") };
        let (size, rank) = (tensor.dtype().size(), tensor.shape().len());
        let is_splat =
            tensor.len() > 1 && size > 0 && tensor.bytes()[size..] == tensor.bytes()[..tensor.bytes().len() - size];
        if rank == shape.len() && !is_splat {
            return Ok(Some(vec![self.rewriter.tensor(tensor)]));
        }
        // Kernels keep one value in a register.
        let first = tensor.buffer().and_then(|buffer| buffer.slice(0..size)).ok_or_else(|| missing("value"))?;
        let scalar = Tensor::from_buffer(tensor.dtype(), &[], tenrace_tensor::Buffer::copy_of(first.bytes()))?;
        let scalar = self.rewriter.tensor(scalar);
        let spread = NewOp::new(Kind::HloBroadcastInDim, &[scalar], self.results.clone());
        Ok(Some(self.emit(spread.attr("result_shape", shape))))
    }

    /// The CHLO op `name`.
    pub fn function(&mut self, name: &str, attrs: &Attrs) -> Result<Option<Vec<Value>>> {
        if name == "top_k" {
            let k = attrs.get("k").and_then(Attr::as_int).ok_or_else(|| missing("k"))?;
            let k = self.rewriter.tensor(Tensor::scalar(k));
            return self.top_k(self.first_operand()?.0, k, false).map(Some);
        }
        let kind = FUNCTIONS.iter().find(|(own, _)| *own == name).map(|&(_, kind)| kind);
        Ok(kind.map(|kind| self.emit(self.like_root(kind))))
    }

    /// The `k` greatest of each row with their columns, or the `k` least. XLA orders floats totally, so their bits are
    /// what is compared.
    pub fn top_k(&mut self, x: Value, k: Value, takes_least: bool) -> Result<Vec<Value>> {
        let ty = self.rewriter.ty(x).clone();
        let Some(dtype) = ty.dtype() else { bail!("the type of its operand is not supported") };
        let integers = [DType::I8, DType::I16, DType::I32, DType::I64];
        let key_type = match integers.into_iter().find(|integer| integer.size() == dtype.size()) {
            Some(integer) if !dtype.is_integer() => integer,
            _ => dtype,
        };
        let recode = |this: &mut Self, x: Value, to: DType| {
            let kind = if dtype.is_float() { Kind::HloTotalOrder } else { Kind::HloConvert };
            let ty = Type::tensor(to, this.rewriter.ty(x).dims().map(<[_]>::to_vec));
            this.emit(NewOp::new(kind, &[x], vec![ty]))[0]
        };
        let flip = |this: &mut Self, x| if takes_least { this.rewriter.build(tf::Invert(x)) } else { Ok(x) };
        let keys = recode(self, x, key_type);
        let keys = flip(self, keys)?;
        let [keys, columns] = self.rewriter.build(tf::TopKV2(keys, k))?;
        let keys = flip(self, keys)?;
        Ok(vec![recode(self, keys, dtype), columns])
    }

    /// A composite is a call of its decomposition. Top-k and the error function have faster code of their own.
    fn composite(&mut self) -> Result<Vec<Value>> {
        let attrs = self.attrs.get("composite_attributes").and_then(Attr::as_dict).cloned().unwrap_or_default();
        if let Some(name @ ("top_k" | "erf")) = self.text("name")?.strip_prefix("chlo.")
            && let Some(values) = self.function(name, &attrs)?
        {
            return Ok(values);
        }
        let callee = self.attrs.get("decomposition").cloned().ok_or_else(|| missing("decomposition"))?;
        Ok(self.emit(self.like_root(Kind::FuncCall).attr("callee", callee)))
    }

    /// Only the element of a tuple that is made in the same function.
    fn tuple_element(&mut self) -> Option<Vec<Value>> {
        let (root, graph) = (self.rewriter.root(), &mut *self.rewriter.graph);
        let tuple = graph.producer(*self.operands.first()?).filter(|&op| graph.name(op) == "stablehlo.tuple")?;
        let element = *graph.operands(tuple).get(usize::try_from(self.attrs.get("index")?.as_int()?).ok()?)?;
        graph.set_operands(root, &[]);
        if !graph.results(tuple).iter().any(|&result| graph.is_used(result)) {
            graph.erase(tuple);
        }
        Some(vec![element])
    }

    fn transform(&mut self) -> Result<Vec<Value>> {
        let lengths =
            self.attrs.get("fft_length").and_then(attributes::integers).ok_or_else(|| missing("fft_length"))?;
        let (sort, axes) = (self.text("fft_type")?, lengths.len());
        let name = if axes == 1 { format!("tf.{sort}") } else { format!("tf.{sort}{axes}D") };
        let Some(kind) = Kind::from_name(&name).filter(|_| sort.ends_with("FFT")) else {
            bail!("there is no transform {sort} of {axes} axes")
        };
        let mut new = self.like_root(kind);
        if sort.contains('R') {
            new.operands.push(self.rewriter.tensor(Tensor::vector(&lengths)));
        }
        Ok(self.emit(new))
    }
}

pub fn missing(attr: &str) -> Error {
    Error::invalid(format_args!("the attribute `{attr}` is missing or malformed"))
}
