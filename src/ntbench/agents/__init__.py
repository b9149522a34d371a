"""The agent setting: tool loops on simulated environments and recorded conversations.

`suites` and `logs` are the two sources of tasks. Each runs its episodes in `loop`, and describes a sample as a
`context`, from which `edits` or the model `generator` makes near targets that must pass `screening`.
"""
