"""The PyTorch back end beside ONNX Runtime, operator by operator."""

import numpy as np
import onnx
import pytest
import torch

from signqa.backends.graph import open_session
from signqa.backends.pytorch.operators import OPERATORS
from signqa.backends.pytorch.program import Program
from signqa.errors import BadBundle
from signqa.runtime import CPU, Runtime

RNG = np.random.default_rng(0)
SHAPE = 2, 4, 5, 6
WEIGHTS = {
    **{name: RNG.uniform(0.5, 2, size).astype("f") for name, size in (("four", 4), ("six", 6))},
    "kernel": RNG.normal(size=(4, 2, 2, 3)).astype("f"),
    "mask": RNG.normal(size=(5, 5)).astype("f"),
    "corners": np.float32([[0, 0, 8, 8], [1, 1, 9, 8], [5, 4, 14, 11]]),
    "overlap": np.float32([0.5]),
    **{"three": [3], "owners": [1, 0, 1], "by_three": [1, -1, 3], "first": [0]},
    "half": np.float32(0.5),
    "zoom": np.float32([1, 1, 2, 2]),
    **{"zero": 0, "two": 2, "k": [2], "one": [1], "back": [-2], "far": [-99], "last": [-1]},
    **{"ends": [0, -1], "size": [2, 4, 7, 9], "rows": [0, 0, -1], "pads": [0, 0, 1, 0, 0, 0, 2, 1]},
    **{
        "pairs": [[1, -1], [0, 2]],
        "spots": [[[[-1, 0]]]],
        "parts": [1, 3],
        "wide": [3, 1, 1, 1, 1],
    },
}
UNARY = "Abs Ceil Cos Elu Erf Exp Floor Gelu HardSigmoid HardSwish Identity LeakyRelu LogSoftmax"
UNARY += " Neg Reciprocal Relu Round Sigmoid Sign Sin Softmax Softplus Tanh GlobalAveragePool"
UNARY += " Transpose Flatten ReduceL2 IsNaN"
BINARY = "Add Div Equal Greater GreaterOrEqual Less LessOrEqual Max Min Mul Sub Sum"
CASES = [
    *(f"r = {name}(x)" for name in UNARY.split()),
    *(f"r = {name}(x, six)" for name in BINARY.split()),
    *(f"a = Abs(x)  r = {name}" for name in ("Log(a)", "Sqrt(a)", "Pow(a, half)")),
    *(f"a = Less(x, half)  b = Not(a)  r = {name}(a, b)" for name in ("And", "Or", "Xor")),
    *(f"r = Reduce{name}(x, ends)" for name in ("LogSumExp", "Max", "Mean", "Min", "Sum")),
    *(f"a = Mul(x, six)  i = Cast<to=7>(a)  r = {name}(i, back)" for name in ("Div", "Mod")),
    "r = ArgMax<axis=2, keepdims=0>(x)",
    "a = Sign(x)  r = ArgMin<axis=-1, select_last_index=1>(a)",
    "a = Less(x, half)  r = Where(a, x, six)",
    "a = CastLike(two, x)  r = Clip(x, half, a)",
    'r = Clip(x, "", half)',
    "r = CumSum<exclusive=1, reverse=1>(x, two)",
    "v, r = TopK(x, k)",
    "a = Sign(x)  v, r = TopK<axis=1>(a, one)",
    "s = Shape<start=1>(x)  c = ConstantOfShape<value=float[1]{3}>(s)  r = Add(x, c)",
    "s = Shape(x)  n = Gather(s, two)  c = Range(zero, n, two)  r = Gather<axis=-2>(x, c)",
    "s = Size(x)  n = Cast<to=1>(s)  r = Div(x, n)",
    "r = Reshape(x, rows)",
    "a = Unsqueeze(x, ends)  r = Squeeze(a, last)",
    "r = Expand(x, wide)",
    "a = Unsqueeze(x, one)  r = Tile(a, wide)",
    "a, b = Split<axis=1>(x, parts)  r = Concat<axis=1>(b, a)",
    "a, r = Split<axis=2, num_outputs=2>(x)",
    "r = Slice(x, one, last, k, k)",
    "r = Slice(x, back, far, last, back)",
    "r = Pad(x, pads, half)",
    'r = Pad<mode="edge">(x, pads)',
    "r = Trilu<upper=0>(x, two)",
    "r = Gather<axis=1>(x, pairs)",
    "r = Gather<axis=3>(x, two)",
    "r = GatherElements<axis=3>(x, spots)",
    "r = GatherND(x, ends)",
    "r = GatherND<batch_dims=1>(x, pairs)",
    "a = GatherND(x, pairs)  b = Neg(a)  r = ScatterND(x, pairs, b)",
    'a = GatherElements(x, spots)  r = ScatterElements<axis=3, reduction="add">(x, spots, a)',
    "r = MatMul(mask, x)",
    "a = Flatten<axis=3>(x)  r = Gemm<transA=1, alpha=0.5>(a, a, six)",
    'r = Einsum<equation="abcd,d->ca">(x, six)',
    "r = LayerNormalization(x, six, six)",
    "r = RMSNormalization(x, six)",
    "r = BatchNormalization(x, four, four, four, four)",
    "r = InstanceNormalization(x, four, four)",
    "r = Attention<scale=1.0>(x, x, x, mask)",
    "a = Reshape(x, rows)  r = Attention<q_num_heads=3, kv_num_heads=3, is_causal=1>(a, a, a)",
    "r = Conv<group=2, pads=[1, 0, 0, 2], dilations=[2, 1]>(x, kernel, four)",
    'r = Conv<group=2, auto_pad="SAME_UPPER", strides=[2, 2]>(x, kernel)',
    "r = ConvTranspose<strides=[2, 2], pads=[1, 0, 0, 1]>(x, kernel)",
    "r = MaxPool<kernel_shape=[2, 3], pads=[0, 1, 1, 0]>(x)",
    "r = AveragePool<kernel_shape=[3, 3], pads=[1, 1, 1, 1], strides=[2, 2]>(x)",
    'r = Resize<coordinate_transformation_mode="asymmetric", nearest_mode="floor">(x, "", zoom)',
    'r = Resize<mode="linear">(x, "", "", size)',
    "g = Slice(x, one, three, last)  r = GridSample(x, g)",
]
# The host must see values for these, so they are never replayed.
UNPLANNED = [
    "a = Relu(x)  r = NonZero(a)",
    "r = RoiAlign<output_height=2, output_width=2, spatial_scale=0.5>(x, corners, owners)",
    "a = Reshape(x, by_three)  b = Unsqueeze(corners, first)"
    "  r = NonMaxSuppression(b, a, k, overlap)",
]


@pytest.fixture
def backend():
    return "torch"


@pytest.fixture
def write_case(write_graph):
    def write(body):
        opset = 21 if "RoiAlign" in body else 23  # ONNX Runtime lacks its newest form
        used = {name: value for name, value in WEIGHTS.items() if name in body}
        path = write_graph(
            f"(float[a, b, c, d] x) => (y) {{ {body}  y = Cast<to=1>(r) }}", opset, **used
        )
        proto = onnx.load(path)  # the text form cannot leave an output's rank open
        proto.graph.output[0].type.tensor_type.elem_type = onnx.TensorProto.FLOAT
        onnx.save(proto, path)
        return path

    return write


def test_operators_agree_when_run_planned_and_replayed(write_case, device, subtests):
    for body in (*CASES, *UNPLANNED):
        with subtests.test(body):
            compare(write_case(body), device, body in CASES)


def compare(path, device, plannable):
    rng = np.random.default_rng(1)
    theirs, ours = open_session(path, CPU), open_session(path, Runtime(device, "fp32", "torch"))
    ours.fixed_shapes = True
    for _ in range(3):
        feed = {"x": rng.normal(size=SHAPE)}
        got, wanted = ours.run(feed)["y"], theirs.run(feed)["y"]
        np.testing.assert_allclose(got, wanted, rtol=1e-4, atol=1e-4, strict=True)
    # Tensors on this device have no contents, so the host cannot have looked at any.
    program = Program(path, None, torch.device("meta"), torch.float16)
    feed = {"x": torch.empty(SHAPE, device="meta")}
    assert program.plannable == plannable
    if plannable:
        assert program.follow(program.run(feed)[1], feed)["y"].shape == got.shape


def test_every_operator_is_tried():
    elsewhere = {"QuantizeLinear", "MatMulIntegerToFloat"}
    text = " ".join([*CASES, *UNPLANNED])
    assert {x for x in OPERATORS if f" {x}(" not in text and f" {x}<" not in text} == elsewhere


@pytest.mark.parametrize("body", ["r = Det(x)", "r = Attention<softcap=2.0>(x, x, x)"])
def test_what_is_not_supported_is_refused_on_loading(write_case, body):
    with pytest.raises(BadBundle, match="only --backend onnx"):
        open_session(write_case(body), Runtime("cpu", "fp32", "torch"))
