//! Open stages: one stage for a whole range of shapes.
//!
//! The first two shapes that reach an op each get an exact stage. A third shows that the sizes keep changing.
//!
//! 1. `history` compares the calls so far, and writes each size that has varied as a function of a few symbols.
//! 2. `recipe` lowers the ops for any values of those. [`generalise`] has it do so a few times, and makes one open program
//!    with room for sizes well above the greatest seen.
//! 3. Each later call that fits runs that program. One that does not, such as a longer one, leads to a new open stage.
//! 4. `promotion` notes which shapes keep coming, and has exact stages made for them on another thread.
//!
//! An open program may not hold for the least sizes, as when a slice is clamped there. Calls with such sizes have a history
//! of their own, which can lead to a second open stage.
//!
//! Some ops cannot be open, and get an exact stage for each shape. They are tried again ever more seldom.

mod history;
mod promotion;
mod recipe;

use std::sync::{Arc, Mutex, PoisonError, RwLock};
use std::time::Instant;

use smallvec::SmallVec;
use tenrace_prims::open::{Domain, generalise};
use tenrace_tensor::{Error, Result, ensure};

pub(crate) use self::history::{History, Steps};
use self::promotion::Promotion;
pub(crate) use self::recipe::Recipe;
use crate::device::Placement;
use crate::engine::{Code, Engine};
use crate::frame::{Frame, Operand, Slot};
use crate::lock;
use crate::stage::{Key, Stage, StageTable};

/// The value of each symbol in one call.
pub(crate) type Sizes = SmallVec<[usize; 4]>;

/// How many different shapes get exact stages before an open one is tried.
const EXACT_SHAPES: usize = 2;
/// A layer with a stride of 4 needs sixteen, one for each pair of remainders.
const MOST_OPEN_STAGES: usize = 20;
/// So many open stages are made without delay. Any more are made as seldom as after a failure.
const PROMPT_ATTEMPTS: usize = 2 * MOST_OPEN_STAGES;

/// Consecutive ops of a segment, compiled for a range of shapes.
pub(crate) struct OpenStage {
    recipe: Arc<Recipe>,
    pub code: Code,
    pub inputs: Vec<Operand>,
    pub outputs: Vec<Option<Slot>>,
    /// The index in the segment of the op after this stage's last.
    pub end: usize,
    promotion: Promotion,
}

impl OpenStage {
    /// The stage for `recipe`, with the most room above the sizes seen that the ops allow.
    pub fn compile(
        recipe: Recipe,
        inputs: Vec<Operand>,
        outputs: Vec<Option<Slot>>,
        end: usize,
        engine: &Engine,
    ) -> Result<OpenStage> {
        let greatest = recipe.greatest_sizes();
        let mut failure = None;
        for capacities in recipe.capacities_to_try() {
            let start = Instant::now();
            let compile = || {
                let program = generalise(&capacities, &mut |sizes| recipe.probe(sizes))?;
                let floors = program.open().map_or(&[][..], |open| &open.domain.floors);
                let holds = floors.iter().zip(&greatest).all(|(floor, greatest)| floor <= greatest);
                ensure!(holds, "the program for larger sizes does not hold for {greatest:?}");
                engine.build(program, Placement::Host)
            };
            match compile() {
                Ok(code) => {
                    let promotion = Promotion::new(start.elapsed());
                    return Ok(OpenStage { recipe: Arc::new(recipe), code, inputs, outputs, end, promotion });
                }
                Err(error) => _ = failure.get_or_insert(error),
            }
        }
        Err(failure.unwrap_or_else(|| Error::unsupported("no size varies")))
    }

    fn domain(&self) -> &Domain {
        match &self.code {
            Code::Compiled(plan) => plan.domain().expect("the program is open"),
            _ => unreachable!("only the compiler takes an open program"),
        }
    }

    /// The sizes of what `frame` holds, if this stage takes that.
    fn sizes_in(&self, frame: &Frame) -> Option<Sizes> {
        self.recipe.sizes_in(frame).filter(|sizes| self.domain().contains(sizes))
    }

    /// Whether it has room for what `frame` holds, so that a new stage from the same history would be no better.
    fn has_room_for(&self, frame: &Frame) -> bool {
        let fits = |sizes: Sizes| sizes.iter().zip(&self.domain().capacities).all(|(size, capacity)| size <= capacity);
        self.recipe.sizes_in(frame).is_some_and(fits)
    }

    /// Moves the exact stage for `sizes`, which are those in `frame`, to `table` if it is ready.
    fn collect_exact(&self, sizes: &Sizes, table: &StageTable, frame: &Frame, engine: &Engine) {
        let Some(plan) = self.promotion.take_finished(sizes) else { return };
        let (by_type, by_value) = self.recipe.key_slots();
        let stage = Stage {
            key: Key::of(table.intern(by_type, by_value), frame),
            code: Some(Code::Compiled(Box::new(plan))),
            inputs: self.inputs.clone(),
            outputs: self.outputs.clone(),
            end: self.end,
        };
        StageTable::insert(stage, frame, engine);
    }

    /// Notes a call with `sizes` that began at `start` and has just ended.
    pub fn count_call(&self, sizes: Sizes, start: Instant, engine: &Engine) {
        self.promotion.count_call(sizes, start.elapsed(), &self.recipe, engine);
    }
}

/// The open stages that start at one op, and what is known of the calls that found no stage there.
#[derive(Default)]
pub(crate) struct OpenStages {
    /// The newest first.
    stages: RwLock<Vec<Arc<OpenStage>>>,
    /// For the calls that no stage has room for, and for those that some stage has room for but does not take.
    attempts: Mutex<[Attempts; 2]>,
}

#[derive(Default)]
struct Attempts {
    history: History,
    made: usize,
    /// How many new shapes to let pass before the next attempt, and how many that was after the last.
    wait: usize,
    last_wait: usize,
}

impl OpenStages {
    /// The open stage that takes what `frame` holds. `exact` gets any exact stage that has been made for that since.
    pub fn find(&self, exact: &StageTable, frame: &Frame, engine: &Engine) -> Option<(Arc<OpenStage>, Sizes)> {
        let stages = self.stages.read().unwrap_or_else(PoisonError::into_inner);
        let (stage, sizes) = stages.iter().find_map(|stage| Some((stage.clone(), stage.sizes_in(frame)?)))?;
        stage.collect_exact(&sizes, exact, frame, engine);
        Some((stage, sizes))
    }

    /// Notes a call that no stage takes, which has its inputs in `slots`. If it is time, has `compile` make an open stage
    /// from the history, and says whether that takes the call.
    pub fn note_miss(
        &self,
        slots: &[Slot],
        frame: &Frame,
        compile: impl FnOnce(&History) -> Result<OpenStage>,
    ) -> bool {
        let stages = self.stages.read().unwrap_or_else(PoisonError::into_inner);
        let with_room = stages.iter().filter(|stage| stage.has_room_for(frame)).count();
        drop(stages);
        let mut attempts = lock(&self.attempts);
        let attempts = &mut attempts[with_room.min(1)];
        attempts.history.record(slots, frame);
        if attempts.history.calls() <= EXACT_SHAPES || attempts.history.is_latest_empty() {
            return false;
        }
        if attempts.wait > 0 {
            attempts.wait -= 1;
            return false;
        }
        let stage = compile(&attempts.history).ok();
        attempts.made += 1;
        let takes_call = stage.as_ref().is_some_and(|stage| stage.sizes_in(frame).is_some());
        if !takes_call || attempts.made > PROMPT_ATTEMPTS {
            attempts.wait = attempts.last_wait;
            attempts.last_wait = 2 * attempts.last_wait + 1;
        }
        let Some(stage) = stage.filter(|_| takes_call || with_room == 0) else { return false };
        let mut stages = self.stages.write().unwrap_or_else(PoisonError::into_inner);
        stages.insert(0, Arc::new(stage));
        stages.truncate(MOST_OPEN_STAGES);
        takes_call
    }
}

#[cfg(test)]
mod tests;
