//! `tf.WhileRegion`. A trial lowering shows what the loop really carries and counts; a second one builds it.

use tenrace_ir::{Op, Region, Value};
use tenrace_tensor::Tensor;

use super::counters::{Counter, Trips};
use super::hoist::Hoister;
use super::{Item, PARTS, flatten, rebuild, require};
use crate::{Lowering, Result, Stop};

/// What a loop does with one part of its state.
#[derive(Clone, Copy, PartialEq)]
enum Role {
    /// Keeps its initial value, which the regions use directly.
    Fixed,
    Carried,
    /// Always equals the carried part at this place.
    Twin(usize),
}

/// A loop's state on entry, and what is known of each of its parts.
struct Plan {
    initial: Vec<Item>,
    roles: Vec<Role>,
    counters: Vec<Option<Counter>>,
    trips: Option<Trips>,
    /// The places of the parts that are known to end as constants, with those.
    final_constants: Vec<(usize, Tensor)>,
}

impl Plan {
    fn carried(&self, items: &[Item]) -> Vec<Value> {
        let parts = flatten(items).into_iter().zip(&self.roles);
        parts.filter_map(|(part, &role)| part.filter(|_| role == Role::Carried)).collect()
    }

    /// The state in which the carried parts are `values`.
    fn state(&self, values: Vec<Value>) -> Vec<Item> {
        let (mut parts, mut values) = (flatten(&self.initial), values.into_iter());
        for (place, &role) in self.roles.iter().enumerate() {
            parts[place] = match role {
                Role::Fixed => parts[place],
                Role::Carried => parts[place].and_then(|_| values.next()),
                Role::Twin(earlier) => parts[earlier],
            };
        }
        rebuild(&self.initial, &parts)
    }

    fn exact_trips(&self) -> Option<Trips> {
        self.trips.filter(|trips| trips.exact)
    }
}

impl Lowering<'_> {
    pub(super) fn lower_loop(&mut self, op: Op, operands: Vec<Item>) -> Result<Vec<Item>> {
        let &[condition, body] = self.cx.source.regions(op) else { return Err(Stop::Cut) };
        let plan = self.plan_loop(condition, body, operands)?;
        let carried = plan.carried(&plan.initial);
        require(carried.iter().all(|&value| self.cx.dtype(value).is_plain()))?;

        let state = self.enter(&plan)?;
        let holds = match plan.exact_trips() {
            Some(trips) => self.is_short_of_end(&plan, &state, trips)?,
            None => self.lower_condition(condition, state)?,
        };
        let condition = self.cx.builder.close_region(&[holds])?;

        let state = self.enter(&plan)?;
        for (part, counter) in flatten(&state).into_iter().zip(&plan.counters) {
            let range = counter.zip(plan.trips).and_then(|(counter, trips)| counter.range(trips.most));
            self.cx.ranges.extend(part.zip(range));
        }
        self.cx.origins.loop_bodies.insert(self.cx.builder.region());
        let hoister = Hoister::new(self.cx.builder.region(), plan.exact_trips().map(|trips| trips.most));
        let next = self.lower_region(body, state, Some(hoister))?;
        self.require_alike(&next, &plan.initial)?;
        let body = self.cx.builder.close_region(&plan.carried(&next))?;

        let results = plan.state(self.cx.builder.while_loop(&carried, condition, body)?);
        let mut parts = flatten(&results);
        for (part, counter) in parts.iter_mut().zip(&plan.counters) {
            if let Some((counter, trips)) = counter.zip(plan.exact_trips())
                && let Some(last) = counter.after(trips.most)
            {
                *part = Some(self.cx.scalar(last, counter.dtype)?);
            }
        }
        for (place, last) in plan.final_constants {
            parts[place] = Some(self.cx.constant(last));
        }
        Ok(self.without_arrays(rebuild(&results, &parts)))
    }

    fn plan_loop(&mut self, condition: Region, body: Region, operands: Vec<Item>) -> Result<Plan> {
        let (source, initial) = (self.cx.source, self.with_arrays(operands));
        let count = initial.len() * PARTS;
        let mut plan = Plan {
            initial,
            roles: vec![Role::Carried; count],
            counters: vec![None; count],
            trips: None,
            final_constants: Vec::new(),
        };
        // A value that passes through may decide a shape, so even the trial must see it as it is.
        let passing = source.arguments(body).iter().zip(source.yielded(body));
        for (roles, _) in plan.roles.chunks_mut(PARTS).zip(passing).filter(|(_, (argument, next))| argument == next) {
            roles.fill(Role::Fixed);
        }
        let (arguments, next) = loop {
            let state = self.enter(&plan)?;
            let next = self.lower_region(body, state.clone(), None)?;
            self.cx.builder.discard_region();
            if !self.learn_shapes(&mut plan.initial, &next)? {
                self.require_alike(&next, &plan.initial)?;
                break (flatten(&state), flatten(&next));
            }
        };
        for (place, initial) in flatten(&plan.initial).into_iter().enumerate() {
            let (Some(initial), Some(argument), Some(next)) = (initial, arguments[place], next[place]) else {
                continue;
            };
            if next == argument {
                plan.roles[place] = Role::Fixed;
            } else if let Some(counter) = self.cx.counter(initial, argument, next) {
                let twin = plan.counters.iter().position(|&other| other == Some(counter));
                (plan.roles[place], plan.counters[place]) = (twin.map_or(Role::Carried, Role::Twin), Some(counter));
            }
        }
        let state = self.enter(&plan)?;
        let holds = self.lower_condition(condition, state.clone())?;
        plan.trips = self.cx.trips(self.cx.builder.region(), &flatten(&state), &plan.counters, holds);
        self.cx.builder.discard_region();
        if plan.exact_trips().is_some_and(|trips| trips.most > 0) {
            self.find_final_constants(&mut plan, &arguments, &next);
        }
        Ok(plan)
    }

    /// In a loop that runs at least once, a scalar that every trip sets to one constant ends as that constant. Unless
    /// the body reads it, it need not be carried. The flag of a list that the loop writes is such a scalar.
    fn find_final_constants(&self, plan: &mut Plan, arguments: &[Option<Value>], next: &[Option<Value>]) {
        for (place, pair) in arguments.iter().zip(next).enumerate() {
            let (&Some(argument), &Some(value)) = pair else { continue };
            if plan.roles[place] != Role::Carried || self.cx.rank(value) > 0 {
                continue;
            }
            let Some(constant) = self.cx.builder.known(value) else { continue };
            plan.final_constants.push((place, constant));
            if !self.cx.builder.graph().is_used(argument) && !next.contains(&Some(argument)) {
                plan.roles[place] = Role::Fixed;
            }
        }
    }

    /// Opens a region of the loop, and gives the state that it sees.
    fn enter(&mut self, plan: &Plan) -> Result<Vec<Item>> {
        Ok(plan.state(self.cx.builder.open_region(&plan.carried(&plan.initial))?))
    }

    pub(super) fn lower_condition(&mut self, condition: Region, state: Vec<Item>) -> Result<Value> {
        let yielded = self.lower_region(condition, state.clone(), None)?;
        // After the truth value may come the arguments, passed on, and then come the arrays. None may have changed.
        let [Item::Tensor(holds), ref rest @ ..] = yielded[..] else { return Err(Stop::Cut) };
        require(state.ends_with(rest) && self.cx.dtype(holds).is_plain())?;
        self.cx.truth(holds)
    }

    /// The whole condition of a loop whose trips are known.
    fn is_short_of_end(&mut self, plan: &Plan, state: &[Item], trips: Trips) -> Result<Value> {
        let (value, counter) = flatten(state)[trips.counter].zip(plan.counters[trips.counter]).ok_or(Stop::Cut)?;
        let end = counter.after(trips.most).ok_or(Stop::Cut)?;
        if counter.step > 0 { self.cx.lt(value, end) } else { self.cx.lt(end, value) }
    }
}
