"""BART's training pass. transformers' own can't skip padding, and reads its masks from the GPU."""

from collections.abc import Sequence
from typing import Any

from torch import Tensor
from torch.nn.functional import dropout, scaled_dot_product_attention

from trainables.training.cuda_graphs import LossGraphs, bucket
from trainables.training.fused_loss import weighted_nll
from trainables.training.packing import NoPacking, Packing
from trainables.training.tensors import padded

Layout = Packing | NoPacking


def is_plain_bart(model: Any) -> bool:
    """Whether `summed_loss` computes what the model's own forward pass does."""
    config = model.config
    return config.model_type == "bart" and not (
        config.encoder_layerdrop or config.decoder_layerdrop
    )


def summed_loss(
    model: Any, pairs: Sequence[tuple[list[int], list[int]]], graphs: LossGraphs | None, pack: bool
) -> Tensor:
    """The negative log-likelihood of all target tokens."""
    sources, targets = zip(*pairs, strict=True)
    source, target = (
        Packing.of([len(row) for row in rows], model.device) if pack else NoPacking()
        for rows in (sources, targets)
    )

    def ids_and_mask(rows: Sequence[list[int]]) -> list[Tensor]:
        width = max(map(len, rows))
        if graphs is not None:
            width = min(bucket(width), model.config.max_position_embeddings)
        return [
            padded(rows, model.config.pad_token_id, model.device, width=width),
            padded([[1] * len(row) for row in rows], 0, model.device, width=width),
        ]

    def loss(ids: Tensor, mask: Tensor, labels: Tensor, labelled: Tensor) -> Tensor:
        shifted = model.prepare_decoder_input_ids_from_labels(labels)
        hidden = _states(model, ids, mask.bool(), shifted, source, target).flatten(0, 1)
        labels, weights = target.pack(labels).flatten(), target.pack(labelled).flatten().float()
        return weighted_nll(hidden, model.lm_head.weight, labels, weights, model.final_logits_bias)

    inputs = [*ids_and_mask(sources), *ids_and_mask(targets)]
    return loss(*inputs) if graphs is None else graphs.loss("bart", loss, inputs)


def _states(
    model: Any, sources: Tensor, mask: Tensor, shifted: Tensor, source: Layout, target: Layout
) -> Tensor:
    """The decoder's last, in the layout `target`. `mask` marks the tokens of `sources`."""
    encoder, decoder = model.get_encoder(), model.get_decoder()
    mask = mask[:, None, None]

    read = _embedded(encoder, sources, source)
    for layer in encoder.layers:
        attended = _attention(layer.self_attn, read, source, read, source, mask)
        read = _feed_forward(layer, _add(layer, layer.self_attn_layer_norm, read, attended))

    hidden = _embedded(decoder, shifted, target)
    for layer in decoder.layers:
        attended = _attention(layer.self_attn, hidden, target, hidden, target, None)
        hidden = _add(layer, layer.self_attn_layer_norm, hidden, attended)
        attended = _attention(layer.encoder_attn, hidden, target, read, source, mask)
        hidden = _feed_forward(layer, _add(layer, layer.encoder_attn_layer_norm, hidden, attended))
    return hidden


def _embedded(stack: Any, ids: Tensor, layout: Layout) -> Tensor:
    hidden = layout.pack(stack.embed_tokens(ids) + stack.embed_positions(ids))
    return dropout(stack.layernorm_embedding(hidden), stack.dropout, stack.training)


def _attention(
    module: Any, asking: Tensor, queries: Layout, asked: Tensor, keys: Layout, mask: Tensor | None
) -> Tensor:
    """Causal where there is no mask."""

    def heads(states: Tensor, layout: Layout) -> Tensor:
        return layout.unpack(states).unflatten(-1, (module.num_heads, -1)).transpose(1, 2)

    mixed = scaled_dot_product_attention(
        heads(module.q_proj(asking), queries),
        heads(module.k_proj(asked), keys),
        heads(module.v_proj(asked), keys),
        attn_mask=mask,
        dropout_p=module.dropout if module.training else 0.0,
        is_causal=mask is None,
    )
    output: Tensor = module.out_proj(queries.pack(mixed.transpose(1, 2).flatten(2)))
    return output


def _feed_forward(layer: Any, hidden: Tensor) -> Tensor:
    wide = layer.activation_fn(layer.fc1(hidden))
    update = layer.fc2(dropout(wide, layer.activation_dropout, layer.training))
    return _add(layer, layer.final_layer_norm, hidden, update)


def _add(layer: Any, norm: Any, hidden: Tensor, update: Tensor) -> Tensor:
    output: Tensor = norm(hidden + dropout(update, layer.dropout, layer.training))
    return output
