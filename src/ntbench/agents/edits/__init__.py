"""The edit generator for agents, which makes near targets without a model."""
