"""The settings for larger models give the lifelong methods the default engine's weights."""

from dataclasses import replace

import pytest
import torch

from tests.lifelong.families import backbone
from tests.lifelong.tiny import NEW, OLD, random_modules, random_network, rows
from trainables.lifelong.config import Lifelong
from trainables.lifelong.network import LoRA, Replay, Training
from trainables.lifelong.stages.adapt import adapt
from trainables.lifelong.stages.finetune import finetune
from trainables.training.config import AdamW, Engine
from trialtree import Blob

pytestmark = pytest.mark.slow

TRAIN, PSEUDO = Blob(rows(6)), Blob([([4, 5], [6]), ([7], [8, 9])])
LORA = LoRA(rank=2, alpha=2, dropout=0)
ZERO_3 = {
    "zero_stage": 3,
    "deepspeed": {"zero_optimization": {"stage3_param_persistence_threshold": 0}},
}
"""By default, DeepSpeed would leave parameters as small as these whole."""
# With an eps this large, Adam doesn't hide a gradient of the wrong size.
TRAINING = Training(AdamW(lr=0.05, eps=0.1), Engine(), 1, 2, 0.25)


def trained(method, family, engine):
    """Return the trained weights and coefficients after one epoch."""
    lora = LORA if method != "houlsby" else None
    network = random_network(backbone=backbone(family), lora=lora, precision=engine.precision)
    training = replace(TRAINING, engine=engine)
    if method == "whole":
        return finetune(
            network, {"new": TRAIN}, training, [Replay(network.bare("old"), PSEUDO)]
        ).load()
    modules = random_modules("old@0", "old@1", "new@0", backbone=network.backbone, lora=lora)
    tuned, replays = frozenset({"new@0", "old@1"}), [Replay(OLD, PSEUDO)]
    result = adapt(network, modules, NEW, tuned, TRAIN, training, replays, {"old": 2.0})
    return [result.route.layers, {name: blob.load() for name, blob in result.modules.items()}]


@pytest.mark.parametrize(
    ("method", "family"),
    [("houlsby", "gpt2"), ("lora", "llama"), ("whole", "gpt2"), ("whole", "qwen2")],
)
@pytest.mark.parametrize(
    "settings", [{"gradient_checkpointing": True}, {"precision": "fp16"}, ZERO_3]
)
def test_the_weights_equal_those_of_the_default_engine(settings, method, family):
    tolerance = 5e-3 if "precision" in settings else 1e-4
    ours, expected = (trained(method, family, Engine(**s)) for s in (settings, {}))
    torch.testing.assert_close(ours, expected, rtol=0, atol=tolerance)


@pytest.mark.parametrize(
    "settings",
    [{"method": "ewc"}, {"remeasure": True}, {"method": "trainables.lifelong.o_lora:learn"}],
)
def test_zero_3_is_refused_where_weights_are_read_outside_the_forward_pass(settings):
    Lifelong(engine={"zero_stage": 2}, **settings)
    with pytest.raises(ValueError, match="Use zero_stage 2"):
        Lifelong(engine={"zero_stage": 3}, **settings)
