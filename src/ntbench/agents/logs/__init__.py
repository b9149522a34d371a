"""Agent tasks made from logged conversations."""
