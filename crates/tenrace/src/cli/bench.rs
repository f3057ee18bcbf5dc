//! `tenrace bench`

use std::time::{Duration, Instant};

use clap::Args;
use tenrace_aot::{Shapes, SizeRange};
use tenrace_runtime::{Interrupt, Session, Spec, StepTime};
use tenrace_tensor::{DType, Error, Result, Tensor, bail, bf16, ensure, f16};

use crate::cli::arguments::{CallArguments, Given, Loaded, arrange, assignment};

const MIN_CALLS: usize = 5;
const MAX_CALLS: usize = 10_000_000;
const PROFILED_CALLS: usize = 21;

#[derive(Args)]
#[command(after_help = "Inputs that are not given are made up from a fixed seed: floats from 0 to 1, integers 0 or 1.
Each call draws its own size from a range, and equal ranges in different inputs get the same size.

Examples:
  tenrace bench examples/iris --shape flowers=256x4
  tenrace bench examples/iris --shape flowers=1..500x4
  tenrace bench model --inputs in.npz --threads 1 --profile")]
pub struct Bench {
    #[command(flatten)]
    call: CallArguments,
    /// The shape of an input to make up, such as x=8x224x224x3 or x=1..8x5..256 [default: 1 for each unknown size]
    #[arg(long, value_name = "NAME=SHAPE", value_parser = named_ranges)]
    shape: Vec<(String, Vec<SizeRange>)>,
    /// How long to measure
    #[arg(long, default_value = "2", value_parser = duration)]
    seconds: Duration,
    /// Show each kernel's time, and its share of this machine's measured peak
    #[arg(long)]
    profile: bool,
}

pub fn named_ranges(text: &str) -> Result<(String, Vec<SizeRange>), String> {
    let (name, shape) = assignment(text)?;
    let sizes = shape.split_terminator('x').map(str::parse).collect::<Result<_>>();
    Ok((name, sizes.map_err(|error| format!("a shape is sizes joined by x, as in 8x224x224x3: {error}"))?))
}

/// The next number from 0 to 1 of Knuth's linear congruential generator. Its top 24 bits are exact in a float.
fn uniform(state: &mut u64) -> f32 {
    *state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
    (*state >> 40) as f32 / (1 << 24) as f32
}

fn duration(text: &str) -> Result<Duration, &'static str> {
    text.parse()
        .ok()
        .and_then(|seconds| Duration::try_from_secs_f64(seconds).ok())
        .ok_or("it is not a number of seconds")
}

impl Bench {
    pub fn execute(self) -> Result<Vec<String>> {
        let start = Instant::now();
        let Loaded { session, index, mut given, table, .. } = self.call.load(Interrupt::default())?;
        ensure!(table.is_none(), "a table is for `tenrace run`; give one batch as .npz or .json, or give --shape");
        let loading = start.elapsed();
        let signature = &session.module().signatures()[index];
        let is_given = |name: &String| given.iter().any(|(other, _)| other == name);
        let absent: Vec<&Spec> = signature.inputs.iter().filter(|spec| !is_given(&spec.name)).collect();
        if let Some((name, _)) = self.shape.iter().find(|(name, _)| absent.iter().all(|spec| spec.name != *name)) {
            return Err(signature.misfit(format_args!("--shape: '{name}' is not an input that is left to make up")));
        }
        let shapes = Shapes(self.shape.clone());
        let symbols = shapes.symbols();
        let make_up = |spec: &Spec, shapes: &[(String, Vec<usize>)]| {
            let seed = absent.iter().position(|other| other.name == spec.name).unwrap_or(0);
            let shape = shapes.iter().find(|(name, _)| *name == spec.name).map(|(_, shape)| shape.clone());
            made_up(spec, shape, seed as u64).map_err(|error| error.within(format_args!("input '{}'", spec.name)))
        };
        for spec in &absent {
            given.push((spec.name.clone(), Given::Tensor(make_up(spec, &shapes.greatest())?)));
        }
        let inputs = arrange(signature, given)?;
        let has_ranges = |name: &String| {
            self.shape.iter().find(|(own, sizes)| own == name && sizes.iter().any(|size| !size.is_fixed()))
        };

        let mut state = 0;
        let mut timed_call = || {
            let mut inputs = inputs.clone();
            let mut draw = |count: usize| 1 + (f64::from(uniform(&mut state)) * count as f64) as usize;
            let values = Vec::from_iter(symbols.iter().map(|symbol| draw(symbol.range.count())));
            for (spec, input) in
                signature.inputs.iter().zip(&mut inputs).filter(|(spec, _)| has_ranges(&spec.name).is_some())
            {
                *input = make_up(spec, &shapes.at(&values))?;
            }
            let start = Instant::now();
            session.call(index, inputs, &Interrupt::default()).map(|_| start.elapsed())
        };
        let first = timed_call()?;
        let (mut times, start) = (Vec::new(), Instant::now());
        while times.len() < MIN_CALLS || (start.elapsed() < self.seconds && times.len() < MAX_CALLS) {
            times.push(timed_call()?);
        }
        times.sort_unstable();
        let before = session.module().transfers();
        let moves = before.map(|before| timed_call().map(|_| (before, session.module().transfers()))).transpose()?;

        let target =
            session.module().compiler().map_or("interpreter".to_owned(), |compiler| compiler.describe_target());
        let mut lines = vec![format!("target      {target}")];
        if let Some((before, Some(after))) = moves {
            let (uploads, downloads) = (after.uploads - before.uploads, after.downloads - before.downloads);
            let launches = after.launches - before.launches;
            lines.push(format!("device      {uploads} uploads, {downloads} downloads, {launches} launches a call"));
        }
        for (spec, input) in signature.inputs.iter().zip(&inputs) {
            let sizes = match has_ranges(&spec.name) {
                Some((_, ranges)) => Vec::from_iter(ranges.iter().map(SizeRange::to_string)),
                None => Vec::from_iter(input.shape().iter().map(usize::to_string)),
            };
            lines.push(format!("input       {}: {}[{}]", spec.name, input.dtype(), sizes.join(", ")));
        }
        lines.push(format!("load        {loading:.2?}"));
        lines.push(format!("first call  {first:.2?}"));
        lines.push(format!("calls       {}", times.len()));
        for (label, percent) in [("min", 0), ("p50", 50), ("p90", 90), ("p99", 99), ("max", 100)] {
            lines.push(format!("{label:12}{:.2?}", times[(times.len() * percent).div_ceil(100).max(1) - 1]));
        }
        if !symbols.is_empty() {
            let mean = times.iter().sum::<Duration>().div_f64(times.len() as f64);
            lines.push(format!("mean        {mean:.2?}"));
        }
        if self.profile {
            lines.push(String::new());
            lines.extend(profile(&session, index, &inputs, times.len().min(PROFILED_CALLS))?);
        }
        Ok(lines)
    }
}

/// A tensor that fits `spec`. Integers are 0 or 1, since they are often indices.
pub fn made_up(spec: &Spec, shape: Option<Vec<usize>>, seed: u64) -> Result<Tensor> {
    let declared = || Some(spec.shape.as_ref()?.iter().map(|size| size.unwrap_or(1)).collect());
    let Some(shape) = shape.or_else(declared) else { bail!("its rank is unknown; give it a value, or a --shape") };
    let dtype = spec.dtype.ok_or_else(|| Error::invalid("its type is unknown; give it a value"))?;
    let mut tensor = Tensor::zeros(dtype, &shape)?;
    let mut state = seed;
    let mut uniform = || uniform(&mut state);
    let part = if dtype.is_complex() { dtype.size() / 2 } else { dtype.size().max(1) };
    for bytes in tensor.bytes_mut().chunks_exact_mut(part) {
        match dtype {
            DType::F16 => bytes.copy_from_slice(&f16::from_f32(uniform()).to_ne_bytes()),
            DType::BF16 => bytes.copy_from_slice(&bf16::from_f32(uniform()).to_ne_bytes()),
            DType::F32 | DType::C64 => bytes.copy_from_slice(&uniform().to_ne_bytes()),
            DType::F64 | DType::C128 => bytes.copy_from_slice(&f64::from(uniform()).to_ne_bytes()),
            _ => bytes[0] = u8::from(uniform() < 0.5),
        }
    }
    Ok(tensor)
}

/// A table of [`Session::median_profile`].
fn profile(session: &Session, index: usize, inputs: &[Tensor], calls: usize) -> Result<Vec<String>> {
    let steps = session.median_profile(index, inputs, calls)?;
    let mut total = StepTime { name: "total".to_owned(), ..StepTime::default() };
    for step in &steps {
        total.seconds += step.seconds;
        total.flops += step.flops;
        total.bytes += step.bytes;
    }
    let peak = session.module().compiler().map(|compiler| compiler.peak_gflops()).transpose()?;
    let row = |step: &StepTime| {
        let seconds = step.seconds.max(1e-9);
        let (gflops, traffic) = (step.flops as f64 / seconds / 1e9, step.bytes as f64 / seconds / 1e9);
        let of_peak =
            peak.filter(|_| step.flops > 0).map_or("-".to_owned(), |peak| format!("{:.0}%", 100.0 * gflops / peak));
        let (micros, share) = (1e6 * step.seconds, 100.0 * step.seconds / total.seconds.max(1e-9));
        let node = step.node.as_ref().map_or(String::new(), |node| format!("  {node}"));
        format!("{micros:10.1} {share:6.1}% {gflops:8.1} {of_peak:>8} {traffic:7.1}  {}{node}", step.name)
    };
    let mut lines = Vec::from_iter(peak.map(|peak| format!("peak        {peak:.0} GFLOP/s, measured on all threads")));
    lines.push(format!("{:>10} {:>7} {:>8} {:>8} {:>7}  kernel", "µs", "share", "GFLOP/s", "of peak", "GB/s"));
    lines.extend(steps.iter().chain([&total]).map(row));
    Ok(lines)
}
