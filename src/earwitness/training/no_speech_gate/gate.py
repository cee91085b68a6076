"""Train and insert the gate: a few new feed-forward neurons in one decoder block.

They fire only at the start of a transcript of non-speech, and then force the end-of-text token.
Otherwise their output is exactly zero.
"""

from dataclasses import dataclass
from enum import IntEnum
from typing import Any

import torch
from torch import Tensor, nn
from tqdm import trange

NEURON_COUNT = 8  # GPUs are fastest on widths that are multiples of 8
LOGIT_SCALE = 128  # a much larger scale could overflow in float16


class Label(IntEnum):
    """The training target of a token. Zero is reserved for padding."""

    NON_SPEECH = 1  # the last token before the text of non-speech: the gate must fire
    SPEECH = 2  # the last token before the text of speech
    CONTINUATION = 3  # any other token


LOSS_NAMES = ("non-speech", "speech", "later tokens")
BATCH_SIZES = {Label.NON_SPEECH: 128, Label.SPEECH: 128, Label.CONTINUATION: 512}


@dataclass(frozen=True)
class GateConfig:
    """The hyperparameters of the gate. Logits are log-odds of ending the transcript."""

    learning_rate: float = 0.01
    noise_std: float = 0.9  # on standardized states, against overfitting and int8 rounding
    margin_logit: float = 8.0  # a transcript has hundreds of tokens, and none may fire the gate
    # One continuation token that nearly fires the gate limits its bias, and a random batch rarely
    # contains it. So the hardest tokens are searched for periodically, and join every batch.
    hard_token_count: int = 32
    mining_interval_steps: int = 100
    # The mixtures are much harder than most real speech, so the gate is biased toward silence: by
    # `silence_bias_logit`, or by less if it would reject over `max_rejected_ratio` of their speech.
    silence_bias_logit: float = 2.7
    max_rejected_ratio: float = 0.13
    # The bias falls by up to `bias_decay_logit` in long windows, of which a word is a small part.
    bias_decay_logit: float = 2.5
    bias_decay_frames: int = 500


def train_gate(
    states: Tensor, labels: Tensor, frame_counts: Tensor, step_count: int
) -> tuple[nn.Linear, list[list[float]]]:
    """Return the gate, which fires if any output is positive, and each step's losses.

    Args:
        states: The gate's input at each token, of shape (tokens, width).
        labels: Each token's `Label`.
        frame_counts: The length of each token's window.
        step_count: The number of optimizer steps.
    """
    config, is_first_token = GateConfig(), labels != Label.CONTINUATION
    first_states = states[is_first_token].float()
    mean, std = first_states.mean(0), first_states.std(0)
    std = std.clamp(min=std.median() / 2)  # int8 rounding would mask a channel with less variance
    indices = {label: torch.nonzero(labels == label)[:, 0] for label in BATCH_SIZES}
    relative_lengths = (frame_counts / config.bias_decay_frames).clamp(max=1)
    logit_offsets = config.bias_decay_logit * relative_lengths**2 * is_first_token
    gate, history = nn.Linear(states.shape[1], NEURON_COUNT), []
    optimizer = torch.optim.Adam(gate.parameters(), config.learning_rate)
    for step in trange(step_count, desc="Training", leave=False):
        optimizer.param_groups[0]["lr"] = config.learning_rate * (1 - step / step_count)
        batch = torch.cat(
            [
                pool[torch.randint(len(pool), [BATCH_SIZES[label]])]
                for label, pool in indices.items()
            ]
        )
        if step % config.mining_interval_steps == 0:
            order = _compute_max_logits(gate, states, mean, std)[
                indices[Label.CONTINUATION]
            ].argsort()
            hardest = indices[Label.CONTINUATION][order[-config.hard_token_count :]]
        batch[-len(hardest) :] = hardest
        logits = gate((states[batch] - mean) / std) + logit_offsets[batch, None]
        logits = logits + torch.randn_like(logits) * config.noise_std * gate.weight.norm(dim=1)
        # The first half of the steps uses a soft maximum, so that every neuron gets a gradient.
        logits = logits.amax(1) if step > step_count / 2 else logits.logsumexp(1)
        non_speech, speech, continuation = logits.split(list(BATCH_SIZES.values()))
        errors = (-non_speech, speech, continuation + config.margin_logit)
        losses = torch.stack([nn.functional.softplus(error).mean() for error in errors])
        optimizer.zero_grad()
        torch.autograd.backward(losses.sum())
        optimizer.step()
        history.append(losses.tolist())
    with torch.no_grad():
        logits = _compute_max_logits(gate, states, mean, std)
        gate.weight.div_(std)
        gate.bias.sub_(gate.weight @ mean)
        speech_limit = -logits[labels == Label.SPEECH].quantile(1 - config.max_rejected_ratio)
        continuation_limit = -(logits[~is_first_token].max() + 1)  # the lowest after few steps
        gate.bias.add_(
            min(config.silence_bias_logit, float(speech_limit), float(continuation_limit))
        )
    return gate, history


@torch.no_grad()
def _compute_max_logits(gate: nn.Linear, states: Tensor, mean: Tensor, std: Tensor) -> Tensor:
    return torch.cat([gate((chunk - mean) / std).amax(1) for chunk in torch.split(states, 4096)])


def get_gated_block(whisper: Any) -> Any:
    """Return the middle decoder block. Later ones predict words, and separate speech less well."""
    layers = whisper.model.decoder.layers
    return layers[len(layers) // 2]


@torch.no_grad()
def insert_gate_neurons(whisper: Any, gate: nn.Linear, end_token: int) -> None:
    """Widen the decoder's feed-forward layers, and write `gate` into the gated block.

    No neuron is replaced, since even the least active ones affect some transcripts.
    """
    whisper.config.decoder_ffn_dim += NEURON_COUNT
    for layer in whisper.model.decoder.layers:  # all must have one width, so the others get zeros
        layer.fc1.weight = nn.Parameter(
            nn.functional.pad(layer.fc1.weight, (0, 0, 0, NEURON_COUNT))
        )
        layer.fc1.bias = nn.Parameter(nn.functional.pad(layer.fc1.bias, (0, NEURON_COUNT)))
        layer.fc2.weight = nn.Parameter(nn.functional.pad(layer.fc2.weight, (0, NEURON_COUNT)))
    block = get_gated_block(whisper)
    block.fc1.weight[-NEURON_COUNT:] = LOGIT_SCALE * gate.weight
    block.fc1.bias[-NEURON_COUNT:] = LOGIT_SCALE * gate.bias
    direction = _find_end_direction(whisper, torch.tensor(end_token))
    # The sum of two new weights stays within its row's maximum, so quantization is unchanged.
    limits = block.fc2.weight.abs().amax(1) / 2
    direction *= (limits / direction.abs()).quantile(0.1)
    block.fc2.weight[:, -NEURON_COUNT:] = direction.clamp(-limits, limits)[:, None]


def _find_end_direction(whisper: Any, end_token: Tensor) -> Tensor:
    """Return the final hidden state that maximizes the probability of `end_token`."""
    norm, output = whisper.model.decoder.layer_norm, whisper.proj_out
    initial = (output.weight[end_token] - output.weight.mean(0)) * norm.weight
    direction = nn.Parameter(initial / initial.std())
    optimizer = torch.optim.Adam([direction], 0.1)
    for _ in range(20):
        with torch.enable_grad():
            logits = output(norm(direction))
            loss = logits.index_fill(0, end_token, -torch.inf).logsumexp(0) - logits[end_token]
            (direction.grad,) = torch.autograd.grad(loss, direction)
        optimizer.step()
    return nn.functional.layer_norm(direction.detach(), direction.shape)
