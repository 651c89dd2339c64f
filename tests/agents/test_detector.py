"""The open-vocabulary detector, on a Grounding DINO with a few random weights."""

import pytest

from signqa.errors import BadBundle
from tests.agents.scripted import FAILED


def save_tiny_detector(folder):
    import torch
    import transformers as hf

    # The model finds the ends of names by BERT's own ids.
    words = {f"[unused{n}]": n for n in range(1040) if n not in (0, 100, 101, 102, 103, 1012, 5)}
    words |= {"[PAD]": 0, "[UNK]": 100, "[CLS]": 101, "[SEP]": 102, "[MASK]": 103, ".": 1012}
    text = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1}
    swin = {"embed_dim": 8, "depths": [1, 1], "num_heads": [1, 1], "window_size": 2}
    config = hf.GroundingDinoConfig(
        backbone_config=hf.SwinConfig(out_indices=[1, 2], **swin),
        text_config=hf.BertConfig(vocab_size=1040, intermediate_size=8, **text),
        **{"d_model": 32, "num_queries": 5, "num_feature_levels": 2},
        **{"encoder_layers": 1, "decoder_layers": 2, "encoder_ffn_dim": 8, "decoder_ffn_dim": 8},
    )
    torch.manual_seed(0)
    hf.GroundingDinoForObjectDetection(config).save_pretrained(folder)
    resizing = hf.GroundingDinoImageProcessorPil(size={"shortest_edge": 64, "longest_edge": 96})
    tokenizer = hf.BertTokenizer(vocab=words | {"door": 5})
    hf.GroundingDinoProcessor(resizing, tokenizer).save_pretrained(folder)


def test_it_counts_and_locates_in_place_of_the_stored_regions(endpoint, ask, photo, tmp_path):
    save_tiny_detector(tmp_path / "dino")
    lines = "agents = 1", "[detector]", 'model = "dino"'
    endpoint.script = {"attempt": "[Numeric Answer] 99", "parse": "door . cửa số 1.5"}
    counted = ask(*lines, "min_score = 0")
    assert [item.text for item in counted.evidence] == ["door"] * int(counted.answer)
    corners = [corner for item in counted.evidence for corner in item.box]
    assert all(0 <= x <= photo.width and 0 <= y <= photo.height for x, y in corners)
    assert max(x for x, _ in corners) > 1
    assert ask(*lines, "min_score = 1").answer == "99"

    endpoint.script |= {"attempt": FAILED, "describe": "cửa", "reattempt": "một cửa"}
    assert ask(*lines, "min_score = 0").answer == "một cửa"
    crops = endpoint.made("describe")
    assert len(crops) > 1 and all(call.image.width < photo.width for call in crops)


def test_a_folder_without_a_detector_is_refused(remote, tmp_path):
    (tmp_path / "empty").mkdir()
    with pytest.raises(BadBundle, match="cannot load the detector"):
        remote('detector.model = "empty"')
