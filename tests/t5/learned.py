"""A SaL and a BLIP-2 that the commands train on the toy corpus, and export."""

import torch
from typer.testing import CliRunner

from export import command as export
from tests.t5.tiny_models import save_tiny_t5
from tests.t5.toy_corpus import fill_store, train, write_gold

SEEN, UNSEEN = range(96), range(96, 120)
KINDS = {"sal": ["--epochs", 22], "blip2": ["--epochs", 18, "--queries", 2, "--qformer-layers", 1]}
# For a server that starts in the folder.
SERVED = [part for kind in KINDS for part in ("--model", f"{kind}={kind}-bundle")]


def learn(folder):
    """Leaves `store`, and `KIND` and `KIND-bundle` for each kind."""
    fill_store(folder / "store", [*SEEN, *UNSEEN])
    torch.manual_seed(0)
    save_tiny_t5(folder / "t5", layers=1)
    shared = ["--store", folder / "store", "--t5", folder / "t5", "--mixed-precision", "no"]
    shared += ["--from-scratch", "--rate", 0.02, "--dropout", 0, "--batch", 16]
    for kind, options in KINDS.items():
        gold = write_gold(folder / "gold.jsonl", SEEN, kind)
        train(kind, gold, "-o", folder / kind, *shared, *options)
        command = [kind, str(folder / kind), "-o", str(folder / f"{kind}-bundle")]
        result = CliRunner().invoke(export.app, command, catch_exceptions=False)
        assert result.exit_code == 0, result.output
    return folder
