"""R2Gen (Chen et al. 2020): the Vanilla Transformer, with a decoder whose layer norms read a relational memory."""

import inspect
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from transformers import BartForConditionalGeneration, DynamicCache, EncoderDecoderCache
from transformers.activations import ACT2FN
from transformers.modeling_outputs import BaseModelOutputWithPastAndCrossAttentions

from cofe.training.models.vanilla import VanillaTransformer

MEMORY_SLOTS = 3
# transformers has renamed this argument within the releases that we support.
_CACHE = "cache" if "cache" in inspect.signature(BartForConditionalGeneration.forward).parameters else "past_key_values"


class Attention(nn.Module):
    """softmax(QK'/√d)V for each head, with the heads laid side by side."""

    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        if width % heads:
            raise ValueError(f"a width of {width} cannot be split among {heads} heads")
        self.heads = heads
        self.query, self.key_and_value = nn.Linear(width, width), nn.Linear(width, 2 * width)

    def keys_and_values(self, source: Tensor) -> tuple[Tensor, Tensor]:
        keys, values = self._split(self.key_and_value(source), 2 * self.heads).chunk(2, dim=1)
        return keys, values

    def forward(self, target: Tensor, keys: Tensor, values: Tensor, allowed: Tensor | None = None) -> Tensor:
        queries = self._split(self.query(target), self.heads)
        return functional.scaled_dot_product_attention(queries, keys, values, allowed).transpose(1, 2).flatten(2)

    @staticmethod
    def _split(states: Tensor, parts: int) -> Tensor:
        return states.unflatten(2, (parts, -1)).transpose(1, 2)


class RelationalMemory(nn.Module):
    """A few slots that attend to each other and to each word in turn, and are gated as an LSTM's cell is."""

    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.attention, self.mlp = Attention(width, heads), _mlp(width, width, width)
        # The forget gate's weights and the input gate's, side by side: W and U in the paper.
        self.gates_of_word, self.gates_of_memory = nn.Linear(width, 2 * width), nn.Linear(width, 2 * width, bias=False)

    def forward(self, words: Tensor, memory: Tensor | None = None) -> Tensor:
        """The memory after each of `words` [batch, length, width], as [batch, length, slots, width]."""
        if memory is None:  # slots that started alike would stay alike
            memory = torch.eye(MEMORY_SLOTS, words.shape[2]).to(words).expand(len(words), -1, -1)
        states = []
        for word, gates in zip(words.split(1, dim=1), self.gates_of_word(words).split(1, dim=1), strict=True):
            attended = memory + self.attention(memory, *self.attention.keys_and_values(torch.cat([memory, word], 1)))
            forget, admit = (gates + self.gates_of_memory(memory.tanh())).sigmoid().chunk(2, dim=2)
            memory = forget * memory + admit * (self.mlp(attended) + attended).tanh()
            states.append(memory)
        return torch.stack(states, dim=1)


class ConditionalLayerNorm(nn.LayerNorm):
    """MCLN: a layer norm whose scale and shift the memory moves."""

    def __init__(self, width: int) -> None:
        super().__init__(width)
        self.scale, self.shift = (_mlp(MEMORY_SLOTS * width, width, width) for _ in range(2))

    def forward(self, states: Tensor, memory: Tensor) -> Tensor:  # type: ignore[override]
        normalised = functional.layer_norm(states, self.normalized_shape, eps=self.eps)
        return (self.weight + self.scale(memory)) * normalised + self.bias + self.shift(memory)


class MemoryDecoderLayer(nn.Module):
    def __init__(self, config: Any, index: int) -> None:
        super().__init__()
        width, self.index = config.d_model, index
        self.to_words, self.to_image = (Attention(width, config.decoder_attention_heads) for _ in range(2))
        self.from_words, self.from_image = nn.Linear(width, width), nn.Linear(width, width)
        self.feed_forward = _mlp(width, config.decoder_ffn_dim, width, config.activation_function)
        self.norms = nn.ModuleList(ConditionalLayerNorm(width) for _ in range(3))
        self.dropout = nn.Dropout(config.dropout)

    def forward(self, states: Tensor, memory: Tensor, image: Tensor, allowed: Tensor, cache: Any) -> Tensor:
        of_words = self.to_words.keys_and_values(states)
        if cache is not None:
            of_words = cache.self_attention_cache.update(*of_words, self.index)
        read = self.from_words(self.to_words(states, *of_words, allowed))
        states = self.norms[0](states + self.dropout(read), memory)
        read = self.from_image(self.to_image(states, *self._of_image(image, cache)))
        states = self.norms[1](states + self.dropout(read), memory)
        return self.norms[2](states + self.dropout(self.feed_forward(states)), memory)

    def _of_image(self, image: Tensor, cache: Any) -> tuple[Tensor, Tensor]:
        if cache is None:
            return self.to_image.keys_and_values(image)
        kept = cache.cross_attention_cache
        if not kept.get_seq_length(self.index):
            kept.update(*self.to_image.keys_and_values(image), self.index)
        return kept.layers[self.index].keys, kept.layers[self.index].values


class MemoryDecoder(nn.Module):
    """Stands where BART's decoder does. Reports are padded on the right, so it needs no mask but the causal one."""

    def __init__(self, config: Any, embed_tokens: nn.Module) -> None:
        super().__init__()
        self.embed_tokens = embed_tokens
        self.embed_positions = nn.Embedding(config.max_position_embeddings, config.d_model)
        self.embedding_norm, self.dropout = nn.LayerNorm(config.d_model), nn.Dropout(config.dropout)
        self.memory = RelationalMemory(config.d_model, config.decoder_attention_heads)
        self.layers = nn.ModuleList(MemoryDecoderLayer(config, index) for index in range(config.decoder_layers))

    def forward(
        self, input_ids: Tensor, encoder_hidden_states: Tensor, **others: Any
    ) -> BaseModelOutputWithPastAndCrossAttentions:
        cache: Any = others.get(_CACHE)
        done = 0 if cache is None else cache.get_seq_length()
        positions = torch.arange(done + input_ids.shape[1], device=input_ids.device)
        states = self.dropout(
            self.embedding_norm(self.embed_tokens(input_ids) + self.embed_positions(positions[done:]))
        )
        # The memory is cached as the keys of one more layer, so that beam search reorders it with the others.
        last = cache.self_attention_cache.layers[len(self.layers)].keys[:, :, -1] if done else None
        memory = self.memory(states, last)
        if cache is not None:
            cache.self_attention_cache.update(*[memory.transpose(1, 2)] * 2, len(self.layers))
        allowed = positions <= positions[done:, None]
        for layer in self.layers:
            states = layer(states, memory.flatten(2), encoder_hidden_states, allowed, cache)
        return BaseModelOutputWithPastAndCrossAttentions(last_hidden_state=states, **{_CACHE: cache})  # type: ignore[arg-type]


class MemoryDrivenTransformer(BartForConditionalGeneration):
    """BART gives the plain encoder, the loss and the search."""

    def __init__(self, config: Any) -> None:
        if config.model_type != "bart":
            raise ValueError("R2Gen takes its sizes from a bart config")
        super().__init__(config)
        self.model.decoder = MemoryDecoder(config, self.model.decoder.embed_tokens)  # type: ignore[assignment]
        self.model.decoder.apply(self._init_weights)
        self.post_init()


class R2Gen(VanillaTransformer):
    title = "R2Gen"

    @staticmethod
    def new_transformer(text_config: Any) -> Any:
        return MemoryDrivenTransformer(text_config)

    def generate(self, pixel_values: Tensor | None = None, image_states: Tensor | None = None, **options: Any) -> Any:
        if options.get("use_cache", True):  # transformers' own cache would have no place for the memory
            options[_CACHE] = EncoderDecoderCache(DynamicCache(), DynamicCache())
        return super().generate(pixel_values, image_states, **options)


def _mlp(inputs: int, hidden: int, outputs: int, activation: str = "relu") -> nn.Module:
    return nn.Sequential(nn.Linear(inputs, hidden), ACT2FN[activation], nn.Linear(hidden, outputs))
