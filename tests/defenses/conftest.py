from tests.agents.own_agents import own_code  # noqa: F401
