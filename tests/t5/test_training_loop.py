"""The loop that runs through accelerate."""

import os
import subprocess
import sys
from copy import deepcopy

import pytest
import torch

from signqa.errors import SignqaError
from tests.t5 import line_fit
from tests.t5.line_fit import Line, fit_line


def test_two_processes_and_small_micro_batches_take_the_steps_of_one(tmp_path):
    shared = {"WORLD_SIZE": "2", "MASTER_ADDR": "127.0.0.1", "GLOO_SOCKET_IFNAME": "lo"}
    processes = [
        subprocess.Popen(
            [sys.executable, "-P", line_fit.__file__, tmp_path],
            env=os.environ | shared | {"RANK": rank, "LOCAL_RANK": rank, "OMP_NUM_THREADS": "1"},
        )
        for rank in "01"
    ]
    try:
        assert [process.wait(180) for process in processes] == [0, 0]
    finally:
        for process in processes:
            process.kill()
    fit_line(tmp_path / "alone", alone := Line())
    weights, seen = torch.load(tmp_path / "result0.pt")
    torch.testing.assert_close(weights, alone.state_dict())
    assert (len(seen), len(alone.seen)) == (3 * 7, 3 * 11)
    assert not (tmp_path / "result1.pt").exists()


def test_the_best_round_is_kept_across_pauses(tmp_path):
    rounds = []

    def validate():
        rounds.append(deepcopy(model.state_dict()))
        return [1, 3, 2][len(rounds) - 1]

    for finished in False, False, True:
        model = Line()
        assert fit_line(tmp_path, model, 0, validate) == finished
    torch.testing.assert_close(model.state_dict(), rounds[1], atol=0, rtol=0)
    assert not torch.equal(rounds[1]["bias"], rounds[2]["bias"])


def test_mixed_precision_computes_in_bfloat16_and_only_while_training(tmp_path):
    fit_line(tmp_path, model := Line(), mixed="bf16")
    assert model.precisions == {torch.bfloat16}
    model(torch.ones(1, 1))
    assert model.precisions == {torch.bfloat16, torch.float32}


def test_a_run_that_diverges_keeps_no_checkpoint_and_a_damaged_one_is_named(tmp_path):
    with pytest.raises(SignqaError, match="lower the rate"):
        fit_line(tmp_path, Line(), rate=1e30)
    checkpoint = tmp_path / "checkpoint.pt"
    assert not checkpoint.exists()
    checkpoint.write_bytes(b"PK")
    with pytest.raises(SignqaError, match="damaged"):
        fit_line(tmp_path, Line())
    torch.save({"epoch": 3}, checkpoint)
    with pytest.raises(SignqaError, match="did not make"):
        fit_line(tmp_path, Line())


def test_a_full_disk_is_named_and_the_last_checkpoint_still_resumes(tmp_path):
    fit_line(tmp_path, Line(), minutes=0)
    (part := tmp_path / "checkpoint.part").symlink_to("/dev/full")
    with pytest.raises(SignqaError, match="disk may be full"):
        fit_line(tmp_path, Line())
    part.unlink()
    assert fit_line(tmp_path, model := Line())
    assert len(model.seen) == 2 * 11
