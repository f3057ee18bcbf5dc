//! The fields of SentencePiece's `ModelProto` that matter after training.

use prost::{Enumeration, Message};

#[derive(Message)]
pub struct ModelProto {
    #[prost(message, repeated, tag = "1")]
    pub pieces: Vec<Piece>,
    #[prost(message, optional, tag = "2")]
    pub trainer: Option<TrainerSpec>,
    #[prost(message, optional, tag = "3")]
    pub normalizer: Option<NormalizerSpec>,
    #[prost(message, optional, tag = "5")]
    pub denormalizer: Option<NormalizerSpec>,
}

#[derive(Message)]
pub struct Piece {
    #[prost(bytes = "vec", tag = "1")]
    pub text: Vec<u8>,
    #[prost(float, tag = "2")]
    pub score: f32,
    #[prost(enumeration = "PieceType", optional, tag = "3")]
    pub ty: Option<i32>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Enumeration)]
pub enum PieceType {
    Normal = 1,
    Unknown = 2,
    /// Such as the start of a sentence. It stands for no text.
    Control = 3,
    /// It is never normalised, cut or merged.
    UserDefined = 4,
    /// Taken out of the vocabulary after training.
    Unused = 5,
    /// `<0x41>`, for a byte of a character that has no piece.
    Byte = 6,
}

#[derive(Message)]
pub struct TrainerSpec {
    #[prost(int32, optional, tag = "3", default = "1")]
    pub model_type: Option<i32>,
    #[prost(bool, tag = "24")]
    pub treat_whitespace_as_suffix: bool,
    #[prost(bool, tag = "35")]
    pub byte_fallback: bool,
    #[prost(string, optional, tag = "44", default = " ⁇ ")]
    pub unknown_surface: Option<String>,
    #[prost(string, optional, tag = "46", default = "<s>")]
    pub bos_piece: Option<String>,
    #[prost(string, optional, tag = "47", default = "</s>")]
    pub eos_piece: Option<String>,
}

#[derive(Message)]
pub struct NormalizerSpec {
    #[prost(bytes = "vec", tag = "2")]
    pub precompiled_charsmap: Vec<u8>,
    #[prost(bool, optional, tag = "3", default = "true")]
    pub add_dummy_prefix: Option<bool>,
    #[prost(bool, optional, tag = "4", default = "true")]
    pub remove_extra_whitespaces: Option<bool>,
    #[prost(bool, optional, tag = "5", default = "true")]
    pub escape_whitespaces: Option<bool>,
}
