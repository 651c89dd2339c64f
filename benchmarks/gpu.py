"""Decoding at ViT5-base's size beside batched `generate`, and the built-in models, on a GPU.

It needs no network and no Ray. The T5 has seeded random weights, so every answer is run to the
same length, and there are no drafts: they would help signqa only. The last line of output is JSON.
"""

import argparse
import copy
import string
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from tokenizers import Tokenizer
from tokenizers.models import BPE
from transformers import T5Config, T5ForConditionalGeneration

from benchmarks.common import EXAMPLES, report
from export.t5.bundle import save_answerer
from export.t5.checkpoint import Trained
from export.t5.model import T5Answerer
from signqa import images
from signqa.answering.answerer import Answerer
from signqa.backends import cuda
from signqa.backends.graph import photos_at_once
from signqa.batching import batches
from signqa.generating.answerer import GenerativeAnswerer
from signqa.generating.greedy import Greedy
from signqa.generating.inputs import InputBuilder, InputSpec, NamedArrays, stack
from signqa.reading.reader import Reader
from signqa.runtime import Runtime

SIZES = {
    "base": {"vocab_size": 36096, "d_model": 768, "d_ff": 3072, "num_layers": 12, "num_heads": 12},
    "tiny": {"vocab_size": 256, "d_model": 64, "d_ff": 128, "num_layers": 2, "num_heads": 2},
}
PRECISIONS = {"onnx": "fp16", "torch": "bf16"}
PAD, NO_END = 0, -1
ANSWER_TOKENS, INPUT_TOKENS = 16, (32, 97)
BATCH = 128  # as many answers as the decoding loop holds on a GPU

Engine = Callable[[Sequence[NamedArrays]], list[list[int]]]


def seeded_t5(size: str) -> Trained:
    torch.manual_seed(0)
    config = T5Config(**SIZES[size], decoder_start_token_id=PAD, dropout_rate=0)
    t5, spec = T5ForConditionalGeneration(config).eval(), InputSpec(kind="text")
    # With tied weights, a random model says one token for ever.
    t5.lm_head.weight = torch.nn.Parameter(torch.randn_like(t5.lm_head.weight))
    pieces = ["<pad>", "</s>", "<unk>", *string.printable]
    tokenizer = Tokenizer(BPE({x: n for n, x in enumerate(pieces)}, [], unk_token="<unk>"))
    tokenizer.add_special_tokens(pieces[:3])
    return Trained(T5Answerer(t5, spec), InputBuilder(spec, tokenizer), {})


def seeded_inputs(count: int, vocabulary: int) -> list[NamedArrays]:
    """In order of length, which spares `generate` most of its padding."""
    rng = np.random.default_rng(0)
    rows = [rng.integers(3, vocabulary, n) for n in sorted(rng.integers(*INPUT_TOKENS, count))]
    return [{"ids": ids, "mask": np.ones_like(ids)} for ids in rows]


@torch.inference_mode()
def generate(t5: Any, inputs: Sequence[NamedArrays]) -> list[list[int]]:
    answers = []
    for batch in batches(inputs, BATCH):
        ids, mask = (torch.as_tensor(x, device=t5.device) for x in stack(batch).values())
        said = t5.generate(
            ids, attention_mask=mask, max_new_tokens=ANSWER_TOKENS, eos_token_id=None
        )
        answers += said[:, 1:].tolist()
    return answers


def decode(answerer: GenerativeAnswerer, inputs: Sequence[NamedArrays]) -> list[list[int]]:
    """As the server does it: each batch is encoded while the loop decodes the last."""
    searches, futures = [], []
    for batch in batches(inputs, BATCH):
        for source in answerer.encoder().run(batch):
            searches.append(Greedy(PAD, NO_END, ANSWER_TOKENS))
            futures.append(answerer.loop().submit(source, searches[-1], bool))
    for future in futures:
        future.result()
    return [search.tokens for search in searches]


def rate(work: Callable[[Sequence[Any]], list[Any]], items: Sequence[Any]) -> tuple[float, Any]:
    """Items a second, and the results. Two rounds before it pay for new shapes and captures."""
    for _ in range(3):
        start = time.perf_counter()
        results = work(items)
    return len(items) / (time.perf_counter() - start), results


def row(task: str, engine: str, speed: float, agreement: float | None = None) -> dict[str, object]:
    same = None if agreement is None else round(agreement, 3)
    return {"task": task, "engine": engine, "per_second": round(speed, 1), "agreement": same}


def decoding_rows(
    name: str, engine: Engine, inputs: Sequence[NamedArrays], wanted: list[list[int]]
) -> list[dict[str, object]]:
    """Agreement is the share of tokens that are fp32's. Random weights make many near ties."""
    speed, answers = rate(engine, inputs)
    alone, _ = rate(lambda some: [engine([x]) for x in some], inputs[:: max(1, len(inputs) // 8)])
    agreement = float(np.equal(answers, wanted).mean())
    return [row("T5, batched", name, speed, agreement), row("T5, one at a time", name, alone)]


def built_in_rows(name: str, runtime: Runtime, count: int) -> list[dict[str, object]]:
    photo = images.decode((EXAMPLES / "sign.jpg").read_bytes())
    copies = min(1 + count // 4, 4 * photos_at_once(runtime))
    reading, [found, *_] = rate(Reader(None, runtime).read, [photo] * copies)
    answering, _ = rate(Answerer(None, runtime).answer, [(found, "Số điện thoại là gì?")] * count)
    return [row("reader", name, reading), row("built-in answerer", name, answering)]


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=["cuda", "cpu"], default="cuda")
    parser.add_argument("--backend", choices=PRECISIONS, nargs="+", default=list(PRECISIONS))
    parser.add_argument("--size", choices=SIZES, default="base")
    parser.add_argument("--questions", type=int, default=1024)
    parser.add_argument("--only-t5", action="store_true", help="leave the built-in models out")
    args = parser.parse_args(arguments)
    # The baseline needs PyTorch on the card, whichever back end is timed.
    for backend in ("torch", *args.backend) if args.device == "cuda" else ():
        if cause := cuda.obstacle(backend):
            sys.exit(f"{backend} cannot use a GPU: {cause}")

    trained = seeded_t5(args.size)
    inputs = seeded_inputs(args.questions, SIZES[args.size]["vocab_size"])
    rows, t5 = [], copy.deepcopy(trained.model.t5).to(args.device)
    wanted = generate(t5, inputs)
    for name, dtype in ("fp32", torch.float32), ("bf16", torch.bfloat16):
        rows += decoding_rows(f"generate {name}", partial(generate, t5.to(dtype)), inputs, wanted)
    del t5
    with tempfile.TemporaryDirectory() as folder:
        save_answerer(trained, Path(folder), ["fp16"])
        for backend in args.backend:
            runtime = Runtime(args.device, PRECISIONS[backend], backend)
            name, ours = (
                f"signqa {backend} {runtime.precision}",
                GenerativeAnswerer(Path(folder), runtime),
            )
            rows += decoding_rows(name, partial(decode, ours), inputs, wanted)
            rows += [] if args.only_t5 else built_in_rows(name, runtime, args.questions)

    def best(maker: str) -> float:
        batched = (x for x in rows if x["task"] == "T5, batched")
        return max(x["per_second"] for x in batched if x["engine"].startswith(maker))

    report(
        sorted(rows, key=lambda x: x["task"]),
        device=torch.cuda.get_device_name() if args.device == "cuda" else "cpu",
        size=args.size,
        vs_generate=round(best("signqa") / best("generate"), 2),
    )


if __name__ == "__main__":
    main()
