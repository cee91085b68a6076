"""The gate's training loop, on synthetic states."""

import torch

from earwitness.training.no_speech_gate.gate import Label, train_gate


def test_gate_fires_on_non_speech_despite_few_similar_continuation_tokens():
    torch.manual_seed(0)
    labels = torch.tensor(
        [Label.NON_SPEECH] * 500 + [Label.SPEECH] * 500 + [Label.CONTINUATION] * 200_000
    )
    states = 0.1 * torch.randn(len(labels), 32)
    states[:500, :16] += 1
    states[-20:, :16], states[-20:, 16:] = 1.5, 0.3
    gate, _ = train_gate(states, labels, torch.full_like(labels, 100), step_count=500)
    fires = gate(states).amax(1) > 0
    assert fires[:500].float().mean() > 0.8
    assert not fires[1000:].any()
