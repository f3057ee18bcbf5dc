//! Variables inside a program: an object that has no runtime around it, or a loop that assigns them.
//! They are kept among the TensorArrays, so loops and
//! branches carry what they hold.

use tenrace_ir::{Graph, Kind, Op, Value};
use tenrace_prims::Program;
use tenrace_tensor::{DType, Error, Tensor, bail, ensure};

use super::Item;
use super::lists::List;
use crate::{Lowering, Result, Stop};

const UNINITIALISED: &str = "the variable has no value: nothing has assigned or restored one";

/// What a variable holds when the program starts.
pub enum Contents<'a> {
    Nothing,
    Constant(&'a Tensor),
    /// The program's next argument, of this tensor's type.
    ArgumentLike(&'a Tensor),
}

/// Whether a lowering [with variables](Lowering::with_variables) takes ops of this kind.
pub fn is_variable_op(kind: Kind) -> bool {
    use Kind::*;
    matches!(kind, TfVarHandleOp | TfMlirLocalVarOp | TfReadVariableOp | TfAssignVariableOp)
        || matches!(kind, TfVarIsInitializedOp | TfVariableShape | TfDisableCopyOnRead)
}

impl<'a> Lowering<'a> {
    /// A lowering that also takes the ops on variables.
    pub fn with_variables(source: &'a Graph) -> Lowering<'a> {
        let mut lowering = Lowering::new(source);
        lowering.handles.declared = Some(Default::default());
        lowering
    }

    /// Declares the variable that all of `handles` stand for, and returns its number.
    pub fn variable(&mut self, handles: &[Value], contents: Contents) -> usize {
        let held = match contents {
            Contents::Nothing => None,
            Contents::Constant(tensor) => Some(self.cx.builder.constant(tensor.clone())),
            Contents::ArgumentLike(tensor) => Some(self.cx.argument(tensor.dtype(), tensor.shape(), None)),
        };
        let place = self.new_variable(held);
        self.handles.bound.extend(handles.iter().map(|&handle| (handle, Item::Array(place))));
        self.handles.declared.get_or_insert_default().extend(handles);
        place
    }

    /// The program that returns `results`, which must be bound, and then what `variables` hold at its end. Each of
    /// those must have started with a value.
    pub fn finish_with_variables(mut self, results: &[Value], variables: &[usize]) -> Program {
        let mut values = Vec::from_iter(results.iter().map(|&result| self.lowered(result).expect("it is bound")));
        values.extend(variables.iter().map(|&place| self.handles.arrays[place].buffer.expect("it has a value")));
        self.cx.builder.finish(&values)
    }

    fn new_variable(&mut self, held: Option<Value>) -> usize {
        self.handles.arrays.push(List { buffer: held, ..List::new(DType::Resource, 0, None) });
        self.handles.arrays.len() - 1
    }

    pub(crate) fn lower_variable_op(&mut self, op: Op) -> Result<()> {
        let source = self.cx.source;
        let (kind, results) = (source.kind(op), source.results(op));
        if matches!(kind, Kind::TfVarHandleOp | Kind::TfMlirLocalVarOp) {
            if results.iter().all(|handle| self.handles.declared.as_ref().is_some_and(|all| all.contains(handle))) {
                return Ok(());
            }
            let place = self.new_variable(None);
            return self.bind(results, vec![Item::Array(place)]);
        }
        let operands = self.items(source.operands(op))?;
        let place = match operands.first() {
            Some(&Item::Array(place)) if self.handles.arrays[place].is_variable() => place,
            _ => bail!("it is given something other than the handle of a variable"),
        };
        self.cx.builder.locate(source.location(op));
        let held = self.handles.arrays[place].buffer.ok_or_else(|| Error::invalid(UNINITIALISED));
        let declared = results.first().and_then(|&result| source.ty(result).dtype());
        let result = match (kind, &operands[1..]) {
            (Kind::TfAssignVariableOp, &[Item::Tensor(new)]) => {
                let describe = |x| format!("{}{:?}", self.cx.dtype(x), self.cx.shape(x));
                if let Some(old) = held.ok().map(describe).filter(|old| *old != describe(new)) {
                    bail!("it assigns {} to a variable that holds {old}, whose type is fixed here", describe(new));
                }
                self.handles.arrays[place].buffer = Some(new);
                return Ok(());
            }
            (Kind::TfDisableCopyOnRead, []) => return Ok(()),
            (Kind::TfReadVariableOp, []) => held?,
            // A variable without a value may have been given one by an earlier call.
            (Kind::TfVarIsInitializedOp, []) => {
                held.map_err(Stop::from).and_then(|_| self.cx.scalar(1, DType::Bool))?
            }
            (Kind::TfVariableShape, []) => {
                let sizes = Vec::from_iter(self.cx.shape(held?).into_iter().map(|size| size as i64));
                let sizes = self.cx.constant(Tensor::vector(&sizes));
                self.cx.convert(sizes, declared.unwrap_or(DType::I32))?
            }
            _ => return Err(Stop::Cut),
        };
        let found = self.cx.dtype(result);
        ensure!(declared.is_none_or(|dtype| dtype == found), "it gives {found}, which the model does not expect");
        self.bind(results, vec![Item::Tensor(result)])
    }
}
