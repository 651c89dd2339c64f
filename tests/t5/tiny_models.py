"""T5 answerers with a few random weights, made in milliseconds."""

import torch
from tokenizers import Tokenizer, decoders, models, pre_tokenizers
from transformers import T5Config, T5ForConditionalGeneration

from export.t5.checkpoint import Trained
from export.t5.model_kinds import MODELS
from signqa.generating.inputs import InputBuilder, InputSpec
from signqa.reading.alphabet import ALPHABET

WIDTHS = {"vit": 8, "words": 12, "regions": 8}
QFORMER = {"hidden_size": 16, "num_attention_heads": 2, "intermediate_size": 24}
QFORMER |= {"num_hidden_layers": 3, "encoder_hidden_size": 12}
_WORDS = "phở bún cơm chè đỏ xanh vàng đen trái phải xe bên nào màu gì món sáng biển quán tên"


def tiny_tokenizer():
    """Some whole words, and every letter."""
    controls = ["<pad>", "</s>", "<unk>"]
    pieces = [(token, 0.0) for token in controls] + [(f"▁{x}", -1.0) for x in _WORDS.split()]
    pieces += [(letter, -5.0) for letter in ALPHABET.replace(" ", "") + "▁"]
    tokenizer = Tokenizer(models.Unigram(pieces, 2, False))
    tokenizer.pre_tokenizer, tokenizer.decoder = pre_tokenizers.Metaspace(), decoders.Metaspace()
    tokenizer.add_special_tokens(controls)
    return tokenizer


def tiny_t5(tied=True, more_tokens=0, layers=2):
    """Untied is the form of ViT5-large and Flan-T5."""
    config = T5Config(
        vocab_size=tiny_tokenizer().get_vocab_size() + more_tokens,
        d_model=32,
        d_kv=8,
        d_ff=48,
        num_layers=layers,
        num_heads=4,
        feed_forward_proj="relu" if tied else "gated-gelu",
        tie_word_embeddings=tied,
        decoder_start_token_id=0,
        attn_implementation="eager",
    )
    t5 = T5ForConditionalGeneration(config)
    if not tied:
        t5.lm_head.weight = torch.nn.Parameter(0.3 * torch.randn_like(t5.shared.weight))
    return t5.eval()


def save_tiny_t5(folder, **form):
    t5 = tiny_t5(**form)
    t5.save_pretrained(folder)
    tiny_tokenizer().save(str(folder / "tokenizer.json"))
    return t5


def tiny_trained(kind, seed=0, tied=False, **settings):
    torch.manual_seed(seed)
    spec = InputSpec(**{"kind": kind, "widths": WIDTHS, "answer_tokens": 8} | settings)
    tokenizer = tiny_tokenizer()
    tokenizer.add_special_tokens(["<c>"] * (kind == "sal"))
    sizes = {"queries": 3, **QFORMER} if kind == "blip2" else {}
    model = MODELS[kind](tiny_t5(tied, kind == "sal"), spec, **sizes)
    return Trained(model.eval(), InputBuilder(spec, tokenizer), dict.fromkeys(spec.roles))
