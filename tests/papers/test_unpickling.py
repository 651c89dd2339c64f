"""The restricted reader of `.npy` dictionaries."""

import io
import os
import pickle
import subprocess
import sys
from contextlib import suppress

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as npst

from featurestore.importing.found import BadFeatureFile
from featurestore.importing.layouts import read_dictionary
from featurestore.importing.unpickling import read_npy
from tests.papers import feature_files


def saved(content):
    np.save(file := io.BytesIO(), content)
    return file.getvalue()


def with_pickle(data):
    """A `.npy` file of objects with this pickle in it."""
    whole = saved({})
    return whole[: whole.index(b"\n") + 1] + data


class Call:
    def __init__(self, *reduced):
        self.reduced = reduced

    def __reduce__(self):
        return self.reduced


_TYPES = npst.integer_dtypes() | npst.floating_dtypes() | npst.boolean_dtypes()


@given(npst.arrays(_TYPES, npst.array_shapes(min_dims=0, min_side=0)), st.lists(st.text()))
def test_what_numpy_saves_reads_back(array, texts):
    content = {"rows": array, "columns": array.T, 3: (texts, {"n": np.float32(0.5)})}
    objects = {"objects": np.array(texts, object), "text": np.array(["phở", ""])}
    got = read_npy(saved(content | objects | {"scalars": [np.str_("bò"), np.str_("")]}))
    for name in "rows", "columns":
        np.testing.assert_array_equal(got.pop(name), content[name])
    assert got == {
        3: [texts, {"n": 0.5}],
        "objects": texts,
        "text": ["phở", ""],
        "scalars": ["bò", ""],
    }


def test_files_of_numpy_1_read_too():
    data = pickle.dumps(np.array({"x": np.arange(3), "y": np.int64(7)}), 3)
    got = read_npy(with_pickle(data.replace(b"numpy._core", b"numpy.core")))
    assert (got["x"].tolist(), got["y"]) == ([0, 1, 2], 7)


def test_tensors_are_read_without_pytorch(tmp_path):
    whole = torch.arange(24.0).view(4, 6)
    tensors = [whole, whole.T, whole[1:, ::2], whole[2, 3], whole[:0], whole[:1].expand(3, 6)]
    tensors += [whole.half(), whole.bfloat16(), whole.long(), torch.nn.Parameter(whole)]
    np.save(tmp_path / "1.npy", {"tensors": tensors})
    script = (
        "import sys; sys.modules['torch'] = None;"
        "from featurestore.importing.unpickling import read_npy;"
        "print([x.astype(float).tolist() for x in read_npy(sys.stdin.buffer.read())['tensors']])"
    )
    with (tmp_path / "1.npy").open("rb") as file:
        printed = subprocess.check_output([sys.executable, "-c", script], stdin=file, text=True)
    assert printed.strip() == str([tensor.double().tolist() for tensor in tensors])


def test_a_file_that_tries_to_run_code_is_refused(tmp_path):
    mark = str(tmp_path / "ran")
    direct = Call(os.mkdir, (mark,))
    traps = [
        direct,
        Call(eval, (f"open({mark!r}, 'w')",)),
        Call(np.save, (mark, 1)),
        Call(torch.storage._load_from_bytes, (pickle.dumps(direct),)),  # a pickle in a pickle
    ]
    for trap in traps:
        with pytest.raises(BadFeatureFile, match=r"would run .* no code from a file is run"):
            read_npy(saved(feature_files.words(texts=[trap])))
    assert not list(tmp_path.iterdir())


def test_a_file_cannot_reach_past_its_own_bytes():
    rebuild, (storage, *_) = torch.ones(4).__reduce_ex__(4)
    for content in (
        Call(np.ndarray, ((1,), "O", b"AAAAAAAA")),
        Call(rebuild, (storage, 1, (4,), (1,), False, {})),
        Call(rebuild, (storage, 0, (2,), (-1,), False, {})),
        Call(rebuild, (storage, 0, (10**6, 10**6), (0, 0), False, {})),
        [np.zeros(10**5)] * 1000,
    ):
        with pytest.raises(BadFeatureFile):
            read_npy(saved({"x": content}))
    with pytest.raises(BadFeatureFile, match="damaged"):
        read_npy(with_pickle(b"\x80\x03" + b"G12345678" * 3 + b"r\xff\xff\xff\x7f."))  # a far slot


@given(st.data())
def test_a_damaged_file_is_read_or_refused(data):
    content = feature_files.words(2) | feature_files.regions(2, grid_features=0, grid_boxes=0)
    file = bytearray(saved(content | {"region_boxes": torch.ones(2, 4)}))
    file[data.draw(st.integers(0, len(file) - 1))] = data.draw(st.integers(0, 255))
    with suppress(BadFeatureFile):
        assert all(found.to_arrays() for found in read_dictionary(read_npy(bytes(file))))
    with pytest.raises(BadFeatureFile):
        read_npy(saved(content)[: data.draw(st.integers(0, 500))])
