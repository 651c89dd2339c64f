"""The published HSTFG's sizes. `--help` shows them, so this imports nothing."""

WIDTH, HEADS = 768, 8
GRAPH_LAYERS, DECODER_LAYERS = 3, 4
DROPOUT = 0.1
LONGEST = 64  # tokens in a caption
