"""The T5 core that the generative answerers share. Each kind only embeds its inputs its own way."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from transformers import T5ForConditionalGeneration
from transformers.modeling_outputs import BaseModelOutput

from signqa.generating.inputs import InputSpec

# The encoder's input, its mask, and any bias to add to the encoder's own.
Embedded = tuple[Tensor, Tensor, Tensor | None]


class T5Answerer(nn.Module):
    """By itself, a T5 that takes text alone. Arguments are named as `InputBuilder` names them."""

    def __init__(self, t5: T5ForConditionalGeneration, spec: InputSpec) -> None:
        super().__init__()
        self.t5: Any = t5
        self.spec = spec
        self.sizes: dict[str, int] = {}  # any more arguments that made it

    def embed(self, ids: Tensor, mask: Tensor, **arrays: Tensor) -> Embedded:
        return self.t5.shared(ids), mask, None

    def encode(self, **arrays: Tensor) -> tuple[Tensor, Tensor]:
        """The encoder's states and mask. transformers' own loop takes no extra bias."""
        states, mask, extra = self.embed(**arrays)
        encoder, length = self.t5.encoder, states.shape[1]
        bias = encoder.block[0].layer[0].SelfAttention.compute_bias(length, length)
        bias = (bias if extra is None else bias + extra).masked_fill(
            mask[:, None, None] == 0, -torch.inf
        )
        states = encoder.dropout(states)
        for block in encoder.block:
            states = block(states, None, bias)[0]
        return encoder.dropout(encoder.final_layer_norm(states)), mask

    def forward(self, labels: Tensor, label_mask: Tensor, **arrays: Tensor) -> Tensor:
        """Each answer's summed loss, averaged, so that a batch may be split in any way."""
        states, mask = self.encode(**arrays)
        outputs = self.t5.decoder(
            input_ids=functional.pad(labels[:, :-1], (1, 0), value=self.start),
            encoder_hidden_states=states,
            encoder_attention_mask=mask,
            use_cache=False,
        ).last_hidden_state
        # Most of a batch of answers is padding, which need not pass through the vocabulary.
        wanted, config = label_mask != 0, self.t5.config
        scale = config.d_model**-0.5 if config.scale_decoder_outputs else 1
        logits = self.t5.lm_head(outputs[wanted] * scale)
        loss = functional.cross_entropy(logits.float(), labels[wanted], reduction="sum")
        return loss / len(labels)

    @torch.no_grad()
    def generate(self, arrays: dict[str, Any], **options: Any) -> Tensor:
        """transformers' `generate`, on a batch of arrays or tensors."""
        given = {name: torch.as_tensor(x, device=self.t5.device) for name, x in arrays.items()}
        states: Any
        states, mask = self.encode(**given)
        defaults = {
            "max_new_tokens": self.spec.answer_tokens,
            "decoder_start_token_id": self.start,
            # transformers gives the decoder's cache as many layers as the encoder has.
            "use_cache": len(self.t5.decoder.block) <= len(self.t5.encoder.block),
        }
        ids: Tensor = self.t5.generate(
            encoder_outputs=BaseModelOutput(states), attention_mask=mask, **defaults | options
        )
        return ids

    @property
    def start(self) -> int:
        return int(self.t5.config.pad_token_id)

    @property
    def token_size(self) -> float:
        """The root mean square of the token embeddings, which new inputs should not drown."""
        return float(self.t5.shared.weight.detach().square().mean().sqrt())


def prefixed(prefix: Tensor, embeds: Tensor, mask: Tensor) -> Embedded:
    ones = torch.ones_like(prefix[..., 0], dtype=mask.dtype)
    return torch.cat([prefix.to(embeds.dtype), embeds], 1), torch.cat([ones, mask], 1), None
