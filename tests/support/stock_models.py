"""A tiny, untrained vision-language model of transformers' own."""

import torch
import transformers
from tokenizers import Tokenizer, models, pre_tokenizers

VISION = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
VISION |= {"image_size": 16, "patch_size": 8}
TEMPLATE = (
    "{% for turn in messages %}{{ 'user' if turn.role == 'user' else 'answer' }} "
    "{% for part in turn.content %}{{ part.text or '<image>' }} {% endfor %}{% endfor %}"
    "{% if add_generation_prompt %}answer{% endif %}"
)


def tokenizer():
    words = "<pad> <unk> </s> <image> user answer describe it left right effusion nodule clear lungs heart"
    backend = Tokenizer(models.WordLevel({word: at for at, word in enumerate(words.split())}, "<unk>"))
    backend.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    special = {"pad_token": "<pad>", "unk_token": "<unk>", "extra_special_tokens": {"image_token": "<image>"}}
    return transformers.PreTrainedTokenizerFast(tokenizer_object=backend, eos_token="</s>", **special)


def put_llava(folder):
    torch.manual_seed(0)
    text = {"model_type": "llama", "vocab_size": 15, "hidden_size": 16, "intermediate_size": 16, "pad_token_id": 0}
    text |= {"num_hidden_layers": 1, "num_attention_heads": 2, "initializer_range": 1.0}
    vision = {"model_type": "clip_vision_model", **VISION}
    config = transformers.LlavaConfig(
        vision_config=vision, text_config=text, image_token_index=3, vision_feature_layer=-1
    )
    model = transformers.LlavaForConditionalGeneration(config)
    model.generation_config.update(do_sample=True, max_new_tokens=6, eos_token_id=None, suppress_tokens=[0, 1, 2, 3])
    model.save_pretrained(folder)
    pixels = transformers.CLIPImageProcessor(size={"shortest_edge": 16}, crop_size=16)
    settings = {"patch_size": 8, "vision_feature_select_strategy": "default", "num_additional_image_tokens": 1}
    transformers.LlavaProcessor(pixels, tokenizer(), chat_template=TEMPLATE, **settings).save_pretrained(folder)
    return folder
