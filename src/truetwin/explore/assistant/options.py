"""Which language model to ask, and what its code may use."""

import math
from dataclasses import dataclass

from truetwin.errors import AssistantError


@dataclass(frozen=True)
class Containment:
    """Limits on the code that a language model writes."""

    timeout_s: float = 600.0  # for one call of a tool
    memory_limit_gb: float = 4.0  # of address space, for each process
    sandbox: bool = True  # Without it, the code can do all that the user can.

    def __post_init__(self) -> None:
        if not 0 < self.timeout_s <= 86_400:
            raise AssistantError(f"--timeout is above 0 and up to 86400, not {self.timeout_s}.")
        if not 1 <= self.memory_limit_gb < math.inf:
            raise AssistantError(f"--memory-limit is 1 GB or more, not {self.memory_limit_gb}.")


@dataclass(frozen=True)
class LanguageModel:
    """`name` is PROVIDER:NAME. The limits count over a whole run, across resumptions."""

    name: str
    base_url: str | None = None  # of an OpenAI-compatible server, with the provider openai
    max_turns: int = 200
    max_tokens: int = 10_000_000  # sent and received
    retries: int = 6  # of each request
    images: bool = True

    def __post_init__(self) -> None:
        provider, _, name = self.name.partition(":")
        if not (provider and name):
            raise AssistantError(
                f"--model is PROVIDER:NAME, such as openai:NAME or anthropic:NAME, not"
                f" {self.name!r}. For a Python file with a residual model, use --agent."
            )
        if self.base_url is not None and provider not in ("openai", "openai-chat"):
            raise AssistantError(f"With --base-url, name the model as openai:{name}.")
        if self.base_url is not None and not self.base_url.startswith(("http://", "https://")):
            raise AssistantError(
                f"--base-url is like http://localhost:8000/v1, not {self.base_url!r}."
            )
        for key, least in (("max_turns", 1), ("max_tokens", 1), ("retries", 0)):
            if (value := getattr(self, key)) < least:
                raise AssistantError(f"--{key.replace('_', '-')} is {least} or more, not {value}.")
