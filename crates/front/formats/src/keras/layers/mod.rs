//! The table of Keras's layers. Each is a function that builds one call of it, for inference.

mod applications;
mod attention;
mod categories;
mod cells;
mod convolutions;
mod dense;
mod images;
mod lookups;
mod merges;
mod norms;
mod pools;
mod rectifiers;
mod recurrent;
mod reshaping;
mod sound;
mod wrappers;

use tenrace_ir::{Kind, Value};
use tenrace_tensor::{Error, Result, ensure};

pub use self::images::resize;
pub use self::norms::of_unit_length;
use super::builder::Builder;
use super::call::{Call, Flow};
use super::model::{Arguments, EXPORT, Layer};
use super::slots::{Owner, Step};
use super::{Version, ops};

const DEEPEST_LAYER: usize = 64;
/// Nested models that are each called twice could make a small file ask for any number of calls.
const MOST_CALLS: usize = 200_000;

/// A layer's function, and what becomes of its input's mask.
#[derive(Clone, Copy)]
enum Build {
    /// Its result has no mask.
    Drops(fn(&mut Call) -> Result<Value>),
    /// Its result has the input's.
    Keeps(fn(&mut Call) -> Result<Value>),
    /// As `Keeps` in Keras 3, and as `Drops` before.
    KeepsSince3(fn(&mut Call) -> Result<Value>),
    /// It gives any number of results, with their masks.
    Own(fn(&mut Call) -> Result<Vec<Flow>>),
}

use self::Build::{Drops, Keeps, KeepsSince3, Own};

/// The names of classes, and their function. A `?` stands for the count of spatial axes: 1, 2 or 3.
const LAYERS: &[(&str, Build)] = &[
    ("Dense", Keeps(dense::dense)),
    ("EinsumDense", Drops(dense::einsum_dense)),
    ("TernaryDense", Keeps(dense::ternary_dense)),
    ("Embedding", Own(dense::embedding)),
    ("ReversibleEmbedding", Own(dense::reversible_embedding)),
    ("Masking", Own(dense::masking)),
    //
    ("Activation", Keeps(rectifiers::activation)),
    ("ELU", Keeps(rectifiers::elu)),
    ("LeakyReLU", Keeps(rectifiers::leaky_relu)),
    ("PReLU", Keeps(rectifiers::prelu)),
    ("ReLU", Keeps(rectifiers::relu)),
    ("Softmax", Keeps(rectifiers::softmax)),
    ("ThresholdedReLU", Keeps(rectifiers::thresholded_relu)),
    //
    ("Conv?D Convolution?D", Drops(convolutions::convolution)),
    ("Conv?DTranspose Convolution?DTranspose", Drops(convolutions::transposed)),
    ("DepthwiseConv?D", Drops(convolutions::depthwise)),
    ("LocallyConnected?D", Drops(convolutions::locally_connected)),
    ("SeparableConv?D", Drops(convolutions::separable)),
    //
    ("AveragePooling?D", Drops(|call| pools::window(call, pools::AVERAGE))),
    ("MaxPooling?D", Drops(|call| pools::window(call, pools::MAXIMUM))),
    ("GlobalAveragePooling?D", Drops(pools::global_average)),
    ("GlobalMaxPooling?D", Drops(|call| pools::global(call, Kind::TfMax))),
    ("AdaptiveAveragePooling?D", Drops(|call| pools::adaptive(call, Kind::TfMean))),
    ("AdaptiveMaxPooling?D", Drops(|call| pools::adaptive(call, Kind::TfMax))),
    //
    ("BatchNormalization BatchNormalizationV1 BatchNormalizationV2 SyncBatchNormalization", Keeps(norms::batch)),
    ("GroupNormalization", Keeps(norms::group)),
    ("LayerNormalization", Keeps(norms::layer)),
    ("RMSNormalization", Drops(norms::root_mean_square)),
    ("UnitNormalization", Keeps(norms::unit)),
    ("Normalization", KeepsSince3(norms::adapted)),
    //
    ("AdditiveAttention", Own(attention::additive)),
    ("Attention", Own(attention::plain)),
    ("GroupedQueryAttention GroupQueryAttention", Own(attention::grouped)),
    ("MultiHeadAttention", Own(attention::multi_head)),
    //
    ("SimpleRNN GRU LSTM ConvLSTM?D RNN CuDNNGRU CuDNNLSTM", Own(recurrent::recurrent)),
    ("Bidirectional", Own(wrappers::bidirectional)),
    ("TimeDistributed", Own(wrappers::time_distributed)),
    ("SpectralNormalization", Own(wrappers::spectral_normalization)),
    ("Pipeline", Own(wrappers::pipeline)),
    //
    ("Add", Own(|call| merges::elementwise(call, Kind::TfAddV2))),
    ("Average", Own(merges::average)),
    ("Concatenate", Own(merges::concatenate)),
    ("Dot", Drops(merges::dot)),
    ("Maximum", Own(|call| merges::elementwise(call, Kind::TfMaximum))),
    ("Minimum", Own(|call| merges::elementwise(call, Kind::TfMinimum))),
    ("Multiply", Own(|call| merges::elementwise(call, Kind::TfMul))),
    ("Subtract", Own(|call| merges::elementwise(call, Kind::TfSub))),
    //
    ("Cropping?D", Drops(reshaping::cropping)),
    ("Flatten", Drops(reshaping::flatten)),
    ("Permute", Drops(reshaping::permute)),
    ("RepeatVector", Drops(reshaping::repeat_vector)),
    ("Reshape", Drops(reshaping::reshape)),
    ("UpSampling?D", Drops(reshaping::up_sampling)),
    ("ZeroPadding?D", Drops(reshaping::zero_padding)),
    //
    ("AutoContrast", Drops(images::auto_contrast)),
    ("Equalization Solarization", Drops(images::late_augmentation)),
    ("CenterCrop", Drops(images::center_crop)),
    ("RandomCrop", Drops(images::random_crop)),
    ("Rescaling", KeepsSince3(images::rescaling)),
    ("Resizing", Drops(images::resizing)),
    //
    ("MelSpectrogram", Drops(sound::mel_spectrogram)),
    ("STFTSpectrogram", Drops(sound::stft_spectrogram)),
    //
    ("CategoryEncoding", Drops(categories::category_encoding)),
    ("Discretization", Drops(categories::discretization)),
    ("HashedCrossing", Drops(categories::hashed_crossing)),
    ("Hashing", Drops(categories::hashing)),
    ("IntegerLookup StringLookup", Drops(lookups::lookup)),
    ("TextVectorization", Drops(lookups::text_vectorization)),
    //
    ("CustomScaleLayer Custom>CustomScaleLayer", Drops(applications::scaled_sum)),
    ("LayerScale", Drops(applications::layer_scale)),
    ("StochasticDepth", Drops(applications::stochastic_depth)),
    // These act only in training.
    ("Identity", Own(identity)),
    ("ActivityRegularization AlphaDropout Dropout GaussianDropout GaussianNoise SpatialDropout?D", Keeps(unchanged)),
    (
        "AugMix CutMix MixUp Mosaic RandAugment RandomBrightness RandomColorDegeneration RandomColorJitter",
        Drops(augmentation),
    ),
    (
        "RandomContrast RandomElasticTransform RandomErasing RandomFlip RandomGaussianBlur RandomGrayscale",
        Drops(augmentation),
    ),
    ("RandomHeight RandomHue RandomInvert RandomPerspective RandomPosterization RandomRotation", Drops(augmentation)),
    ("RandomSaturation RandomSharpness RandomShear RandomTranslation RandomWidth RandomZoom", Drops(augmentation)),
];

fn unchanged(call: &mut Call) -> Result<Value> {
    call.ignore_all_settings();
    call.input()
}

fn augmentation(call: &mut Call) -> Result<Value> {
    call.ignore_default_training();
    unchanged(call)
}

fn identity(call: &mut Call) -> Result<Vec<Flow>> {
    call.inputs().into_iter().map(|flow| Ok(Flow { value: call.autocast(flow.value)?, ..flow })).collect()
}

/// The place in `class` of its count of spatial axes.
fn place_of_axes(class: &str) -> Option<usize> {
    ["1D", "2D", "3D"].iter().find_map(|axes| class.find(axes))
}

impl Call<'_> {
    /// How many spatial axes the layer's class has.
    fn spatial_axes(&self) -> usize {
        place_of_axes(self.layer.class).map_or(2, |place| usize::from(self.layer.class.as_bytes()[place] - b'0'))
    }

    /// Keras 3 records `training=True` for a layer that prepares pictures, which is only its default. Inference overrides it.
    fn ignore_default_training(&self) {
        if self.version == Version::Three {
            self.ignore(&["training"]);
        }
    }

    fn has_channels_first(&self) -> Result<bool> {
        match self.text("data_format", "channels_last")? {
            "channels_last" => Ok(false),
            "channels_first" => Ok(true),
            _ => self.unsupported("data_format"),
        }
    }

    /// The result of `build` on the input, which has a batch axis, spatial axes and channels. Both see the channels last.
    fn with_channels_last(&mut self, build: impl FnOnce(&mut Self, Value) -> Result<Value>) -> Result<Value> {
        let x = self.input()?;
        self.dims_of_rank(x, self.spatial_axes() + 2)?;
        if !self.has_channels_first()? {
            return build(self, x);
        }
        let x = self.move_axis(x, 1, -1)?;
        let y = build(self, x)?;
        self.move_axis(y, -1, 1)
    }
}

/// The owner of the weights of `layer`, which lies in the `attribute` of another, or in a list there.
pub fn inner_owner(owner: &[Step], order: usize, attribute: &'static str, layer: &Layer, is_in_list: bool) -> Owner {
    let (class, name) = (is_in_list.then(|| layer.class.to_owned()), layer.name.to_owned());
    [owner, &[Step { order, attribute, class, name, is_trainable: layer.is_trainable(), shared_id: layer.shared_id() }]]
        .concat()
}

fn row_of(class: &str) -> Option<Build> {
    let mut pattern = class.to_owned();
    if let Some(place) = place_of_axes(class) {
        pattern.replace_range(place..=place, "?");
    }
    LAYERS.iter().find(|(names, _)| names.split(' ').any(|name| name == pattern)).map(|&(_, build)| build)
}

pub fn has_class(class: &str) -> bool {
    row_of(class).is_some()
}

fn find(layer: &Layer) -> Result<Build> {
    if layer.is_model() {
        return Ok(Own(wrappers::model));
    }
    if layer.is_built_in() && (layer.is_op() || ops::is_wrapper(layer.class)) {
        return Ok(Own(ops::build));
    }
    row_of(layer.class).filter(|_| layer.is_built_in()).ok_or_else(|| match layer.class {
        "Lambda" => Error::unsupported(format_args!("it holds Python code, which is never run; {EXPORT}")),
        _ => Error::unsupported(format_args!("it is a custom layer, or one of Keras's that tenrace lacks; {EXPORT}")),
    })
}

/// The results of one call of `layer`.
pub fn call(builder: &mut Builder, owner: Owner, layer: &Layer, arguments: Arguments<Flow>) -> Result<Vec<Flow>> {
    with_call(builder, owner, layer, arguments, |call| match find(layer)? {
        Own(build) => build(call),
        Drops(build) => Ok(vec![build(call)?.into()]),
        KeepsSince3(build) if call.version == Version::Two => Ok(vec![build(call)?.into()]),
        Keeps(build) | KeepsSince3(build) => Ok(vec![Flow { value: build(call)?, mask: call.raw_input()?.mask }]),
    })
}

/// What `build` makes of a call of `layer`, if it has read all that matters. An error names the layer.
fn with_call<T>(
    builder: &mut Builder,
    owner: Owner,
    layer: &Layer,
    arguments: Arguments<Flow>,
    build: impl FnOnce(&mut Call) -> Result<T>,
) -> Result<T> {
    builder.calls += 1;
    ensure!(builder.calls <= MOST_CALLS, "the model calls layers more than {MOST_CALLS} times");
    ensure!(owner.len() <= DEEPEST_LAYER, "layers are nested more than {DEEPEST_LAYER} deep");
    let name = Vec::from_iter(owner.iter().map(|step| step.name.as_str())).join("/");
    let outer = builder.location.replace(name.into());
    let built = Call::new(builder, owner, layer, arguments).and_then(|mut call| {
        let built = build(&mut call)?;
        call.check_all_read().map(|()| built)
    });
    builder.location = outer;
    built.map_err(|error| error.within(format_args!("layer '{}' ({})", layer.name, layer.class)))
}
