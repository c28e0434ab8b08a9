"""Chat messages as the model's input: the user gives a study's views and its indication, the assistant its report."""

import base64
import warnings
from collections.abc import Sequence
from typing import Any, NamedTuple
from urllib.request import urlopen

from .errors import InputError
from .grey_levels import MAX_FILE_BYTES
from .prompts import IMAGE_TOKEN, PROMPT_TOKEN, REPORT_TOKEN
from .study_inputs import IGNORED_LATERAL

# It renders `<image>indication<report>report` and the end token, after any `system text<prompt>`. The processor then
# builds the real prompt, whose length depends on the model. Trainers render a finished chat with no image to find the
# end token, so that is allowed.
CHAT_TEMPLATE = """\
{%- set chat = namespace(images=0, system='', user='', assistant='', is_answered=false) -%}
{%- for message in messages -%}
    {%- if chat.is_answered or message.role not in ('system', 'user', 'assistant') -%}
        {{- raise_exception('this model writes one report and holds no conversation; start a new chat') -}}
    {%- endif -%}
    {%- set chat.is_answered = message.role == 'assistant' -%}
    {%- for part in ([{'type': 'text', 'text': message.content}] if message.content is string else message.content) -%}
        {%- if part.type in ('image', 'image_url') and not chat.is_answered -%}
            {%- set chat.images = chat.images + 1 -%}
        {%- elif part.type != 'text' -%}
            {{- raise_exception('this model takes no ' ~ part.type ~ ' from the ' ~ message.role) -}}
        {%- elif chat.is_answered -%}
            {%- set chat.assistant = chat.assistant ~ part.text -%}
        {%- else -%}
            {%- set text = part.text | replace('<image>', ' ') | replace('<prompt>', ' ') | replace('<report>', ' ') -%}
            {%- if message.role == 'system' -%}
                {%- set chat.system = chat.system ~ ' ' ~ text -%}
            {%- else -%}
                {%- set chat.user = chat.user ~ ' ' ~ text -%}
            {%- endif -%}
        {%- endif -%}
    {%- endfor -%}
{%- endfor -%}
{%- if chat.images > 2 or not (chat.images or chat.is_answered) -%}
    {{- raise_exception('this model takes a frontal image, then at most a lateral, and got ' ~ chat.images) -}}
{%- endif -%}
{%- if chat.system | trim -%}{{- chat.system | trim ~ '<prompt>' -}}{%- endif -%}
{{- '<image>' * chat.images ~ chat.user | trim ~ '<report>' -}}
{%- if chat.is_answered -%}{%- generation -%}{{- chat.assistant ~ eos_token -}}{%- endgeneration -%}{%- endif -%}
"""
_OF_THE_FIRST_TEMPLATE = "send a user message alone"
_LONGEST_PATH = 4096
_TIMEOUT_SECONDS = 60


class Chat(NamedTuple):
    views: int
    indication: str
    answer: str  # with the end token, once it is whole
    answer_start: int


def current_template(stored: str | None) -> str:
    """The first release's, which its models carry, took no report. A user's own is kept."""
    return CHAT_TEMPLATE if not stored or _OF_THE_FIRST_TEMPLATE in stored else stored


def read_chat(text: str) -> Chat:
    """What the template rendered, or the like by hand. `<report>` may be left out where nothing follows it."""
    question, _, answer = text.partition(REPORT_TOKEN)
    system, _, question = question.rpartition(PROMPT_TOKEN)
    if system.strip():  # chat clients add it as a matter of course, so it is not refused
        warnings.warn("this model has a learned prompt: the system message has no effect on the report", stacklevel=3)
    indication = question.replace(IMAGE_TOKEN, " ").strip()
    return Chat(question.count(IMAGE_TOKEN), indication, answer, len(text) - len(answer))


def chat_images(chats: Sequence[Chat], images: Sequence[Any], takes_lateral: bool) -> list[list[Any]]:
    """Each chat's views. As in any transformers model, a message may hold a URL or base64."""
    if len(images) != sum(chat.views for chat in chats) or not all(chat.views in (1, 2) for chat in chats):
        raise InputError(
            f"got {len(images)} images for texts with {[chat.views for chat in chats]} of {IMAGE_TOKEN}; "
            "give each text one for its frontal view, and at most one more for its lateral"
        )
    if len(images) > len(chats) and not takes_lateral:
        warnings.warn(IGNORED_LATERAL, stacklevel=3)
    waiting = iter(images)
    studies = [[next(waiting) for _ in range(chat.views)][: 1 + takes_lateral] for chat in chats]
    return [[_resolved(view) if isinstance(view, str) else view for view in views] for views in studies]


def _resolved(source: str) -> str | bytes:
    if source.startswith(("http://", "https://")):
        try:
            with urlopen(source, timeout=_TIMEOUT_SECONDS) as response:
                return response.read(MAX_FILE_BYTES + 1)
        except OSError as error:
            raise InputError(f"{source[:200]}: cannot be downloaded ({error}); check the address") from error
    if source.startswith("data:") or len(source) > _LONGEST_PATH:
        try:
            return base64.b64decode(source.rpartition(",")[2])
        except ValueError:
            raise InputError("the image in the message is not valid base64; encode the file again") from None
    return source
