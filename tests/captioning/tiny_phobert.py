"""A PhoBERT with random weights, in the published one's files."""

from collections import Counter
from itertools import pairwise

TEXT = (
    "cửa_hàng này tên là gì ? số điện_thoại địa_chỉ ở đâu , sinh_viên quán phở bò hoàng_gia hoà "
    "màu của con mèo có bao_nhiêu hình nào nguyễn_huệ quận 1 25 0903 456 789 đt : nhà thuốc"
)


def learn_codes(rounds=60):
    """fastBPE's merges for `TEXT`, and the pieces that are left at the end."""
    words, merges = [[*word[:-1], word[-1] + "</w>"] for word in TEXT.split()], []
    for _ in range(rounds):
        first, second = Counter(p for word in words for p in pairwise(word)).most_common(1)[0][0]
        merges.append(f"{first} {second}")
        spaced = (f" {'  '.join(word)} " for word in words)
        words = [w.replace(f" {first}  {second} ", f" {first}{second} ").split() for w in spaced]
    kept = {p.removesuffix("</w>") if "</w>" in p else p + "@@" for word in words for p in word}
    return merges, sorted(kept | {letter + end for letter in "aehnotu" for end in ("", "@@")})


def save_phobert(folder, layers=2):
    import torch
    from transformers import RobertaConfig, RobertaForMaskedLM

    merges, pieces = learn_codes()
    config = RobertaConfig(
        vocab_size=len(pieces) + 5,
        hidden_size=16,
        num_hidden_layers=layers,
        num_attention_heads=2,
        intermediate_size=32,
        max_position_embeddings=258,
        type_vocab_size=1,
        initializer_range=0.3,
        tokenizer_class="PhobertTokenizer",
    )
    torch.manual_seed(0)
    RobertaForMaskedLM(config).save_pretrained(folder)
    (folder / "vocab.txt").write_text("".join(f"{piece} 1\n" for piece in pieces), "utf-8")
    (folder / "bpe.codes").write_text("".join(f"{merge} 1\n" for merge in merges), "utf-8")
    return folder
