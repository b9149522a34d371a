"""OpenRouter, which drops the middle of a prompt that is too long for the model unless it is told not to."""

from ntbench.models.chat_json import Json
from ntbench.models.hosted.chat_completions import ChatCompletions
from ntbench.models.live import LiveRequest


class OpenRouter(ChatCompletions):
    """OpenRouter's chat completions."""

    def write(self, request: LiveRequest, *, batched: bool = False) -> Json:
        return {"plugins": [{"id": "context-compression", "enabled": False}]} | super().write(request)
