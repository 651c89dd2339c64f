"""One chat completion through the `openai` client, which is kept from the ambient settings."""

from typing import Any

import openai
from pydantic import BaseModel, Field, ValidationError

from signqa.agents.config import Config
from signqa.agents.replies import whole_lines, without_thinking
from signqa.errors import EndpointFailure

_MAX_REPLY, _MAX_COMPLAINT = 8000, 200  # characters
_SHORTEST_SECRET = 8  # a placeholder such as "none" is also a word
_CUT_SHORT = "length", "content_filter"


class _Part(BaseModel):
    text: str = ""


class _Message(BaseModel):
    content: str | list[_Part] | None = None


class _Choice(BaseModel):
    message: _Message
    finish_reason: str | None = None


class _Completion(BaseModel):
    choices: list[_Choice] = Field(min_length=1)


class _OwnHeaders(openai.AsyncOpenAI):
    @property
    def default_headers(self) -> dict[str, str | openai.Omit]:
        """The client would add OPENAI_ORG_ID, OPENAI_PROJECT_ID and OPENAI_CUSTOM_HEADERS."""
        json = "application/json"
        return {"Accept": json, "Content-Type": json, "User-Agent": "signqa"}


class ChatClient:
    """Raises the `openai` errors, and `EndpointFailure` for a reply that makes no sense."""

    def __init__(self, config: Config) -> None:
        self._config, self._key = config, config.key()
        transport = openai.DefaultAsyncHttpxClient(
            follow_redirects=False,  # photos go only where the file says
            trust_env=config.base_url.scheme == "https",  # a proxy could read plain HTTP
        )
        self._completions = _OwnHeaders(
            base_url=str(config.base_url),
            api_key="unused",  # else it takes OPENAI_API_KEY
            timeout=None,
            max_retries=0,  # a `Session` times and counts each try
            http_client=transport,
        ).chat.completions.with_raw_response

    async def chat(self, instructions: str, data: str, image: str | None) -> str:
        shown = [{"type": "image_url", "image_url": {"url": image}}, {"type": "text", "text": data}]
        messages: list[Any] = [
            {"role": "system", "content": instructions},
            {"role": "user", "content": shown if image else data},
        ]
        reply = await self._completions.create(
            model=self._config.model,
            messages=messages,
            extra_body=self._config.parameters,
            extra_headers={"Authorization": f"Bearer {self._key}" if self._key else openai.omit},
        )
        try:
            choice = _Completion.model_validate_json(reply.content).choices[0]
        except ValidationError:
            raise EndpointFailure("the endpoint's reply is not a chat completion") from None
        content = choice.message.content or ""
        text = content if isinstance(content, str) else "".join(part.text for part in content)
        text = self._redacted(without_thinking(text))
        if choice.finish_reason in _CUT_SHORT or len(text) > _MAX_REPLY:
            text = whole_lines(text[:_MAX_REPLY])
        return text.strip()

    def describe(self, error: openai.APIStatusError) -> str:
        fault = f"the endpoint replied with status {error.status_code}"
        if error.status_code in (401, 403):  # these quote parts of the key
            return f"{fault}: check the key that api_key_env names"
        said = error.body.get("message") if isinstance(error.body, dict) else None
        complaint = " ".join(self._redacted(str(said or "")).split())[:_MAX_COMPLAINT]
        return f"{fault}: {complaint.encode(errors='replace').decode()}" if complaint else fault

    def _redacted(self, text: str) -> str:
        key = self._key or ""
        return text.replace(key, "(key)") if len(key) >= _SHORTEST_SECRET else text
