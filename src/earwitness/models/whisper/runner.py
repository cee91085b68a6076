"""The token loop of all active sequences."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager

import numpy as np

from earwitness.arrays import Float32Array
from earwitness.models.whisper.backend import DecoderInput, EncoderOutput
from earwitness.models.whisper.config import Head
from earwitness.models.whisper.loading import WhisperModel
from earwitness.models.whisper.logit_processors import TokenSelector
from earwitness.models.whisper.search.greedy import DecodedSequence, GreedySearch, SearchConfig
from earwitness.models.whisper.search.speculative import (
    DraftModel,
    DraftProposer,
    SpeculativeSearch,
)
from earwitness.scheduling.tasks import Future


class DecoderRunner:
    """Implements `ModelRunner`: each `step` advances every active search by one decoder pass."""

    def __init__(self, model: WhisperModel, capacity: int, draft: DraftModel | None = None) -> None:
        self.model, self.batch = model, model.backend.create_batch(capacity)
        self.capacity = self.batch.capacity
        self._selector = TokenSelector(model.backend.config.tokens, model.tokenizer)
        self._draft = draft and (draft, draft.model.backend.create_batch(self.capacity))
        self._searches: dict[int, tuple[GreedySearch, Future[None]]] = {}  # by sequence id

    @contextmanager
    def open_sequence(
        self, encoded: EncoderOutput, alignment_heads: Sequence[Head] = ()
    ) -> Iterator[int]:
        """Occupy a slot with an empty sequence that attends to `encoded`, and yield its id."""
        sequence_id = self.batch.add_sequence(encoded, alignment_heads)
        try:
            yield sequence_id
        finally:
            self.batch.remove_sequence(sequence_id)

    def score_tokens(self, sequence_id: int, tokens: Sequence[int]) -> Float32Array:
        """Append `tokens` immediately, outside the loop, and return the logits after each."""
        return self.batch.step([DecoderInput(sequence_id, tokens, len(tokens))])[0].logits

    async def generate(
        self, sequence_id: int, config: SearchConfig, samples: Float32Array | None = None
    ) -> DecodedSequence:
        """Search in an empty sequence, which then holds the prompt and all tokens but the last.

        A draft model is used only if it gets the window's `samples`.
        """
        with ExitStack() as stack:
            search = GreedySearch(config)
            if self._draft and samples is not None:
                proposer = DraftProposer(*self._draft, self.batch, self._selector, samples)
                search = SpeculativeSearch(config, stack.enter_context(closing(proposer)))
            self._searches[sequence_id] = search, (finished := Future[None]())
            stack.callback(self._searches.pop, sequence_id)
            await finished
        return search.result

    def step(self) -> None:
        """Run the decoder once on all active searches, and select their next tokens."""
        searches = {id_: search for id_, (search, _) in self._searches.items()}
        outputs = self.batch.step([search.create_input(id_) for id_, search in searches.items()])
        pending = {
            search: rows
            for search, output in zip(searches.values(), outputs, strict=True)
            if (rows := search.read_logits(output.logits))
        }
        while pending:  # a speculative search has one more row for each accepted draft token
            logits = np.stack([rows.pop(0) for rows in pending.values()])
            choices = self._selector.select_tokens(logits, [each.get_prefix() for each in pending])
            pending = {
                search: rows
                for (search, rows), choice in zip(pending.items(), choices, strict=True)
                if search.append_token(choice)
            }
        for sequence_id, (search, finished) in self._searches.items():
            self.batch.truncate_sequence(sequence_id, search.cached_token_count)
            if search.is_finished:
                finished.set_result(None)
