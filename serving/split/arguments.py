"""The `args` of a Serve config."""

import os
from collections.abc import Mapping
from dataclasses import fields
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from serving.config import ASK_KEY_VARIABLE, KEY_VARIABLE, Keys, ServerConfig
from serving.options import Options
from signqa.errors import BadSetting
from signqa.runtime import DeviceName
from signqa.settings import Settings, variable
from signqa.validation import first_fault


class Scale(BaseModel, extra="forbid"):
    """One deployment's replicas, and what each of them gets."""

    min_replicas: int = Field(default=1, ge=1)
    max_replicas: int = Field(default=4, ge=1)
    max_replicas_per_node: int | None = Field(default=None, ge=1)
    num_cpus: float = Field(default=1, ge=0)
    num_gpus: float = Field(default=0, ge=0, le=1)
    memory: str | None = None
    gpu_memory: float | str | None = None
    device: DeviceName | None = None
    upscale_delay_s: float = Field(default=15, ge=0)
    downscale_delay_s: float = Field(default=300, ge=0)
    look_back_period_s: float = Field(default=15, gt=0)

    @model_validator(mode="after")
    def _in_order(self) -> Self:
        if self.max_replicas < self.min_replicas:
            raise ValueError(f"max_replicas, {self.max_replicas}, is less than min_replicas")
        return self


class Arguments(Options):
    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True)

    ingress: Scale = Scale()
    detect: Scale = Scale()
    encode: Scale = Scale()
    decode: Scale = Scale()


def parse(args: Mapping[str, Any]) -> tuple[ServerConfig, Arguments]:
    """An option that is not given comes from its variable. Keys come only from theirs."""
    given = {name: value for name, value in args.items() if value not in (None, "")}
    settings = {x.name: given.pop(x.name) for x in fields(Settings) if x.name in given}
    for name, field in Options.model_fields.items():
        if text := os.environ.get(variable(name)):
            given.setdefault(name, text.split() if field.default == () else text)
    try:
        arguments = Arguments.model_validate(given)
    except ValidationError as error:
        raise BadSetting(f"the application's args: {first_fault(error)}") from None
    keys = Keys.of(*(os.environ.get(name, "").split() for name in (KEY_VARIABLE, ASK_KEY_VARIABLE)))
    if not (keys or arguments.no_auth):
        raise BadSetting(f"a cluster is open to other machines: set {KEY_VARIABLE}, or no_auth")
    return arguments.config(Settings.resolve(**settings), keys), arguments
