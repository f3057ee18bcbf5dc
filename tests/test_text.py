"""The ops of TF Text against TF Text itself, on awkward and on random text."""

import base64
import io
import re
from pathlib import Path

import numpy as np
import pytest
from running import answers, assert_same, refusal, save

tf = pytest.importorskip("tensorflow")
text = pytest.importorskip("tensorflow_text")
sentencepiece = pytest.importorskip("sentencepiece")

pytestmark = pytest.mark.filterwarnings("ignore")
rng = np.random.default_rng(0)

PROSE = (Path(__file__).parent.parent / "LICENSE").read_text()
LINES = [line.strip() for line in PROSE.splitlines() if line.strip()]
AWKWARD = [
    "",
    " ",
    "  Two  spaces,\ta tab\r\nand a break ",
    "Crème brûlée, cre\u0300me, Straße, İstanbul, ΣΊΣΥΦΟΣ",
    "中文和English混合。ｆｕｌｌ　ｗｉｄｔｈ ① ﬁ ™",
    "한국어 \u1112\u1161\u11ab q\u0307\u0323 \u0344 \u212b",
    "emoji 👩\u200d👩\u200d👧 and\u00a0no\u00adbreak\u200b",
    "nul\0inside \x01\x7f",
    "##work ## # ##s work## [UNK] <sep>x<sep> <s> ▁x",
    "don't-stop...(now)! $5.00",
    "a" * 120 + " " + "é" * 60,
]
PARTS = [*"abcdestAZ  ..#é\u0301\u0323ß中の한ﬁ\u3000\u00ad\t▁😀\u1112\u1161\u11ab", "work", "the", "ing", "##", "<sep>"]
RANDOM = ["".join(rng.choice(PARTS, rng.integers(12))) for _ in range(600)]
TEXTS = [each.encode() for each in AWKWARD + LINES + RANDOM]
ILL_FORMED = [b"a\xffb", b"cut \xe4\xb8", b"\xe4\xb8 work", b"\x80\x80 \xc0\xaf", b"\xed\xa0\x80x", b"\xf0\x9f\x98A"]

WORDS = sorted(set(re.findall(r"[a-z]+", PROSE)))[::2]
LETTERS = [*"abcdeilnorstu.,(é中", "##s", "##ing", "##ed", "##e", "##t", "##a", "##é", "#", "###"]
VOCABULARY = list(dict.fromkeys(["[PAD]", "[UNK]", "work", *WORDS, *LETTERS]))


def encoded(texts):
    """NumPy drops a string's last NULs, so strings come and go in base64."""
    return {"texts": np.array([base64.urlsafe_b64encode(each) for each in texts])}


def saved(function, folder, *resources):
    def call(texts):
        results = tf.nest.flatten(function(tf.io.decode_base64(texts)), expand_composites=True)
        plain = [tf.io.encode_base64(each) if each.dtype == tf.string else each for each in results]
        return {f"output_{place}": each for place, each in enumerate(plain)}

    return save(call, [tf.TensorSpec([None], tf.string, "texts")], folder / "model", resources)


@pytest.fixture
def check(tenrace, tmp_path):
    def check(function, *resources, texts=TEXTS + ILL_FORMED):
        model, inputs = saved(function, tmp_path, *resources), encoded(texts)
        loaded = tf.saved_model.load(model)
        want = loaded.signatures["serving_default"](texts=tf.constant(inputs["texts"]))
        assert_same(answers(tenrace, model, inputs, tmp_path), want)

    return check


def characters():
    """Every character of the planes that have any, 64 to a text."""
    points = [*range(0xD800), *range(0xE000, 0x32400), *range(0xE0000, 0xE0200)]
    return ["".join(map(chr, points[first : first + 64])).encode() for first in range(0, len(points), 64)]


def test_case_folding_and_normal_forms(check):
    def function(x):
        return [text.case_fold_utf8(x), *(text.normalize_utf8(x, form) for form in ("NFC", "NFD", "NFKC", "NFKD"))]

    check(function, texts=TEXTS + ILL_FORMED + characters())


@pytest.mark.parametrize("form", ["NFC", "NFD", "NFKC", "NFKD"])
def test_places_in_normal_text_lead_to_their_sources(form, check):
    def function(x):
        normal, edits = text.normalize_utf8_with_offsets_map(x, form)
        return normal, text.find_source_offsets(edits, tf.ragged.range(tf.cast(tf.strings.length(normal) + 1, "int64")))

    check(function, texts=TEXTS + ILL_FORMED + characters())


@pytest.mark.parametrize("lower", [False, True])
def test_the_fast_bert_normalizer(lower, check):
    normalizer = text.FastBertNormalizer(lower)
    function = lambda x: [normalizer.normalize(x), normalizer.normalize_with_offsets(x)]
    check(function, texts=TEXTS + ILL_FORMED + characters())


SPLITTERS = {
    "whitespace": lambda x: text.WhitespaceTokenizer().tokenize_with_offsets(x),
    "scripts": lambda x: text.UnicodeScriptTokenizer().tokenize_with_offsets(x),
    "scripts with spaces": lambda x: text.UnicodeScriptTokenizer(keep_whitespace=True).tokenize_with_offsets(x),
    "characters": lambda x: text.UnicodeCharTokenizer().tokenize_with_offsets(x),
    "script numbers": lambda x: tf.strings.unicode_script(tf.strings.unicode_decode(x, "UTF-8")),
    "bytes": lambda x: text.ByteSplitter().split_with_offsets(x),
    "pattern": lambda x: text.regex_split_with_offsets(x, r"\s+|\p{P}|\p{Han}", r"\p{P}|\p{Han}"),
    "anchored pattern": lambda x: text.regex_split_with_offsets(x, r"^a|e$|t"),
    "lines": lambda x: text.RegexSplitter().split_with_offsets(x),
    "word shapes": lambda x: [
        text.wordshape(x, text.WordShape.HAS_TITLE_CASE),
        text.coerce_to_structurally_valid_utf8(x),
    ],
    "ngrams": lambda x: text.ngrams(
        text.WhitespaceTokenizer().tokenize(x), 2, reduction_type=text.Reduction.STRING_JOIN
    ),
}


@pytest.mark.parametrize("name", SPLITTERS)
def test_splitters(name, check):
    # TF Text's patterns know an older Unicode than its other ops.
    check(SPLITTERS[name], texts=TEXTS + ILL_FORMED + (characters() if name != "pattern" else []))


def table():
    entries = tf.lookup.KeyValueTensorInitializer(VOCABULARY, range(len(VOCABULARY)), value_dtype=tf.int64)
    return tf.lookup.StaticVocabularyTable(entries, 1)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"token_out_type": tf.string, "unknown_token": None, "max_bytes_per_word": 9},
        {"token_out_type": tf.string, "split_unknown_characters": True, "max_chars_per_token": 3},
    ],
)
def test_wordpiece(options, check):
    tokenizer = text.WordpieceTokenizer(table(), **options)
    check(lambda x: tokenizer.tokenize_with_offsets(text.WhitespaceTokenizer().tokenize(x)), tokenizer)


@pytest.mark.parametrize("options", [{"lower_case": True}, {"normalization_form": "NFC", "keep_whitespace": True}])
def test_bert(options, check, tmp_path):
    (tmp_path / "vocabulary.txt").write_text("\n".join(VOCABULARY))
    tokenizer = text.BertTokenizer(str(tmp_path / "vocabulary.txt"), **options)
    check(lambda x: [tokenizer.tokenize_with_offsets(x), tokenizer.detokenize(tokenizer.tokenize(x))], tokenizer)


@pytest.mark.parametrize("out", [tf.int64, tf.string])
@pytest.mark.parametrize("options", [{}, {"max_bytes_per_word": 7}, {"no_pretokenization": True}])
def test_fast_wordpiece(options, out, check):
    tokenizer = text.FastWordpieceTokenizer(VOCABULARY, token_out_type=out, **options)
    words = text.WhitespaceTokenizer().tokenize if "no_pretokenization" in options else tf.identity
    check(lambda x: tokenizer.tokenize_with_offsets(words(x)))


def test_fast_bert_both_ways(check):
    tokenizer = text.FastBertTokenizer(VOCABULARY, lower_case_nfd_strip_accents=True, support_detokenization=True)
    check(
        lambda x: [tokenizer.tokenize_with_offsets(x), tokenizer.detokenize(tf.cast(tokenizer.tokenize(x), tf.int32))]
    )


def trained(**options):
    model = io.BytesIO()
    options = {"vocab_size": 400, "hard_vocab_limit": False, "minloglevel": 2} | options
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(LINES + AWKWARD[2:5]), model_writer=model, **options
    )
    return model.getvalue()


TRAININGS = [
    {},
    {"user_defined_symbols": ["<sep>", "ing"], "add_dummy_prefix": False},
    {
        "byte_fallback": True,
        "vocab_size": 600,
        "remove_extra_whitespaces": False,
        "normalization_rule_name": "identity",
    },
    {"treat_whitespace_as_suffix": True, "normalization_rule_name": "nmt_nfkc_cf"},
]


@pytest.mark.parametrize("options", TRAININGS)
@pytest.mark.parametrize("algorithm", ["unigram", "bpe", "word", "char"])
@pytest.mark.parametrize("form", [{}, {"out_type": tf.string, "add_bos": True, "add_eos": True, "reverse": True}])
def test_sentencepiece(algorithm, options, form, check):
    tokenizer = text.SentencepieceTokenizer(trained(model_type=algorithm, **options), **form)

    def function(x):
        names = tokenizer.id_to_string(tf.range(tokenizer.vocab_size()))
        ids = tf.strings.unicode_decode(x, "UTF-8") * 7 % tokenizer.vocab_size()
        back = [tokenizer.detokenize(each) for each in (tokenizer.tokenize(x), tf.gather(names, ids) if form else ids)]
        return [tokenizer.tokenize_with_offsets(x), back, names, tokenizer.string_to_id(x)]

    check(function, tokenizer)


@pytest.mark.parametrize("options", TRAININGS[:2] + [{"remove_extra_whitespaces": False}])
@pytest.mark.parametrize("framed", [False, True])
def test_fast_sentencepiece(options, framed, check):
    tokenizer = text.FastSentencepieceTokenizer(trained(**options), reverse=framed, add_bos=framed, add_eos=framed)
    check(lambda x: [tokenizer.tokenize(x), tokenizer.detokenize(tokenizer.tokenize(x))])


@pytest.mark.parametrize("trimmer", [text.RoundRobinTrimmer, text.WaterfallTrimmer, text.ShrinkLongestTrimmer])
def test_trimmers_and_what_packs_their_segments(trimmer, check):
    def function(x):
        segments = [tf.strings.unicode_decode(tf.roll(x, shift, 0), "UTF-8") for shift in (0, 1, 5)]
        trimmed = [[trimmer(budget).trim(segments), trimmer(budget).generate_mask(segments)] for budget in (1, 10, 40)]
        ids, kinds = text.combine_segments(trimmed[1][0], 101, 102)
        return [trimmed, text.pad_model_inputs(ids, 16), text.pad_model_inputs(kinds, 16)]

    check(function)


def test_sampled_pieces_are_refused(tenrace, tmp_path):
    tokenizer = text.SentencepieceTokenizer(trained(), nbest_size=-1)
    model = saved(tokenizer.tokenize, tmp_path, tokenizer)
    assert "nbest_size=0" in refusal(tenrace, model, encoded(TEXTS), tmp_path)
