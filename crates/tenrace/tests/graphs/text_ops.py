"""Writes `text_ops.pb` and TF Text's answers for it, as `make.py` does for its graphs. Needs sentencepiece too."""

import io

import flatbuffers
import numpy as np
import sentencepiece
import tensorflow as tf
import tensorflow_text as text
from make import HERE, flat, record
from tensorflow_text.python.ops import whitespace_tokenizer, wordpiece_tokenizer

TEXTS = ["Working bees, worked  flowers", "", "Cre\u0300me ﬁne 中文", " the bees sing; the flowers work"]
VOCABULARY = ["[UNK]", "work", "bee", "the", "flower", "s", "##s", "##ing", "##ed", ","]


def pieces_model(algorithm):
    model = io.BytesIO()
    settings = {"vocab_size": 45, "hard_vocab_limit": False, "normalization_rule_name": "identity", "minloglevel": 2}
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter([TEXTS[0], TEXTS[3]]), model_writer=model, model_type=algorithm, **settings
    )
    return model.getvalue()


def small_normalizer():
    """A model for FastBertNormalize that makes `ww` of `W`. The real one is large."""
    trie = np.zeros(768, np.uint32)
    trie[0], trie[256 + ord("W")], trie[512 + ord("W")] = 256 << 10, 768 << 10 | 1 << 8 | ord("W"), 3 << 30 | 2
    builder = flatbuffers.Builder()
    vectors = {1: builder.CreateNumpyVector(trie), 3: builder.CreateByteVector(b"ww")}
    builder.StartObject(4)
    for field, vector in vectors.items():
        builder.PrependUOffsetTRelativeSlot(field, vector, 0)
    builder.Finish(builder.EndObject())
    return np.frombuffer(builder.Output(), np.uint8)


def spelled(*results):
    """All the numbers in `results`, with the bytes and the lengths of their strings."""

    def numbers(part):
        if part.dtype != tf.string:
            return part
        return tf.strings.length(part), tf.io.decode_raw(tf.strings.reduce_join(part), tf.uint8)

    return flat([numbers(part) for part in tf.nest.flatten(results, expand_composites=True)])


def text_ops(n):
    x = tf.ensure_shape(tf.roll(TEXTS, n, 0), [len(TEXTS)])
    words, points = text.WhitespaceTokenizer().tokenize(x), tf.strings.unicode_decode(x, "UTF-8")
    normal, edits = text.normalize_utf8_with_offsets_map(x, "NFKC")
    places = tf.ragged.range(tf.cast(tf.strings.length(normal) + 1, tf.int64))
    table = tf.lookup.experimental.MutableHashTable(tf.string, tf.int64, -1)
    with tf.control_dependencies([table.insert(VOCABULARY, tf.range(len(VOCABULARY), dtype=tf.int64))]):
        pieces = wordpiece_tokenizer.gen_wordpiece_tokenizer.wordpiece_tokenize_with_offsets(
            words.values, table.resource_handle, "##", 100, True, "[UNK]"
        )
    fast = text.FastWordpieceTokenizer(VOCABULARY, no_pretokenization=True, support_detokenization=True)
    fast_pieces = text.FastSentencepieceTokenizer(pieces_model("unigram"))
    # The fuzzer starts from these.
    (HERE / "tokenizers").mkdir(exist_ok=True)
    models = [pieces_model("unigram"), pieces_model("bpe"), small_normalizer(), fast._model]
    for place, model in enumerate([*models, fast_pieces._converted_model, fast_pieces._converted_model_detokenizer]):
        (HERE / f"tokenizers/{place}.model").write_bytes(
            bytes(tf.get_static_value(model)) if tf.is_tensor(model) else model
        )
    old_whitespace = whitespace_tokenizer.gen_whitespace_tokenizer.whitespace_tokenize_with_offsets
    _, starts, ends = text.WhitespaceTokenizer().tokenize_with_offsets(x)
    trimmer, segments = text.RoundRobinTrimmer(9), [points, points[::-1, :3]]
    results = {
        "folded": [text.case_fold_utf8(x), text.normalize_utf8(x, "NFD")],
        "sources": [normal, text.find_source_offsets(edits, places)],
        "fast_normal": text.FastBertNormalizer(model_buffer=small_normalizer()).normalize_with_offsets(x),
        "words": [words, starts, ends, old_whitespace(points.values, points.row_splits)],
        "pattern": text.regex_split_with_offsets(x, r"\s|,", ","),
        "scripts": [text.UnicodeScriptTokenizer().tokenize_with_offsets(x), tf.strings.unicode_script(points)],
        "bytes": [text.ByteSplitter().split_with_offsets(x), text.ByteSplitter().split_by_offsets(x, starts, ends)],
        "ngrams": [text.ngrams(each, 2, reduction_type=text.Reduction.STRING_JOIN) for each in (words, x[None])],
        "wordpiece": pieces,
        "fast_wordpiece": [fast.tokenize_with_offsets(words), fast.detokenize(tf.cast(fast.tokenize(words), tf.int32))],
        "fast_sentencepiece": [fast_pieces.tokenize(x), fast_pieces.detokenize(fast_pieces.tokenize(x))],
        "trimmed": [trimmer.trim(segments), trimmer.generate_mask(segments)],
    }
    for algorithm in ("unigram", "bpe"):
        tokenizer = text.SentencepieceTokenizer(pieces_model(algorithm), add_eos=True)
        names = tokenizer.id_to_string(tf.range(n, tokenizer.vocab_size()))
        back = tokenizer.detokenize(tokenizer.tokenize(x))
        results[algorithm] = [tokenizer.tokenize_with_offsets(x), back, names, tokenizer.string_to_id(names)]
    return {name: spelled(result) for name, result in results.items()}


if __name__ == "__main__":
    record(text_ops, [0, 3], compiled=False, checked=False)
