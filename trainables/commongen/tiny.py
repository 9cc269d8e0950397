"""The demo's models: the real architectures, small enough to train in seconds."""

from typing import Any

import transformers
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors

from trainables.commongen.backbone import Tiny
from trainables.commongen.masking import MASK

WIDTH, LAYERS, HEADS, POSITIONS = 64, 2, 4, 256
BOS, PAD, EOS = range(3)


def tokenizer(tiny: Tiny) -> Any:
    """Build a word-level tokeniser that adds the special tokens of the model's family."""
    tokens = ["<s>", "<pad>", "</s>", "<unk>", MASK, "=", *tiny.words]
    core = Tokenizer(models.WordLevel({token: i for i, token in enumerate(tokens)}, "<unk>"))
    core.pre_tokenizer = pre_tokenizers.Whitespace()
    core.decoder = decoders.WordPiece()  # It removes the space before a full stop.
    template = {"bart": "<s> $A </s>", "t5": "$A </s>", "gpt2": "$A"}[tiny.family]
    core.post_processor = processors.TemplateProcessing(
        single=template, special_tokens=[("<s>", BOS), ("</s>", EOS)]
    )
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=core,
        bos_token="<s>",
        pad_token="<pad>",
        eos_token="</s>",
        unk_token="<unk>",
        mask_token=MASK,
    )


def model(tiny: Tiny, vocab_size: int) -> Any:
    """Build an untrained model, drawing its weights from torch's global generator."""
    tokens = {
        "vocab_size": vocab_size,
        "bos_token_id": BOS,
        "pad_token_id": PAD,
        "eos_token_id": EOS,
    }
    if tiny.family == "gpt2":
        return transformers.GPT2LMHeadModel(
            transformers.GPT2Config(
                n_embd=WIDTH,
                n_layer=LAYERS,
                n_head=HEADS,
                n_inner=2 * WIDTH,
                n_positions=POSITIONS,
                resid_pdrop=0.0,
                embd_pdrop=0.0,
                attn_pdrop=0.0,
                **tokens,
            )
        )
    if tiny.family == "t5":
        return transformers.T5ForConditionalGeneration(
            transformers.T5Config(
                d_model=WIDTH,
                d_kv=WIDTH // HEADS,
                d_ff=2 * WIDTH,
                num_layers=LAYERS,
                num_heads=HEADS,
                dropout_rate=0.0,
                decoder_start_token_id=PAD,
                **tokens,
            )
        )
    return transformers.BartForConditionalGeneration(
        transformers.BartConfig(
            d_model=WIDTH,
            encoder_layers=LAYERS,
            decoder_layers=LAYERS,
            encoder_attention_heads=HEADS,
            decoder_attention_heads=HEADS,
            encoder_ffn_dim=2 * WIDTH,
            decoder_ffn_dim=2 * WIDTH,
            max_position_embeddings=POSITIONS,
            dropout=0.0,
            init_std=0.05,
            decoder_start_token_id=EOS,
            **tokens,
        )
    )
