"""Each family and its heads against transformers: real checkpoints, and the gradients of small models."""

from unittest import mock

import numpy as np
import pytest
import torch
import transformers as hf
from sentence_transformers import SentenceTransformer

import tinyct
from helpers import ROWS, TEXTS, data_for, tiny_encoder
from tinyct import Encoder, nn, tasks
from tinyct.models.architectures.xl_memory import read_chunks
from tinyct.models.checkpoints.transformers_folder import hf_layout, hf_name
from tinyct.models.sequence_classification import class_logits
from tinyct.nn.batch import Batch
from tinyct.nn.block import Encoded
from tinyct.nn.module import walk
from tinyct.objectives import OBJECTIVES
from tinyct.objectives.pretraining.xlnet import two_streams
from tinyct.text.long_text import Shortening

pytestmark = pytest.mark.filterwarnings("ignore::tinyct.errors.TinyctWarning")
VARIED = [TEXTS[2], "Škoda  Ōsaka <pad> crème 😀", "一个男人在弹吉他。", " ".join(TEXTS * 2)]


def token_logits(encoder, batch, target=None):
    """From the masked language model's head, or from the decoder reading `target`."""
    states, tokens = encoder.transformer(batch), encoder.transformer.tokens
    if decoder := encoder.heads.get("decoder"):
        return decoder(
            decoder.states(Batch.pack([[0, *target[:-1]]]), Encoded(states, batch.offsets), tokens), tokens
        )
    return encoder.heads["mlm"](states, tokens)


@pytest.mark.parametrize(
    "name, kind",
    [
        ("FacebookAI/roberta-base", hf.AutoModelForMaskedLM),
        ("FacebookAI/xlm-roberta-base", hf.AutoModelForMaskedLM),
        ("albert/albert-base-v2", hf.AutoModelForMaskedLM),
        ("distilbert/distilbert-base-uncased", hf.AutoModelForMaskedLM),
        ("sentence-transformers/all-mpnet-base-v2", hf.AutoModel),
        ("google-t5/t5-small", hf.AutoModelForSeq2SeqLM),
        ("google/flan-t5-small", hf.AutoModelForSeq2SeqLM),
    ],
)
@torch.no_grad()
def test_real_checkpoints_give_the_same_ids_states_and_loss(name, kind):
    ours, theirs, tokenizer = (
        Encoder.load(name),
        kind.from_pretrained(name),
        hf.AutoTokenizer.from_pretrained(name),
    )
    for text in VARIED:
        ids = ours.tokenizer.encode(text)
        assert ids == tokenizer(text)["input_ids"]
        labels = {"labels": torch.tensor([ids[::-1]])} if ours.heads else {}
        want = theirs(torch.tensor([ids]), output_hidden_states=True, **labels)
        states = want.get("hidden_states") or want.encoder_hidden_states
        for got, expected in zip(ours.transformer.states(Batch.pack([ids])), states, strict=True):
            np.testing.assert_allclose(
                got.data, expected[0], rtol=0, atol=1e-4 * max(expected.abs().max(), 1)
            )
        if labels:
            loss = nn.cross_entropy(
                token_logits(ours, Batch.pack([ids]), ids[::-1]), targets=np.array(ids[::-1])
            )
            assert loss.item() == pytest.approx(want.loss.item(), rel=1e-4)


@pytest.mark.parametrize("name", ["sentence-transformers/all-mpnet-base-v2", "google-t5/t5-small"])
def test_real_checkpoints_give_the_same_vectors(name):
    expected = SentenceTransformer(name, device="cpu").encode(VARIED, batch_size=1)
    np.testing.assert_allclose(Encoder.load(name).encode(VARIED), expected, rtol=0, atol=1e-4)


SHAPE = {"vocab_size": 100, "hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2}
BERTISH = SHAPE | {"intermediate_size": 24, "max_position_embeddings": 60}
T5ISH = {"vocab_size": 100, "d_model": 16, "d_kv": 5, "d_ff": 24, "num_layers": 2, "num_heads": 3}
T5ISH |= {"num_decoder_layers": 3, "decoder_start_token_id": 0, "relative_attention_max_distance": 20}
XLNET = {"vocab_size": 100, "d_model": 16, "n_layer": 3, "n_head": 2, "d_inner": 24}
IDS = np.random.default_rng(0).integers(6, 100, 40).tolist()


def small(kind, settings, folder):
    """Their model with random weights, in float64, and ours from its files."""
    torch.manual_seed(0)
    theirs = kind(kind.config_class(**settings)).eval()
    for p in theirs.parameters():
        p.data += 0.1 * torch.randn(p.shape)
    theirs.save_pretrained(folder)
    tiny_encoder().tokenizer.save(folder)
    ours = Encoder.load(folder)
    for p in ours.parameters():
        p.data = p.data.astype(np.float64)
    return ours, theirs.double()


def assert_same_loss_and_gradients(ours, theirs, loss, expected):
    """Their T5 and XLNet do some steps in float32 whatever the weights."""
    loss.backward()
    expected.backward()
    assert loss.item() == pytest.approx(expected.item(), rel=1e-5)
    family, config, compared = ours.origin.family, ours.transformer.config, set()
    named = {key.removeprefix(family.prefix): p for key, p in theirs.named_parameters(remove_duplicate=False)}
    for head, module in {"": ours.transformer, **ours.heads}.items():
        for name, p in walk(module):
            key = hf_name(name, family, config, head)
            got = hf_layout(key, np.zeros(p.shape) if p.grad is None else p.grad, config.heads)
            np.testing.assert_allclose(
                got, 0 if named[key].grad is None else named[key].grad, atol=1e-5, err_msg=key
            )
            compared.add(named[key])
    assert compared >= {p for p in theirs.parameters() if p.grad is not None}


@pytest.mark.parametrize(
    "kind, settings",
    [
        (hf.BertForMaskedLM, BERTISH),
        (hf.RobertaForMaskedLM, BERTISH),
        (hf.CamembertForMaskedLM, BERTISH),
        (hf.MPNetForMaskedLM, BERTISH),
        (
            hf.AlbertForMaskedLM,
            BERTISH | {"embedding_size": 6, "num_hidden_layers": 4, "num_hidden_groups": 2},
        ),
        (hf.ElectraForMaskedLM, BERTISH | {"embedding_size": 6}),
        (hf.T5ForConditionalGeneration, T5ISH),
        (
            hf.T5ForConditionalGeneration,
            T5ISH | {"feed_forward_proj": "gated-gelu", "tie_word_embeddings": False},
        ),
    ],
)
def test_language_models_have_the_same_gradients(kind, settings, tmp_path):
    (ours, theirs), target = small(kind, settings, tmp_path), IDS[::-1]
    loss = nn.cross_entropy(token_logits(ours, Batch.pack([IDS]), target), targets=np.array(target))
    assert_same_loss_and_gradients(
        ours, theirs, loss, theirs(torch.tensor([IDS]), labels=torch.tensor([target])).loss
    )


@pytest.mark.parametrize("embedding_size", [6, 16])
def test_electras_discriminator_has_the_same_gradients(embedding_size, tmp_path):
    ours, theirs = small(hf.ElectraForPreTraining, BERTISH | {"embedding_size": embedding_size}, tmp_path)
    d, replaced = ours.heads["discriminator"](ours.transformer(Batch.pack([IDS]))), np.array(IDS) % 2
    loss = nn.cross_entropy(nn.concatenate(d * 0, d, axis=1), targets=replaced)
    assert_same_loss_and_gradients(
        ours, theirs, loss, theirs(torch.tensor([IDS]), labels=torch.tensor(replaced[None])).loss
    )


@pytest.mark.parametrize(
    "family", ["Bert", "DistilBert", "Roberta", "Camembert", "MPNet", "Albert", "Electra", "XLNet"]
)
def test_classifiers_have_the_same_gradients(family, tmp_path):
    settings = (XLNET if family == "XLNet" else BERTISH) | {"num_labels": 3}
    ours, theirs = small(getattr(hf, f"{family}ForSequenceClassification"), settings, tmp_path)
    segments = [0] * 15 + [1] * 25
    loss = nn.cross_entropy(class_logits(ours, Batch.pack([IDS], None, [segments])), targets=np.array([2]))
    given = {} if family in ("DistilBert", "MPNet") else {"token_type_ids": torch.tensor([segments])}
    assert_same_loss_and_gradients(
        ours, theirs, loss, theirs(torch.tensor([IDS]), labels=torch.tensor([2]), **given).loss
    )


def test_xlnet_carries_its_memory_from_chunk_to_chunk(tmp_path):
    ours, theirs = small(hf.XLNetLMHeadModel, XLNET, tmp_path)
    chunks = [IDS[start : start + 8] for start in range(0, 32, 8)]
    before, after = ours.tokenizer.special_token_counts
    mems = None
    with mock.patch.object(Shortening, "__call__", return_value=[(ids, None) for ids in chunks]):
        found = list(read_chunks(ours, "any text"))
    for ids, chunk in zip(chunks, found, strict=True):
        want = theirs.transformer.float()(torch.tensor([ids]), mems=mems, use_mems=True)
        mems = [x[-8:][before : 8 - after] for x in want.mems]
        np.testing.assert_allclose(chunk.states[-1].data, want.last_hidden_state[0].detach(), atol=1e-4)


@pytest.mark.parametrize("remembered", [0, 9])
def test_xlnet_with_a_permutation_mask_and_memory(remembered, tmp_path):
    ours, theirs = small(hf.XLNetLMHeadModel, XLNET, tmp_path)
    sinusoids = theirs.transformer.relative_positional_encoding
    theirs.transformer.relative_positional_encoding = lambda *a, **k: sinusoids(*a, **k).double()
    ids, before, order = np.array(IDS[:12]), np.array(IDS[12 : 12 + remembered]), np.array([7, 2, 10, 3])
    objective, sample = OBJECTIVES["xlnet"](), two_streams(ids, order, before, 0)
    objective.encoder, objective.config, objective.heads = (
        ours,
        ours.transformer.config,
        {"permuted": ours.heads["lm"]},
    )
    logits, answers = objective.predict([sample])["permuted"]

    rank = sample.extra.key_ranks[:12]
    hidden = torch.tensor((rank > 0) & (rank >= rank[:, None])).double()[None]
    mems = theirs(torch.tensor(before[None]), use_mems=True).mems if remembered else None
    want = theirs(
        torch.tensor(ids[None]),
        perm_mask=hidden,
        target_mapping=torch.eye(12).double()[None, order],
        mems=mems,
        labels=torch.tensor(ids[order][None]),
    )
    np.testing.assert_allclose(logits.data, want.logits[0].detach(), atol=1e-5)
    assert_same_loss_and_gradients(ours, theirs, nn.cross_entropy(logits, targets=answers), want.loss)


@pytest.mark.parametrize(
    "objective, settings",
    [
        *(
            (name, {})
            for name in (
                "bert",
                "roberta",
                "albert",
                "electra",
                "xlnet",
                "t5",
                "ernie2",
                "consert",
                "classify",
            )
        ),
        ("albert", {"share": "attention"}),
        ("simcse-supervised", {"pooling": "cls"}),
    ],
)
def test_what_was_trained_from_scratch_opens_whole_in_both(objective, settings, tmp_path):
    ours = tinyct.train(objective, data_for(objective), steps=3, out=tmp_path, **settings).model
    architecture = getattr(hf, hf.AutoConfig.from_pretrained(tmp_path).architectures[0])
    theirs, report = architecture.from_pretrained(tmp_path, output_loading_info=True)
    assert not report["missing_keys"] and not report["mismatched_keys"]
    expected = SentenceTransformer(str(tmp_path), device="cpu").encode(TEXTS)
    np.testing.assert_allclose(ours.encode(TEXTS), expected, rtol=0, atol=1e-4)
    if ours.heads.keys() & {"mlm", "decoder"}:
        ids = ours.tokenizer.encode(TEXTS[2])
        want = theirs(torch.tensor([ids]), **({"labels": torch.tensor([ids])} if objective == "t5" else {}))
        logits = want.logits if "logits" in want else want.prediction_logits
        np.testing.assert_allclose(
            token_logits(ours, Batch.pack([ids]), ids).data, logits[0].detach(), atol=1e-4
        )


@pytest.mark.parametrize(
    "name, pairs",
    [
        ("distilbert/distilbert-base-uncased-finetuned-sst-2-english", False),
        (None, True),
    ],
)
def test_predictions_are_the_pipelines(name, pairs, tmp_path):
    if not name:
        tinyct.train("classify", ROWS["labelled pair"], steps=20, out=(name := str(tmp_path)))
    texts = ROWS["pair"] if pairs else TEXTS
    want = hf.pipeline("text-classification", name)(
        [{"text": a, "text_pair": b} for a, b in texts] if pairs else texts
    )
    for got, expected in zip(tasks.predict(Encoder.load(name), texts), want, strict=True):
        assert got.label == expected["label"] and got.score == pytest.approx(expected["score"], abs=1e-4)


@pytest.mark.parametrize(
    "name, mask", [("google-bert/bert-base-uncased", "[MASK]"), ("FacebookAI/roberta-base", "<mask>")]
)
def test_blanks_are_filled_as_by_the_pipeline(name, mask):
    filled = tasks.fill_mask(Encoder.load(name), "The capital of France is [MASK].")
    want = hf.pipeline("fill-mask", name)(f"The capital of France is {mask}.")
    assert filled.candidates == [
        [(each["token_str"].strip(), pytest.approx(each["score"], abs=1e-4)) for each in want]
    ]
    assert filled.text.lower() == "the capital of france is paris."
