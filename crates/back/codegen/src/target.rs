//! What generators and back ends know about the machine.

use std::sync::OnceLock;

use crate::Error;

/// An instruction set that has a back end.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Isa {
    /// x86-64 with AVX2, FMA, F16C and BMI2.
    Avx2,
    /// The same, with AVX-512 F, BW, DQ and VL.
    Avx512,
    /// 64-bit ARM with NEON.
    Arm64,
    /// 32-bit ARM with NEON, VFPv4 and the hard-float calling convention, for compiling ahead of time.
    Armv7,
    /// WebAssembly with SIMD, for compiling ahead of time.
    Wasm32,
}

impl Isa {
    /// Every instruction set that a host may have, narrowest first.
    pub const ALL: [Isa; 3] = [Isa::Arm64, Isa::Avx2, Isa::Avx512];

    /// The name, as `TENRACE_CPU` spells it.
    pub fn name(self) -> &'static str {
        match self {
            Isa::Avx2 => "avx2",
            Isa::Avx512 => "avx512",
            Isa::Arm64 => "arm64",
            Isa::Armv7 => "armv7",
            Isa::Wasm32 => "wasm32",
        }
    }
}

/// An extension of an instruction set.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Feature {
    /// One instruction multiplies narrow integers and adds them to a lane: VNNI, or ARM's `sdot`.
    DotProducts,
    /// One instruction multiplies pairs of bfloat16 and adds them to a lane: AVX512-BF16, or ARM's `bfdot`.
    Bfloat16,
    /// ARM's Large System Extensions, with which an atomic update is one instruction and not a loop.
    Lse,
    /// WebAssembly's relaxed SIMD, on a machine whose multiply-adds are fused.
    RelaxedSimd,
}

impl Feature {
    const ALL: [Feature; 4] = [Feature::DotProducts, Feature::Bfloat16, Feature::Lse, Feature::RelaxedSimd];

    /// The name, as the tags of rules and `TENRACE_CPU` spell it.
    pub fn name(self) -> &'static str {
        match self {
            Feature::DotProducts => "dot_products",
            Feature::Bfloat16 => "bf16",
            Feature::Lse => "lse",
            Feature::RelaxedSimd => "relaxed_simd",
        }
    }

    /// Whether some hosts use it only when they are asked to.
    fn is_optional(self) -> bool {
        self == Feature::Bfloat16
    }
}

/// A family of cores on which measurements call for other choices than usual.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Tuning {
    Usual,
    /// AMD's, with AVX-512. Their third cache keeps up with a tile, and their products of bfloat16 are twice as fast as
    /// those of float32. Intel's instruction for those has not been timed, and ARM's has run only in an emulator.
    WideZen,
}

/// A machine to generate code for.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Target {
    pub isa: Isa,
    /// The lanes of a vector of any type. A register holds so many float32.
    pub lanes: usize,
    pub vector_registers: usize,
    /// A bit for each [`Feature`].
    features: u8,
    /// Bytes of first-level data cache for each core.
    pub l1: usize,
    /// Bytes of second-level cache for each core.
    pub l2: usize,
    pub tuning: Tuning,
}

impl Target {
    /// A typical machine with this instruction set and none of its extensions. Its code need not run here.
    pub fn new(isa: Isa) -> Target {
        let (lanes, vector_registers, l2) = match isa {
            Isa::Avx2 => (8, 16, 512 << 10),
            Isa::Avx512 => (16, 32, 1 << 20),
            Isa::Arm64 => (4, 32, 512 << 10),
            Isa::Armv7 => (4, 16, 256 << 10),
            // What an engine on x86-64 has left, besides its own temporaries.
            Isa::Wasm32 => (4, 13, 512 << 10),
        };
        Target { isa, lanes, vector_registers, features: 0, l1: 32 << 10, l2, tuning: Tuning::Usual }
    }

    /// The same machine with `features` too.
    #[must_use]
    pub fn with(mut self, features: impl IntoIterator<Item = Feature>) -> Target {
        for feature in features {
            self.features |= 1 << feature as u8;
        }
        self
    }

    pub fn has(&self, feature: Feature) -> bool {
        self.features >> feature as u8 & 1 == 1
    }

    pub fn features(&self) -> impl Iterator<Item = Feature> {
        Feature::ALL.into_iter().filter(|&feature| self.has(feature))
    }

    /// The widest target that runs here and that `TENRACE_CPU` allows, or `None` if there is no such back end.
    pub fn host() -> Result<Option<Target>, Error> {
        let setting = std::env::var_os("TENRACE_CPU").unwrap_or_default();
        widest(Target::all_on_host(), &setting.to_string_lossy())
    }

    /// Every target that runs here, narrowest first.
    pub fn all_on_host() -> Vec<Target> {
        static TARGETS: OnceLock<Vec<Target>> = OnceLock::new();
        TARGETS.get_or_init(detect).clone()
    }

    /// Whether code for this target runs here.
    pub fn runs_on_host(&self) -> bool {
        let has_our_extensions = |host: &Target| self.features().all(|feature| host.has(feature));
        Target::all_on_host().iter().any(|host| host.isa == self.isa && has_our_extensions(host))
    }

    /// Whether the target has `Kind::DotSignedQuads`, which is then cheaper than `Kind::DotQuads`.
    pub fn signed_dot_products(&self) -> bool {
        self.has(Feature::DotProducts) && self.isa == Isa::Arm64
    }

    /// Whether the target has `Kind::BytePairProducts` and `Kind::AddHalves`.
    pub fn has_byte_pair_products(&self) -> bool {
        matches!(self.isa, Isa::Avx2 | Isa::Avx512)
    }

    /// Whether the target has `Ty::F64x`.
    pub fn has_doubles(&self) -> bool {
        self.isa != Isa::Armv7
    }

    /// Whether a `Permute` that fills a vector with one lane costs nothing as a factor of a multiply-add.
    pub fn multiplies_by_lane(&self) -> bool {
        matches!(self.isa, Isa::Arm64 | Isa::Armv7)
    }

    /// Whether that multiply-add is an `Fma`. If not, it is an `FAdd` of an `FMul`.
    pub fn fuses_by_lane(&self) -> bool {
        self.isa != Isa::Armv7
    }

    /// Whether float ops, but for `FDiv`, `FSqrt`, `FNeg` and `FAbs`, take subnormal operands and results as zero.
    pub fn flushes_subnormals(&self) -> bool {
        self.isa == Isa::Armv7
    }

    /// Whether an `Fma` is one instruction. If not, it is many, and a product and a sum should take its place wherever
    /// two roundings will do.
    pub fn has_fma(&self) -> bool {
        self.isa != Isa::Wasm32 || self.has(Feature::RelaxedSimd)
    }

    /// Whether an engine compiles the code again. It then has one thread and no prefetches, and calls functions by number.
    pub fn is_virtual(&self) -> bool {
        self.isa == Isa::Wasm32
    }

    /// The size of a `Ty::Ptr`.
    pub fn pointer_bytes(&self) -> usize {
        match self.isa {
            Isa::Avx2 | Isa::Avx512 | Isa::Arm64 => 8,
            Isa::Armv7 | Isa::Wasm32 => 4,
        }
    }
}

/// The widest of `targets` that `setting`, the value of `TENRACE_CPU`, allows. The setting is the name of an instruction
/// set, or nothing, and then a `+` and a name for each optional feature that is to be used.
fn widest(targets: Vec<Target>, setting: &str) -> Result<Option<Target>, Error> {
    let unknown = || {
        let choices = "avx2, avx512, arm64 or none, with +bf16 after it or by itself";
        Error::new(format!("TENRACE_CPU is `{setting}`; set it to {choices}, or unset it"))
    };
    let mut names = setting.split('+');
    let max_lanes = match names.next().unwrap_or_default() {
        "" => usize::MAX,
        "none" => 0,
        name => Target::new(Isa::ALL.into_iter().find(|isa| isa.name() == name).ok_or_else(unknown)?).lanes,
    };
    let optional = |name| Feature::ALL.into_iter().find(|feature| feature.is_optional() && feature.name() == name);
    let asked = names.map(optional).collect::<Option<Vec<Feature>>>().ok_or_else(unknown)?;
    let Some(target) = targets.into_iter().rfind(|target| target.lanes <= max_lanes) else { return Ok(None) };
    let is_measured = target.tuning == Tuning::WideZen;
    let used = target.features().filter(|feature| !feature.is_optional() || is_measured || asked.contains(feature));
    Ok(Some(Target { features: 0, ..target }.with(used)))
}

/// The features that come with `true`.
#[cfg(any(target_arch = "x86_64", all(target_arch = "aarch64", unix)))]
fn found<const N: usize>(features: [(Feature, bool); N]) -> impl Iterator<Item = Feature> {
    features.into_iter().filter_map(|(feature, is_there)| is_there.then_some(feature))
}

#[cfg(target_arch = "x86_64")]
fn detect() -> Vec<Target> {
    use std::arch::is_x86_feature_detected as has;

    let mut targets = Vec::new();
    if has!("avx2") && has!("fma") && has!("f16c") && has!("bmi2") && has!("popcnt") {
        targets.push(Target::new(Isa::Avx2).with(found([(Feature::DotProducts, has!("avxvnni"))])));
        if has!("avx512f") && has!("avx512bw") && has!("avx512dq") && has!("avx512vl") {
            let features = [(Feature::DotProducts, has!("avx512vnni")), (Feature::Bfloat16, has!("avx512bf16"))];
            let is_amd = std::arch::x86_64::__cpuid(0).ebx.to_le_bytes() == *b"Auth";
            let tuning = if is_amd { Tuning::WideZen } else { Tuning::Usual };
            targets.push(Target { tuning, ..Target::new(Isa::Avx512) }.with(found(features)));
        }
    }
    let l1 = data_cache_bytes(1);
    let l2 = data_cache_bytes(2);
    for target in &mut targets {
        target.l1 = l1.unwrap_or(target.l1);
        target.l2 = l2.unwrap_or(target.l2);
    }
    targets
}

/// The size of the data cache at `level`, if `cpuid` gives a plausible one.
#[cfg(target_arch = "x86_64")]
fn data_cache_bytes(level: u32) -> Option<usize> {
    use std::arch::x86_64::{__cpuid, __cpuid_count};

    const SMALLEST_PLAUSIBLE: usize = 8 << 10;
    // Intel and AMD describe their caches in the same form, under different leaves.
    for leaf in [4, 0x8000_001d] {
        let highest_leaf = __cpuid(leaf & 0x8000_0000).eax;
        if highest_leaf < leaf {
            continue;
        }
        for index in 0..8 {
            let cache = __cpuid_count(leaf, index);
            // Type 0 ends the list. Type 1 is a data cache, 2 an instruction cache and 3 a unified one.
            let cache_type = cache.eax & 31;
            if cache_type == 0 {
                break;
            }
            if cache_type & 1 == 1 && (cache.eax >> 5) & 7 == level {
                let ways = (cache.ebx >> 22) as usize + 1;
                let partitions = ((cache.ebx >> 12) & 0x3ff) as usize + 1;
                let line_bytes = (cache.ebx & 0xfff) as usize + 1;
                let sets = cache.ecx as usize + 1;
                let bytes = ways * partitions * line_bytes * sets;
                return if bytes >= SMALLEST_PLAUSIBLE { Some(bytes) } else { None };
            }
        }
    }
    None
}

#[cfg(all(target_arch = "aarch64", unix))]
fn detect() -> Vec<Target> {
    use std::arch::is_aarch64_feature_detected as has;

    let features =
        [(Feature::DotProducts, has!("dotprod")), (Feature::Bfloat16, has!("bf16")), (Feature::Lse, has!("lse"))];
    vec![Target::new(Isa::Arm64).with(found(features))]
}

#[cfg(not(any(target_arch = "x86_64", all(target_arch = "aarch64", unix))))]
fn detect() -> Vec<Target> {
    Vec::new()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_setting_only_narrows() {
        let pick = |isas: &[Isa], setting| {
            widest(isas.iter().copied().map(Target::new).collect(), setting).map(|found| found.map(|t| t.isa))
        };
        assert_eq!(pick(&Isa::ALL, ""), Ok(Some(Isa::Avx512)));
        assert_eq!(pick(&Isa::ALL, "avx2"), Ok(Some(Isa::Avx2)));
        assert_eq!(pick(&[Isa::Avx2], "avx512"), Ok(Some(Isa::Avx2)));
        assert_eq!(pick(&[Isa::Arm64], "arm64"), Ok(Some(Isa::Arm64)));
        assert_eq!(pick(&Isa::ALL, "none"), Ok(None));
        assert!(pick(&[], "sse").unwrap_err().to_string().contains("`sse`"));
    }

    #[test]
    fn an_optional_feature_is_used_only_where_it_is_known_to_gain_or_is_asked_for() {
        let plain = Target::new(Isa::Avx512).with([Feature::DotProducts]);
        let extended = plain.clone().with([Feature::Bfloat16]);
        let pick = |host: &Target, setting| widest(vec![host.clone()], setting).map(Option::unwrap);
        assert_eq!(pick(&extended, ""), Ok(plain.clone()));
        assert_eq!(pick(&extended, "+bf16"), Ok(extended.clone()));
        assert_eq!(pick(&plain, "avx512+bf16"), Ok(plain));
        let zen = Target { tuning: Tuning::WideZen, ..extended.clone() };
        assert_eq!(pick(&zen, ""), Ok(zen.clone()));
        assert!(pick(&extended, "+amx").is_err());
    }
}
