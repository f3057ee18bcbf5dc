//! The passes that make an imported graph fit to plan.

use std::collections::BTreeMap;

use tenrace_ir::{Dialect, Graph};
use tenrace_tensor::Result;

use crate::Options;

impl Options {
    pub(crate) fn prepare(&self, graph: &mut Graph) -> Result<()> {
        self.prepare_edited(graph, |_| Ok(()))
    }

    /// Runs the load pipeline. `edit` gets the graph before the first pass, once its ops are TensorFlow's.
    pub(crate) fn prepare_edited(&self, graph: &mut Graph, edit: impl FnOnce(&mut Graph) -> Result<()>) -> Result<()> {
        let mut pipeline =
            if self.as_written { tenrace_passes::pipeline::ESSENTIAL } else { tenrace_passes::pipeline::PIPELINE }
                .to_vec();
        if graph.walk(graph.top()).into_iter().any(|op| graph.dialect(op) == Dialect::Tfl) {
            pipeline.retain(|pass| pass.name != tenrace_passes::pipeline::STABILIZE.name);
        }
        tenrace_formats::stablehlo::to_hlo(graph)?;
        tenrace_formats::tflite::to_tf(graph)?;
        tenrace_formats::quantized::as_integers(graph)?;
        if let Some(raise) = self.raise {
            raise(graph)?;
        }
        edit(graph)?;
        tenrace_passes::run(
            graph,
            &pipeline,
            &tenrace_passes::Options { fast_math: self.fast_math, keep_large_weights: true, dump: self.dump.clone() },
        )?;
        if self.distinct_names {
            let mut counts = BTreeMap::new();
            for op in graph.walk(graph.top()) {
                let Some(name) = graph.location(op) else { continue };
                let count = *counts.entry(name.clone()).and_modify(|count| *count += 1).or_insert(1_usize);
                graph.set_location(op, Some(if count == 1 { name } else { format!("{name} #{count}").into() }));
            }
        }
        Ok(())
    }
}
