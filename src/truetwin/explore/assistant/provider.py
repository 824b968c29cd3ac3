"""Ask a language model through pydantic-ai, and ask again while the failure may pass."""

import logging
import os
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial

from anyio.from_thread import BlockingPortal, start_blocking_portal
from pydantic_ai import ToolDefinition, exceptions
from pydantic_ai.direct import model_request
from pydantic_ai.messages import ModelMessage, ModelResponse
from pydantic_ai.models import Model, ModelRequestParameters, infer_model

from truetwin.errors import AssistantError, first_line
from truetwin.explore.assistant.options import LanguageModel
from truetwin.explore.assistant.toolbox import Toolbox

logger = logging.getLogger(__name__)

_FIRST_PAUSE_S, _LONGEST_PAUSE_S, _PATIENCE_S = 1.0, 120.0, 600.0
_LASTING = (exceptions.ModelRequestRejectedError, exceptions.ModelQuotaExceededError)
_PASSING_STATUSES = (408, 409, 429)


class Provider:
    """One language model, at the end of a connection."""

    def __init__(self, options: LanguageModel, model: Model, portal: BlockingPortal) -> None:
        self.options, self._model, self._portal = options, model, portal

    def ask(self, messages: Sequence[ModelMessage], toolbox: Toolbox) -> ModelResponse:
        """Return the next turn."""
        tools = [
            ToolDefinition(
                name=own.name, description=own.description, parameters_json_schema=own.schema
            )
            for own in toolbox.tools.values()
        ]
        request = partial(
            model_request,
            self._model,
            messages,
            model_settings={"timeout": _PATIENCE_S},
            model_request_parameters=ModelRequestParameters(function_tools=tools),
        )
        failures = 0
        while True:
            try:
                return self._portal.call(request)
            except exceptions.UserError as error:
                raise AssistantError(f"{self.options.name}: {first_line(error)}") from error
            except (exceptions.AgentRunError, ValueError) as error:  # The latter is not JSON.
                said = f"{self.options.name} did not answer: {first_line(error).rstrip('.')}."
                if _is_lasting(error) or failures == self.options.retries:
                    raise AssistantError(said) from error
                asked_s = getattr(error, "retry_after", None)
                pause_s = _FIRST_PAUSE_S * 2 ** min(failures, 10) if asked_s is None else asked_s
                logger.warning("%s Trying again in %g s.", said, min(pause_s, _LONGEST_PAUSE_S))
                time.sleep(min(pause_s, _LONGEST_PAUSE_S))
                failures += 1


@contextmanager
def connected(options: LanguageModel) -> Iterator[Provider]:
    """Refuse an unknown provider or a missing key, before any request is made."""
    try:
        model = _model(options)
    except (exceptions.UserError, ImportError, ValueError) as error:
        raise AssistantError(f"Cannot use {options.name}. {first_line(error)}") from error
    if hasattr(client := getattr(model, "client", None), "max_retries"):
        client.max_retries = 0  # type: ignore[union-attr]  # Its own would multiply ours.
    # The event loop has a thread of its own, so that a notebook's loop is not in the way.
    with start_blocking_portal() as portal, portal.wrap_async_context_manager(model):
        yield Provider(options, model, portal)


def _model(options: LanguageModel) -> Model:
    provider, _, name = options.name.partition(":")
    base_url = options.base_url or os.environ.get("OPENAI_BASE_URL")
    if not base_url or provider not in ("openai", "openai-chat"):
        return infer_model(options.name)
    from pydantic_ai.models.openai import OpenAIChatModel
    from pydantic_ai.providers.openai import OpenAIProvider

    # "openai" alone means the Responses API, which few other servers have.
    return OpenAIChatModel(name, provider=OpenAIProvider(base_url=base_url))


def _is_lasting(error: Exception) -> bool:
    status = getattr(error, "status_code", 500)
    return isinstance(error, _LASTING) or (status < 500 and status not in _PASSING_STATUSES)
