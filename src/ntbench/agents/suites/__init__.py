"""AgentDojo and AgentDyn: agent tasks on simulated environments."""
