"""R2Gen against its paper's equations, written out for one report, one word and one head at a time."""

import pytest
import torch
from small_models import QUICK_VANILLA

import cofe
from cofe.processing.reports.tokenizer import learn_tokenizer
from cofe.training.models.r2gen import R2Gen
from cofe.training.recipes.files import load_recipe

SIZES = {"encoder_layers": 1, "encoder_attention_heads": 2, "encoder_ffn_dim": 8, "decoder_layers": 2, "init_std": 0.3}
SETTINGS = QUICK_VANILLA | {"host": "r2gen", "scratch_decoder": QUICK_VANILLA["scratch_decoder"] | SIZES}


@pytest.fixture(scope="module")
def model():
    torch.manual_seed(0)
    model = R2Gen.from_recipe(load_recipe("vanilla-cpu", SETTINGS), learn_tokenizer(["No effusion."] * 5, 400)).eval()
    for parameter in model.transformer.parameters():  # or biases of 0 and scales of 1 could hide a mistake
        parameter.data += 0.1 * torch.randn_like(parameter)
    return model.requires_grad_(False)


def image_states(model, count):
    return torch.randn(count, model.config.patch_grid**2, model.config.vision_hidden_size)


def attend(attention, target, source):
    keys, values = attention.key_and_value(source).chunk(2, dim=1)
    heads = [matrix.chunk(attention.heads, dim=1) for matrix in (attention.query(target), keys, values)]
    return torch.cat([(q @ k.T / k.shape[1] ** 0.5).softmax(dim=1) @ v for q, k, v in zip(*heads, strict=True)], dim=1)


def next_memory(part, memory, word):
    z = attend(part.attention, memory, torch.cat([memory, word[None]]))
    candidate = part.mlp(z + memory) + z + memory
    (w_f, w_i), (u_f, u_i) = part.gates_of_word.weight.chunk(2), part.gates_of_memory.weight.chunk(2)
    (b_f, b_i), words = part.gates_of_word.bias.chunk(2), word.repeat(len(memory), 1)
    forget, admit = words @ w_f.T + memory.tanh() @ u_f.T + b_f, words @ w_i.T + memory.tanh() @ u_i.T + b_i
    return forget.sigmoid() * memory + admit.sigmoid() * candidate.tanh()


def mcln(norm, r, memory):
    m = torch.cat(list(memory))
    gamma, beta = norm.weight + norm.scale(m), norm.bias + norm.shift(m)
    return gamma * (r - r.mean()) / (r.var(correction=0) + norm.eps).sqrt() + beta


def literal_logits(transformer, image, ids):
    decoder = transformer.model.decoder
    memory, seen, logits = torch.eye(3, image.shape[1]), [[] for _ in decoder.layers], []
    for place, token in enumerate(ids):
        r = decoder.embedding_norm(transformer.lm_head.weight[token] + decoder.embed_positions.weight[place])
        memory = next_memory(decoder.memory, memory, r)
        for layer, earlier in zip(decoder.layers, seen, strict=True):
            earlier.append(r)
            r = r + layer.from_words(attend(layer.to_words, r[None], torch.stack(earlier)))[0]
            r = mcln(layer.norms[0], r, memory)
            r = mcln(layer.norms[1], r + layer.from_image(attend(layer.to_image, r[None], image))[0], memory)
            r = mcln(layer.norms[2], r + layer.feed_forward(r), memory)
        logits.append(transformer.lm_head(r))
    return torch.stack(logits)


def test_the_loss_is_that_of_the_papers_equations(model):
    states, reports = image_states(model, 2), [[7, 20, 31, 7, 55, 9], [40, 12, 9]]
    images = model.transformer.get_encoder()(inputs_embeds=model.projection(states)).last_hidden_state
    start = model.config.text_config.decoder_start_token_id
    logits = [
        literal_logits(model.transformer, *pair)
        for pair in zip(images, ([start, *ids[:-1]] for ids in reports), strict=True)
    ]
    expected = torch.nn.functional.cross_entropy(torch.cat(logits), torch.tensor(reports[0] + reports[1]))
    labels = torch.tensor([reports[0], reports[1] + [-100] * 3])
    torch.testing.assert_close(model(labels, image_states=states)["loss"], expected)


@pytest.mark.parametrize("beams", [1, 3])
def test_cached_decoding_equals_uncached(model, beams):
    states, options = (
        image_states(model, 3),
        {"num_beams": beams, "return_dict_in_generate": True, "output_logits": True},
    )
    cached, uncached = (model.generate(image_states=states, use_cache=flag, **options) for flag in (True, False))
    assert cached.past_key_values.get_seq_length() == len(cached.logits) == 12
    assert cached.sequences.equal(uncached.sequences)
    torch.testing.assert_close(cached.logits, uncached.logits, atol=1e-4, rtol=1e-4)


@pytest.mark.slow
def test_a_run_trains_every_part_of_the_memory_and_loads_again(tmp_path):
    settings = SETTINGS | {"phantoms": 20, "fine_tuning": "cube", "fine_tuning_epochs": 2}
    metrics = cofe.train("vanilla-cpu", out=tmp_path, **settings)
    before, after = (R2Gen.from_pretrained(tmp_path / name).transformer for name in ("checkpoints/best", "model"))
    weights = before.model.decoder.state_dict()
    assert not [name for name, tensor in after.model.decoder.state_dict().items() if tensor.equal(weights[name])]
    assert after.lm_head.weight is after.model.decoder.embed_tokens.weight
    assert "R2Gen on" in (tmp_path / "report.html").read_text()
    assert cofe.evaluate_model(tmp_path, tmp_path / "data", meteor=False, resamples=0)["rouge_l"] == metrics["rouge_l"]
    with pytest.raises(cofe.InputError, match="trained R2Gen"):
        cofe.push_to_hub(tmp_path, "org/name", dry_run=tmp_path / "staged")
