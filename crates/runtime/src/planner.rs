//! Splits regions into pieces, once, at load.
//!
//! Generated code is fastest when it covers many ops, since only then can they fuse and share memory. But some ops, such
//! as those on strings, tables and variables, must run on the host. The planner therefore orders a region's ops so that
//! the host ops cut the others as seldom as the dependences allow. This region would have two segments as it is written:
//!
//! ```text
//! %a = tf.Relu(%x)
//! %i = tf.LookupTableFindV2(%table, %words, %default)     a host op
//! %e = tf.GatherV2(%weights, %i, %axis)
//! %y = tf.AddV2(%a, %e)
//! ```
//!
//! The lookup does not need `%a`, so it moves to the front, and the routine has two pieces: the lookup, and one segment
//! of `Relu`, `GatherV2` and `AddV2`.
//!
//! Planning has three steps. Each op is offered to the families of host ops and then to the lowering, which settles its
//! [`Execution`]. `schedule` orders the ops. [`Routine::new`] groups neighbours into pieces. No step looks at the shapes
//! of a call, so one routine serves them all.

use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};
use tenrace_ir::{Dialect, Effect, Graph, Kind, Op, Region, Value};
use tenrace_passes::Effects;
use tenrace_tensor::{Error, Result, ensure};

use crate::device::{Placement, placement_of};
use crate::host::Family;
use crate::routine::{Execution, PlannedOp};
use crate::schedule::{self, Role, captures_of, inputs_of, is_handle};
use crate::survey::reachable;
use crate::update::find_updates;
use crate::{Callbacks, HostOp, Missing, Routine};

/// How deeply host ops with regions may nest. Planning and running both recurse that deep.
const MAX_DEPTH: usize = 100;

/// Makes routines of a graph's regions, and collects the ops that cannot run.
pub struct Planner<'a> {
    pub graph: &'a Graph,
    effects: &'a Effects,
    families: &'a [Family],
    depth: usize,
    /// The functions planned so far; `None` for one that is being planned.
    functions: FxHashMap<Op, Option<Arc<Routine>>>,
    /// The ops inside missing ones that have been looked at.
    probed: FxHashSet<Op>,
    /// How many ops so far can never be part of a stage.
    pub(crate) never_lowered: usize,
    /// How many of those only read or assign a variable, or are loops and branches around such ops.
    pub(crate) variable_accesses: usize,
    pub(crate) has_device: bool,
    pub(crate) callbacks: Callbacks,
    pub(crate) missing: Missing,
    /// Whether any op so far has an effect on state, or depends on it.
    pub(crate) uses_state: bool,
}

impl<'a> Planner<'a> {
    pub(crate) fn new(graph: &'a Graph, effects: &'a Effects, families: &'a [Family]) -> Planner<'a> {
        Planner {
            graph,
            effects,
            families,
            depth: 0,
            functions: FxHashMap::default(),
            probed: FxHashSet::default(),
            never_lowered: 0,
            variable_accesses: 0,
            has_device: false,
            callbacks: Callbacks::default(),
            missing: Missing::default(),
            uses_state: false,
        }
    }

    /// A routine for each region of `op`. Each takes its region's arguments, then all the captures of `op`, which
    /// [`HostOp::run`] gets after the operands.
    pub fn regions(&mut self, op: Op) -> Result<Vec<Routine>> {
        let captures = captures_of(self.graph, op);
        self.graph.regions(op).iter().map(|&region| self.routine(region, &captures)).collect()
    }

    /// A routine that takes the arguments of `function`. All its callers share one.
    pub fn function(&mut self, function: Op) -> Result<Arc<Routine>> {
        if let Some(known) = self.functions.get(&function) {
            let name = self.graph.symbol_name(function).unwrap_or_default();
            return known.clone().ok_or_else(|| Error::unsupported(format!("the function @{name} calls itself")));
        }
        self.functions.insert(function, None);
        let routine = self.routine(self.graph.body(function), &[]).map(Arc::new);
        match &routine {
            Ok(routine) => self.functions.insert(function, Some(routine.clone())),
            Err(_) => self.functions.remove(&function),
        };
        routine
    }

    fn routine(&mut self, region: Region, captures: &[Value]) -> Result<Routine> {
        let graph = self.graph;
        ensure!(self.depth < MAX_DEPTH, "control flow nests more than {MAX_DEPTH} deep");
        let parameters = [graph.arguments(region), captures].concat();
        check_order(graph, region, &parameters)?;
        let ops = Vec::from_iter(graph.ops(region).filter(|&op| Some(op) != graph.last(region)));
        Ok(self.plan(&parameters, &ops, graph.yielded(region)))
    }

    /// A routine that runs `ops`, which are in program order, and gives `results`.
    pub(crate) fn plan(&mut self, parameters: &[Value], ops: &[Op], results: &[Value]) -> Routine {
        self.depth += 1;
        let planned = self.plan_each(ops);
        let planned = self.with_updates(planned);
        self.depth -= 1;
        Routine::new(self.graph, self.effects, parameters, self.in_running_order(planned), results)
    }

    /// Decides how and where each op runs. Constants are left out: their users hold them.
    fn plan_each(&mut self, ops: &[Op]) -> Vec<PlannedOp> {
        let graph = self.graph;
        let mut planned = Vec::new();
        // The results of ops that may be lowered. A list among them can live inside a stage.
        let mut lowerable_results = FxHashSet::default();
        for &op in ops {
            if is_constant(graph, op) {
                continue;
            }
            let is_held_by_host = |value: Value| is_handle(graph, value) && !lowerable_results.contains(&value);
            let execution = match self.execution_of(op) {
                // A list that the runtime holds cannot enter a stage.
                Execution::LoweredOrHost(host) if inputs_of(graph, op).into_iter().any(is_held_by_host) => {
                    Execution::Host(host)
                }
                execution => execution,
            };
            if matches!(execution, Execution::LoweredOrHost(_)) {
                lowerable_results.extend(graph.results(op).iter().copied());
            }
            planned.push(PlannedOp { op, placement: self.placement_of(op), execution });
        }
        planned
    }

    /// Moves each op that can change a variable in place down to its assignment.
    fn with_updates(&self, planned: Vec<PlannedOp>) -> Vec<PlannedOp> {
        // A device keeps its own copy of a variable.
        if self.has_device {
            return planned;
        }
        let mut updates = find_updates(self.graph, &Vec::from_iter(planned.iter().map(|planned| planned.op)));
        let runs_on_host = planned.iter().filter(|planned| !matches!(planned.execution, Execution::Lowered));
        let on_host = FxHashSet::from_iter(runs_on_host.map(|planned| planned.op));
        updates.retain(|assignment, change| on_host.contains(assignment) && !on_host.contains(change));
        let changes = FxHashSet::from_iter(updates.values().copied());
        let mut ordered = Vec::with_capacity(planned.len());
        for one in planned.into_iter().filter(|one| !changes.contains(&one.op)) {
            if let Some(&change) = updates.get(&one.op) {
                ordered.push(PlannedOp { op: change, placement: Placement::Host, execution: Execution::InPlace });
            }
            ordered.push(one);
        }
        ordered
    }

    fn in_running_order(&self, planned: Vec<PlannedOp>) -> Vec<PlannedOp> {
        let mut ops = Vec::new();
        for PlannedOp { op, placement, execution } in &planned {
            // Beside a device, what the CPU computes is gathered with the host ops, so that there are few cuts.
            let stays_off_device = self.has_device && *placement == Placement::Host;
            ops.push(match execution {
                Execution::InPlace => (*op, Role::InPlace),
                Execution::Host(_) => (*op, Role::Host),
                _ => (*op, if stays_off_device { Role::Host } else { Role::Lowered }),
            });
        }
        let ranks = schedule::ranks(self.graph, self.effects, &ops);
        let mut ranked = Vec::from_iter(ranks.into_iter().zip(planned));
        ranked.sort_by_key(|&(rank, _)| rank);
        ranked.into_iter().map(|(_, op)| op).collect()
    }

    fn placement_of(&self, op: Op) -> Placement {
        if self.has_device { placement_of(self.graph, op) } else { Placement::Host }
    }

    /// Decides who runs `op`. An op that nobody can run is noted as missing.
    fn execution_of(&mut self, op: Op) -> Execution {
        self.uses_state |= self.effects.of(self.graph, op) > Effect::None;
        // Preparing a loop or a branch plans its regions, so the count shows whether all the ops in them can be lowered.
        let never_lowered_before = self.never_lowered;
        let host = match self.prepare(op) {
            Ok(host) => host,
            Err(error) => {
                self.missing.add(self.graph, op, &error);
                self.probe(op);
                None
            }
        };
        let regions_can_be_lowered = self.never_lowered == never_lowered_before;
        // A loop around an op that stays off the device is driven from the host.
        if self.has_device && self.placement_of(op) == Placement::Host {
            self.never_lowered += 1;
        }
        match host {
            None => Execution::Lowered,
            Some(host) if regions_can_be_lowered && tenrace_lower::may_lower(self.graph, op) => {
                Execution::LoweredOrHost(host)
            }
            Some(host) if !self.has_device && tenrace_lower::may_lower_top_k(self.graph, op) => {
                Execution::LoweredOrHost(host)
            }
            Some(host) => {
                let is_access = matches!(self.graph.kind(op), Kind::TfReadVariableOp | Kind::TfAssignVariableOp);
                self.variable_accesses += usize::from(is_access || tenrace_lower::may_lower(self.graph, op));
                self.never_lowered += 1;
                Execution::Host(host)
            }
        }
    }

    /// The host op for `op`, or `None` if it has only a lowering. It is an error if it has neither, nor a callback.
    fn prepare(&mut self, op: Op) -> Result<Option<Box<dyn HostOp>>> {
        self.prepare_own(op).or_else(|error| self.callbacks.prepare(self.graph, op).ok_or(error)?.map(Some))
    }

    fn prepare_own(&mut self, op: Op) -> Result<Option<Box<dyn HostOp>>> {
        for family in self.families {
            if let Some(host) = family(self, op)? {
                return Ok(Some(host));
            }
        }
        tenrace_lower::supports(self.graph, op).map(|()| None)
    }

    /// Notes what is missing in the regions and callees of `op`, so that one report has everything.
    pub(crate) fn probe(&mut self, op: Op) {
        let graph = self.graph;
        for inner in reachable(graph, op) {
            let info = graph.kind(inner).info();
            let is_leaf = info.effect != Effect::Nested
                && !info.terminator
                && matches!(graph.dialect(inner), Dialect::Tf | Dialect::Hlo);
            if is_leaf
                && !is_constant(graph, inner)
                && self.probed.insert(inner)
                && let Err(error) = self.prepare(inner)
            {
                self.missing.add(graph, inner, &error);
            }
        }
    }
}

fn is_constant(graph: &Graph, op: Op) -> bool {
    matches!(graph.results(op), &[value] if schedule::is_constant(graph, value))
}

/// Checks what slots rely on: the region ends in a terminator, and each value is defined before it is used.
fn check_order(graph: &Graph, region: Region, parameters: &[Value]) -> Result<()> {
    let ends_well = graph.last(region).is_some_and(|op| graph.kind(op).info().terminator);
    ensure!(ends_well, "{}: a region does not end by returning its results", graph.describe(graph.owner(region)));
    let mut defined: FxHashSet<Value> = parameters.iter().copied().collect();
    for op in graph.ops(region) {
        if inputs_of(graph, op).iter().any(|value| !defined.contains(value) && !schedule::is_constant(graph, *value)) {
            return Err(Error::invalid("it uses a value before that is defined").within(graph.describe(op)));
        }
        defined.extend(graph.results(op));
    }
    Ok(())
}
