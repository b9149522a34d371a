"""Azure OpenAI, which takes the key in a header of its own."""

from ntbench.models.hosted.openai import OpenAI


class Azure(OpenAI):
    """Each customer has their own endpoint, and every one runs OpenAI's own API."""

    is_official = True

    def headers(self, key: str) -> dict[str, str]:
        return {"api-key": key} if key else {}
