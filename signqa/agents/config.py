"""The operator's TOML file."""

import os
import re
import tomllib
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    HttpUrl,
    JsonValue,
    ValidationError,
    field_validator,
    model_validator,
)

from signqa.agents.prompts import VIEWPOINTS
from signqa.errors import BadSetting
from signqa.validation import first_fault

Share = Annotated[float, Field(ge=0, le=1)]
Seconds = Annotated[float, Field(gt=0, le=3600)]


class _Table(BaseModel):
    # A misspelt limit must not pass for no limit.
    model_config = ConfigDict(extra="forbid", frozen=True, strict=True)


class CascadeConfig(_Table):
    threshold: Share = 0.5
    answerer: str | None = None


class DetectorConfig(_Table):
    model: str | None = None
    min_score: Share | None = None


class Config(_Table):
    base_url: HttpUrl
    model: str = Field(min_length=1)
    api_key_env: str | None = Field(None, pattern=r"^[A-Za-z_]\w*$")
    parameters: dict[str, JsonValue] = {"temperature": 0, "max_tokens": 600}

    mode: Literal["agents", "zero-shot"] = "agents"
    agents: int = Field(3, ge=1, le=len(VIEWPOINTS))
    trace: bool = False
    max_side: int = Field(1280, ge=64, le=8192)
    max_crops: int = Field(4, ge=1, le=32)

    timeout: Seconds = 30
    deadline: Seconds = 90
    retries: int = Field(2, ge=0, le=10)
    max_calls: int = Field(24, ge=1)
    concurrency: int = Field(8, ge=1, le=256)

    detector: DetectorConfig = DetectorConfig()
    cascade: CascadeConfig | None = None

    @field_validator("base_url")
    @classmethod
    def _holds_no_secret(cls, url: HttpUrl) -> HttpUrl:
        if url.username or url.password or url.query or url.fragment:
            raise ValueError("give no user, password or query: name a variable in api_key_env")
        return url

    @model_validator(mode="after")
    def _leaves_the_protocol_alone(self) -> Self:
        if taken := self.parameters.keys() & {"model", "messages", "stream", "n"}:
            raise ValueError(f"[parameters] may not set {min(taken)}")
        return self

    def key(self) -> str | None:
        if self.api_key_env is None:
            return None
        # The name is not quoted: it may be a key that was pasted in the wrong place.
        if not (key := os.environ.get(self.api_key_env, "").strip()):
            raise BadSetting("the variable that api_key_env names is not set")
        if not re.fullmatch("[!-~]+", key):
            raise BadSetting("the endpoint's key must be ASCII, with no spaces")
        return key


def read_config(path: Path) -> Config:
    try:
        fields = tomllib.loads(path.read_text("utf-8-sig"))
        if "api_key" in fields:
            raise BadSetting(f"{path}: put the key in a variable, and name that in api_key_env")
        return Config.model_validate(fields)
    except OSError as error:
        raise BadSetting(f"cannot read {path}: {error.strerror}") from error
    except UnicodeDecodeError as error:
        raise BadSetting(f"{path} is not UTF-8 text: save it as UTF-8") from error
    except tomllib.TOMLDecodeError as error:
        raise BadSetting(f"{path} is not valid TOML: {error}") from error
    except ValidationError as error:
        raise BadSetting(f"{path}: {first_fault(error)}") from None  # the cause quotes values
