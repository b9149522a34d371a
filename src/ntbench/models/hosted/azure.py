"""Azure OpenAI, which takes the key in a header of its own."""

import re

from ntbench.models.chat_json import Json
from ntbench.models.hosted import responses
from ntbench.models.hosted.openai import OpenAI
from ntbench.models.live import LiveRequest

_DEPLOYMENT = re.compile(r"/deployments/([^/]+)$")


class Azure(OpenAI):
    """Each customer has their own endpoint, and every one runs OpenAI's own API."""

    is_official = True

    def headers(self, key: str) -> dict[str, str]:
        return {"api-key": key} if key else {}

    def write(self, request: LiveRequest, *, batched: bool = False) -> Json:
        body = super().write(request, batched=batched)
        if "messages" not in body and (deployment := _DEPLOYMENT.search(self.root)):
            body["model"] = deployment[1]
        return body

    def url_for(self, body: Json) -> str:
        # A deployment's own address has no Responses API. The resource's has, and takes the deployment as the model.
        if "messages" not in body and _DEPLOYMENT.search(self.root):
            return _DEPLOYMENT.sub("/v1", self.root) + responses.PATH
        return super().url_for(body)
