"""CoFE (Li et al., ECCV 2024): a chest X-ray report generator trained with counterfactual images."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import torch
from torch import Tensor, nn
from transformers import MODEL_MAPPING, AutoModelForCausalLM, GenerationMixin, PreTrainedModel
from transformers.modeling_outputs import CausalLMOutputWithPast

from .configuration_cofe import CoFEConfig
from .contrast import Contrast
from .discriminator import Discriminator
from .explanation import Explanation, explain_diagnosis
from .fusion import IndicationReader, LateralReader, lateral_tokens
from .image_encoder import ImageEncoder, ImageStem, visual_tokens
from .losses import IGNORE_INDEX, report_generation_loss, total_loss
from .observations import SLOT_VALUES, UNSAID, Observed, diagnose, observations_of, observed
from .regions import RegionFinder
from .review import examine
from .search import FLIP_MARGIN, MAX_PATCH_SHARE

LOSSES = ("contrastive_loss", "generation_loss", "counterfactual_loss")


class EncodedImages(NamedTuple):
    states: Tensor
    tokens: Tensor  # the batch's own, then its counterfactuals'


@dataclass
class OptimizerStep:
    """A batch's place in a step that is divided among processes and accumulated batches."""

    shares: Tensor  # [3]: times these, the batches' mean `LOSSES` average to the means over the whole step
    keys: Tensor | None = None  # [studies, 2, dim]: the `momentum_keys` of every batch, this one's first


@dataclass
class CoFEOutput(CausalLMOutputWithPast):
    """The decoder's output. With `labels`, `loss` is Eq. 8 and the other three are its terms, unweighted.

    Without `labels` or `logits_to_keep`, `last_hidden_state` is what its head read. TRL computes its losses from that.
    """

    contrastive_loss: Tensor | None = None
    generation_loss: Tensor | None = None
    counterfactual_loss: Tensor | None = None
    last_hidden_state: Tensor | None = None


class CoFEForConditionalGeneration(PreTrainedModel, GenerationMixin):
    """An image encoder and a causal language model, joined by a learnable prompt. `generate()` is the stock one."""

    config: CoFEConfig
    donors: Tensor
    config_class = CoFEConfig
    input_modalities: Any = ("image", "text")
    supports_gradient_checkpointing = True
    accepts_loss_kwargs = False
    _no_split_modules = ["Discriminator"]  # noqa: RUF012
    _tied_weights_keys = {}  # noqa: RUF012  # peft looks for the tied head only under a model that has a mapping
    _supports_sdpa = True
    _supports_attention_backend = True

    def __init__(self, config: CoFEConfig) -> None:
        super().__init__(config)
        vision = config.vision_config
        if vision._attn_implementation == "sdpa" and not getattr(MODEL_MAPPING[type(vision)], "_supports_sdpa", False):
            vision._attn_implementation = "eager"  # a convolutional encoder would refuse what is meant for the decoder
        self.image_stem = ImageStem(config.vision_config, config.frozen_image_layers)
        self.image_encoder = ImageEncoder(config.vision_config, config.frozen_image_layers)
        self.discriminator = Discriminator(config)
        self.lateral_reader = LateralReader(config) if config.takes_lateral else None
        self.indication_reader = IndicationReader(config) if config.indication_vocab_size else None
        self.language_model = AutoModelForCausalLM.from_config(config.text_config)
        width = self.get_input_embeddings().embedding_dim
        self.visual_projection = nn.Linear(config.vision_hidden_size, width)
        self.prompt_embeddings = nn.Embedding(config.prompt_length, width) if config.prompt_length else None
        # Row 2 * finding says that it is absent, and the next row that it is present.
        slots = 2 * (len(config.class_names) - 1)
        self.finding_embeddings = None if config.finding_token_id is None else nn.Embedding(slots, width)
        has_places = self.finding_embeddings is not None and self.discriminator.locator is not None
        self.place_embeddings = nn.Embedding(SLOT_VALUES, width) if has_places else None
        self.contrast = None if config.text_encoder_config is None else Contrast(config, self.image_encoder)
        self.register_buffer("donors", torch.zeros(len(config.donor_classes), 3, config.image_size, config.image_size))
        self.post_init()
        if self.contrast is not None:
            self.contrast.update_momentum_copies(self.image_encoder, momentum=0)
        self.train()

    def get_input_embeddings(self) -> Any:
        return self.language_model.get_input_embeddings()

    def set_input_embeddings(self, value: nn.Module) -> None:
        self.language_model.set_input_embeddings(value)

    def get_output_embeddings(self) -> Any:
        return self.language_model.get_output_embeddings()

    def set_output_embeddings(self, new_embeddings: nn.Module) -> None:
        self.language_model.set_output_embeddings(new_embeddings)

    def train(self, mode: bool = True) -> Self:
        """The frozen parts get no gradient and no dropout in either mode."""
        super().train(mode)
        frozen: list[nn.Module] = [self.image_stem, self.discriminator]
        frozen += [reader for reader in (self.lateral_reader, self.indication_reader) if reader is not None]
        if self.contrast is not None:
            frozen += [self.contrast.momentum_image_encoder, self.contrast.momentum_embedder]
        for part in frozen:
            part.requires_grad_(False).eval()
        return self

    def forward(
        self,
        input_ids: Tensor | None = None,
        pixel_values: Tensor | None = None,
        attention_mask: Tensor | None = None,
        *,
        inputs_embeds: Tensor | None = None,
        position_ids: Tensor | None = None,
        image_states: Tensor | None = None,
        lateral_pixel_values: Tensor | None = None,
        indication_ids: Tensor | None = None,
        slots: Tensor | None = None,
        labels: Tensor | None = None,
        finding_labels: Tensor | None = None,
        text_input_ids: Tensor | None = None,
        text_attention_mask: Tensor | None = None,
        counterfactual_rows: Tensor | None = None,
        kept_patches: Tensor | None = None,
        step: OptimizerStep | None = None,
        logits_to_keep: int = 0,
        **kwargs: Any,
    ) -> CoFEOutput:
        """Eq. 5: run the decoder on the image and the prompt; with `labels`, also compute the losses.

        Args:
            input_ids, pixel_values, attention_mask, labels: As the processor gives them.
            inputs_embeds: The embeddings of `input_ids`, in their place. Given images, their placeholders are filled.
            image_states: The output of `image_stem`, in place of `pixel_values`.
            lateral_pixel_values, indication_ids: As the processor gives them. They bear on the findings' slots.
            slots: [batch, findings], the discriminator's diagnosis, from a caller that has made it already.
            finding_labels: [batch, findings], the true findings for the prompt's slots, in training.
            text_input_ids, text_attention_mask: The reports as the text encoder's tokens, for L_IRC and L_CF.
            counterfactual_rows: [pairs], the studies whose counterfactual images follow the batch's own.
            kept_patches: [batch, patches], false where P-CSS hides a patch from the decoder.
            step: From `CoFETrainer`. With it, only the logits that the loss reads are computed.
            logits_to_keep: Compute logits for this many last positions only; 0 is all.
        """
        if labels is None and finding_labels is not None:
            raise ValueError("finding_labels are for training; at inference the discriminator predicts the findings")
        has_images = pixel_values is not None or image_states is not None
        cache = kwargs.get("cache", kwargs.get("past_key_values"))  # transformers has renamed it
        input_ids, words = self._ids_and_words(input_ids, inputs_embeds, has_images, cache)
        rows = input_ids.new_zeros(0) if counterfactual_rows is None else counterfactual_rows
        images = self._encode_images(input_ids, pixel_values, image_states, len(rows))
        if images is not None and finding_labels is None:
            finding_labels = slots
            if slots is None:
                finding_labels = self._diagnose(images.states, self.weigh(lateral_pixel_values, indication_ids))
        embeddings = self._embed(input_ids, words, images, finding_labels, kept_patches)
        kwargs |= {"inputs_embeds": embeddings, "position_ids": position_ids, "return_dict": True}
        if labels is None:
            return self._decode(attention_mask, logits_to_keep, **kwargs)

        kept, reduction = None if step else logits_to_keep, self.config.generation_reduction
        output, generation = self._write(labels, attention_mask, kept, reduction, **kwargs)
        contrastive = counterfactual = generation.new_zeros(())
        if text_input_ids is not None:
            if self.contrast is None or images is None:
                raise ValueError("text_input_ids need images and a text encoder, which a published model leaves out")
            own, swapped = images.tokens[: len(input_ids)], images.tokens[len(input_ids) :]
            contrastive, counterfactual = self.contrast(
                images.states, own, swapped, rows, text_input_ids, text_attention_mask, step.keys if step else None
            )
        terms = torch.stack([contrastive, generation, counterfactual])
        weights = (self.config.contrastive_weight, self.config.generation_weight, self.config.counterfactual_weight)
        loss = total_loss(terms * step.shares if step else terms, weights)
        return CoFEOutput(loss=loss, **dict(zip(LOSSES, terms, strict=True)), **output)

    @torch.no_grad()
    def weigh(self, lateral_pixel_values: Tensor | None = None, indication_ids: Tensor | None = None) -> Tensor | None:
        """[batch, 2, classes]: the evidence of the rest of each study, as `fused` takes it; None if there is none."""
        if (given := indication_ids if lateral_pixel_values is None else lateral_pixel_values) is None:
            return None
        evidence = torch.zeros(len(given), 2, len(self.config.class_names), device=given.device)
        if lateral_pixel_values is not None:
            if (reader := self.lateral_reader) is None:
                raise ValueError("this model takes no lateral view; use the processor saved with the model")
            if (has := lateral_pixel_values.flatten(1).any(dim=1)).any():
                states = self._once_per_image(self.image_stem, lateral_pixel_values[has])
                tokens = lateral_tokens(self.discriminator.encoder(states), self.config.patch_grid)
                evidence[has, 0], evidence[has, 1] = reader.frontal_weight.float(), reader(tokens)
        if indication_ids is not None:
            if self.indication_reader is None:
                raise ValueError("this model takes no indication; use the processor saved with the model")
            evidence[:, 1] += self.indication_reader(indication_ids)
        return evidence

    @torch.no_grad()
    def predict_findings(
        self, pixel_values: Tensor, lateral_pixel_values: Tensor | None = None, indication_ids: Tensor | None = None
    ) -> Tensor:
        """[batch, classes]: the discriminator's probability for each of `config.class_names`."""
        evidence = self.weigh(lateral_pixel_values, indication_ids)
        return diagnose(self.discriminator, self.image_stem(pixel_values), self.config, evidence).logits.sigmoid()

    @torch.no_grad()
    def observe(
        self, pixel_values: Tensor, lateral_pixel_values: Tensor | None = None, indication_ids: Tensor | None = None
    ) -> list[Observed]:
        """For each study, the findings that its report affirms, where they are, and reasons to doubt it."""
        config, findings = self.config, self.config.class_names[:-1]
        evidence = self.weigh(lateral_pixel_values, indication_ids)
        diagnosis, reasons = examine(self, self.image_stem(pixel_values), evidence)
        points = [None] * len(pixel_values) if diagnosis.places is None else diagnosis.places.points
        return [
            {**observed(seen, places, findings, config.untrained_findings), "review_reasons": own}
            for seen, places, own in zip(observations_of(diagnosis, findings), points, reasons, strict=True)
        ]

    def explain(
        self,
        input_ids: Tensor,
        pixel_values: Tensor,
        attention_mask: Tensor | None = None,
        finding: str | None = None,
        donor: Tensor | None = None,
        sham_donor: Tensor | None = None,
        max_patch_share: float = MAX_PATCH_SHARE,
        flip_margin: float = FLIP_MARGIN,
        **generation: Any,
    ) -> Explanation:
        """Find the region of one frontal image that `finding` depends on, or one for each diagnosed finding.

        Call it as `model.explain(**processor(images=image, return_tensors="pt"))`. It also runs the paper's search for
        `finding`, or the most likely one, which must end `flip_margin` logits below its threshold. `donor` lacks that
        finding and `sham_donor` has it; both are pixel values, and default to the built-in averages. `generation` goes
        to `generate()`, which writes a report for the image and for each edit of it.
        """
        *findings, no_finding = self.config.class_names
        if len(pixel_values) != 1:
            raise ValueError(f"explain takes one image, and got {len(pixel_values)}")
        if finding is not None and finding not in findings:
            raise ValueError(f"finding is {finding!r}; choose one of {findings}")
        image = pixel_values[0]
        finder = RegionFinder(self, image, max_patch_share, flip_margin)
        label = finder.likeliest if finding is None else findings.index(finding)
        given = {} if donor is None else {label: donor.to(image).view_as(image)}
        if donor is None:
            donor = self.average_donor(no_finding)
            sham_donor = self.average_donor(findings[label]) if sham_donor is None else sham_donor
        donor, sham_donor = (None if each is None else each.to(image).view_as(image) for each in (donor, sham_donor))

        def report(pixels: Tensor | None) -> Any:
            return self.generate(input_ids=input_ids, attention_mask=attention_mask, pixel_values=pixels, **generation)

        explanation = explain_diagnosis(
            self, findings[label], finder.probabilities[label], image, donor, sham_donor, max_patch_share, flip_margin
        )
        explanation.report_ids = report(pixel_values)
        if explanation.flipped:
            explanation.counterfactual_report_ids = report(explanation.counterfactual_pixel_values)
        explanation.diagnosed_findings = tuple(findings[each] for each in finder.diagnosed)
        for each in finder.diagnosed:
            if finding in (None, findings[each]):
                explanation.regions.append(region := finder.region(each, given.get(each)))
                region.edited_report_ids = report(region.edited_pixel_values)
        return explanation

    def average_donor(self, name: str) -> Tensor | None:
        """The pixel values of a class's average image, if enough patients had that class."""
        return self.donors[self.config.donor_classes.index(name)] if name in self.config.donor_classes else None

    @torch.no_grad()
    def momentum_keys(
        self,
        text_input_ids: Tensor,
        text_attention_mask: Tensor | None = None,
        pixel_values: Tensor | None = None,
        image_states: Tensor | None = None,
    ) -> tuple[Tensor, Tensor]:
        """A training batch's keys [batch, 2, dim], and its image states, which `forward` need not compute again."""
        if self.contrast is None:
            raise ValueError("text_input_ids need a text encoder, which a published model leaves out")
        states = self.image_stem(pixel_values) if image_states is None else image_states
        return self.contrast.keys(states[: len(text_input_ids)], text_input_ids, text_attention_mask), states

    def update_momentum(self, step_keys: Tensor | None = None) -> None:
        """Call after each optimizer step, with any keys that it used: moves the momentum encoders and queue."""
        if self.contrast is not None:
            self.contrast.step(self.image_encoder, step_keys)

    def drop_training_parts(self) -> None:
        """Leave only what `generate()` and `predict_findings()` use."""
        self.contrast = None
        self.config.text_encoder_config = None

    def save_pretrained(self, save_directory: Any, *args: Any, **kwargs: Any) -> None:  # type: ignore[override]
        # Trainer resumes with load_state_dict, which would silently skip tensors saved under their Hub names.
        kwargs.setdefault("save_original_format", self.contrast is None)
        model_class = f"modeling_cofe.{type(self).__name__}"
        self.config.auto_map = {
            "AutoConfig": f"configuration_cofe.{type(self.config).__name__}",
            "AutoModel": model_class,
            "AutoModelForImageTextToText": model_class,
            "AutoModelForMultimodalLM": model_class,
        }
        super().save_pretrained(save_directory, *args, **kwargs)

    def _ids_and_words(
        self, input_ids: Tensor | None, words: Tensor | None, has_images: bool, cache: Any
    ) -> tuple[Tensor, Tensor]:
        """Either from the other. Of the ids only the placeholders are found, and only where images will fill them."""
        config, table = self.config, self.get_input_embeddings()
        if input_ids is not None and words is None:
            if cache is not None and not cache.get_seq_length() and not (input_ids == config.image_token_id).any():
                raise ValueError('a report needs an image; pass images=..., and to a pipeline with text=""')
            return input_ids, table(input_ids)
        if input_ids is not None or words is None:
            raise ValueError("pass exactly one of input_ids and inputs_embeds")
        findings = [] if config.finding_token_id is None else [config.finding_token_id] * (len(config.class_names) - 1)
        prompt = [config.prompt_token_id] * config.prompt_length
        order = torch.tensor(
            [*[config.image_token_id] * config.image_seq_length, *findings, *prompt], device=words.device
        )
        # In a pretrained decoder all kinds start with one embedding, so only their order tells them apart.
        is_placeholder = (words[:, :, None] == table(order.unique())).all(dim=3).any(dim=2) & has_images
        rank = is_placeholder.cumsum(dim=1) - 1
        return order[rank.clamp(0, len(order) - 1)].where(is_placeholder & (rank < len(order)), -1), words

    def _encode_images(
        self, input_ids: Tensor, pixel_values: Tensor | None, image_states: Tensor | None, pairs: int
    ) -> EncodedImages | None:
        """None where there is no prompt: once it is in the cache, generate() passes one token at a time."""
        batch = len(input_ids)
        if input_ids.shape[1] == 1 or not (input_ids == self.config.image_token_id).any():
            return None
        if image_states is None:
            if pixel_values is None:
                raise ValueError("the prompt has image tokens but no pixel_values; pass all that the processor gives")
            image_states = self._once_per_image(self.image_stem, pixel_values)
        if len(image_states) != batch + pairs:
            raise ValueError(f"got {len(image_states)} images for {batch} prompts and {pairs} counterfactuals")
        return EncodedImages(image_states[:batch], self._once_per_image(self.image_encoder, image_states))

    def _embed(
        self,
        input_ids: Tensor,
        words: Tensor,
        images: EncodedImages | None,
        findings: Tensor | None,
        kept_patches: Tensor | None,
    ) -> Tensor:
        if images is None:
            return words
        tokens = images.tokens[: len(input_ids)]
        visual = visual_tokens(tokens, self.config.patch_grid, self.config.visual_grid, kept_patches)
        return self._fill_prompt(input_ids, visual, findings, words)

    def _decode(self, mask: Tensor | None, logits_to_keep: int, **inputs: Any) -> CoFEOutput:
        if not isinstance(logits_to_keep, int) or logits_to_keep:
            return CoFEOutput(**self.language_model(attention_mask=mask, logits_to_keep=logits_to_keep, **inputs))
        read: list[Tensor] = []
        with self.get_output_embeddings().register_forward_pre_hook(lambda _, states: read.append(states[0])):
            output = self.language_model(attention_mask=mask, **inputs)
        return CoFEOutput(**output, last_hidden_state=read[0])

    def _write(
        self, labels: Tensor, mask: Tensor | None, logits_to_keep: int | None, reduction: str, **inputs: Any
    ) -> tuple[Any, Tensor]:
        """The decoder's output, and L_RG. Without `logits_to_keep`, the logits are [1, report tokens, vocabulary]."""
        if logits_to_keep is not None:
            output = self.language_model(attention_mask=mask, logits_to_keep=logits_to_keep, **inputs)
            return output, report_generation_loss(output.logits, labels[:, -logits_to_keep:], reduction)
        # No token attends to padding on its right, and without a mask SDPA can use its fastest kernel.
        if mask is not None and bool((mask[:, 1:] <= mask[:, :-1]).all()):
            mask = None
        scored = labels[:, 1:] != IGNORE_INDEX
        # A hook, as some decoders scale or cap what their head returns.
        with self.get_output_embeddings().register_forward_pre_hook(lambda _, states: states[0][:, :-1][scored][None]):
            output = self.language_model(attention_mask=mask, **inputs)
        return output, report_generation_loss(output.logits.squeeze(0), labels, reduction)

    def _diagnose(self, image_states: Tensor, evidence: Tensor | None) -> Tensor | None:
        """[batch, findings]: what the discriminator puts in the prompt's slots; None if it has none."""
        if self.finding_embeddings is None:
            return None
        if evidence is not None:  # studies with the same frontal may differ in the rest
            return diagnose(self.discriminator, image_states, self.config, evidence).slots
        return self._once_per_image(
            lambda states: diagnose(self.discriminator, states, self.config).slots, image_states
        )

    def _once_per_image(self, module: Callable[[Tensor], Tensor], inputs: Tensor) -> Tensor:
        """generate() repeats each image for every beam; at inference, encode it once."""
        if self.training:
            return module(inputs)
        is_new = torch.ones(len(inputs), dtype=torch.bool, device=inputs.device)
        is_new[1:] = (inputs[1:] != inputs[:-1]).flatten(1).any(dim=1)
        return module(inputs[is_new])[is_new.cumsum(dim=0) - 1]

    def _fill_prompt(
        self, input_ids: Tensor, visual: Tensor, findings: Tensor | None, words: Tensor | None = None
    ) -> Tensor:
        config, embeddings = self.config, self.get_input_embeddings()(input_ids) if words is None else words
        embeddings = _fill(embeddings, input_ids == config.image_token_id, self.visual_projection(visual))
        if self.prompt_embeddings is not None:
            prompt = self.prompt_embeddings(torch.arange(config.prompt_length, device=input_ids.device))
            embeddings = _fill(embeddings, input_ids == config.prompt_token_id, prompt.expand(len(input_ids), -1, -1))
        if self.finding_embeddings is not None and config.finding_token_id is not None and findings is not None:
            slots = self.finding_embeddings(
                2 * torch.arange(findings.shape[1], device=findings.device) + (findings > 0)
            )
            if self.place_embeddings is not None:
                slots = slots + self.place_embeddings(findings.long() - UNSAID)
            embeddings = _fill(embeddings, input_ids == config.finding_token_id, slots)
        return embeddings


def _fill(embeddings: Tensor, placeholders: Tensor, values: Tensor) -> Tensor:
    """Put values [batch, count, width] where placeholders [batch, length] is true."""
    if (placeholders.sum(dim=1) != values.shape[1]).any():
        raise ValueError(
            f"each prompt needs {values.shape[1]} placeholders of this kind; use the processor saved with the model"
        )
    return embeddings.masked_scatter(placeholders[..., None].to(embeddings.device), values.to(embeddings))
