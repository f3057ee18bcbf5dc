//! The time and the work of each step of a plan.

use std::sync::Arc;

use super::LoadedPlan;
use crate::arithmetic::full_name;
use crate::plan::Call;
use crate::schedule::step::{Action, Step};

/// What one step took in a call, over all the rounds of any loops around it.
#[derive(Clone, Debug, Default)]
pub struct StepTime {
    pub name: String,
    pub node: Option<Arc<str>>,
    /// The nodes that the step computes, if it is generated code.
    pub fused: Vec<Arc<str>>,
    pub seconds: f64,
    pub flops: u64,
    pub bytes: u64,
}

/// The time of each step that has run, with the address of that step, in the order in which they first ran.
#[derive(Default)]
pub(super) struct Profile(Vec<(usize, StepTime)>);

impl Profile {
    pub fn record(&mut self, loaded: &LoadedPlan, step: &Step<Call>, sizes: &[usize], seconds: f64) {
        let Some(name) = name(loaded, step) else { return };
        let key = std::ptr::from_ref(step).addr();
        let place = self.0.iter().rposition(|(other, _)| *other == key).unwrap_or(self.0.len());
        if place == self.0.len() {
            let time = StepTime { name, node: step.origin.clone(), fused: step.fused.clone(), ..StepTime::default() };
            self.0.push((key, time));
        }
        let (_, time) = &mut self.0[place];
        time.seconds += seconds;
        for kernel in step.kernels().iter().map(|call| loaded.kernel(call)) {
            time.flops += (kernel.flops as f64 * kernel.fill(sizes)) as u64;
            time.bytes += (kernel.traffic as f64 * kernel.fill(sizes)) as u64;
        }
    }

    pub fn clear(&mut self) {
        self.0.clear();
    }

    pub fn into_times(self) -> Vec<StepTime> {
        self.0.into_iter().map(|(_, time)| time).collect()
    }
}

/// `None` for a loop or a branch, whose time is that of the steps in it.
fn name(loaded: &LoadedPlan, step: &Step<Call>) -> Option<String> {
    let mut names: Vec<&str> = step.kernels().iter().map(|call| loaded.kernel(call).name.as_str()).collect();
    match &step.action {
        Action::Run(_) | Action::Pipeline(_) => Some(names.join(" | ")),
        Action::Siblings(_) => Some(names.join(" & ")),
        Action::TopK(top_k) => {
            let own = format!("top-{} {}/{}", top_k.k, top_k.rows, top_k.columns);
            names.push(&own);
            Some(names.join(" | "))
        }
        Action::Copy { .. } => Some("copy".to_owned()),
        Action::Interpret { prim, .. } => Some(format!("interpreted {}", full_name(prim))),
        Action::Check { .. } => Some("check".to_owned()),
        Action::Loop { .. } | Action::Case { .. } => None,
    }
}
