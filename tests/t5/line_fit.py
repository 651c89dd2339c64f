"""Fits a line through `fit_batches`. As a program, it is one of two processes."""

import os
import sys
from pathlib import Path

import torch

from training.loop import Hardware, Run, fit_batches, shuffled_batches, warm_then_decay


class Line(torch.nn.Linear):
    def __init__(self):
        torch.manual_seed(0)
        super().__init__(1, 1)
        self.seen, self.precisions = [], set()

    def forward(self, x):
        y = super().forward(x)
        self.seen += x[:, 0].tolist()
        self.precisions.add(y.dtype)
        return (y - x.square()).square().mean()


def fit_line(folder, model, minutes=None, validate=None, rate=0.05, **hardware):
    """Each round has batches of 5, 5 and 1, which two processes cannot share evenly."""
    return fit_batches(
        model,
        torch.optim.SGD(model.parameters(), rate, momentum=0.5),
        lambda _, rng: shuffled_batches(range(11), 5, rng),
        lambda items: {"x": torch.tensor(items)[:, None] / 16},
        Run(folder, 0, 3, 11, minutes),
        Hardware(**{"device": "cpu", "mixed": "no"} | hardware),
        warm_then_decay(),
        validate,
    )


if __name__ == "__main__":
    folder, line = Path(sys.argv[1]), Line()
    # Meeting through a file opens no port beyond loopback.
    rank = int(os.environ["RANK"])
    torch.distributed.init_process_group(
        "gloo", (folder / "meet").as_uri(), rank=rank, world_size=2
    )
    fit_line(folder, line, micro_batch=2, validate=lambda: 0)
    torch.save((line.state_dict(), line.seen), folder / f"result{rank}.pt")
    os._exit(0)  # this soon after training, Gloo's threads can abort a normal exit
