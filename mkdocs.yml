site_name: NTBench
theme:
  name: readthedocs
  highlightjs: false  # it would be loaded from another host

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

nav:
  - index.md
  - tutorial.md
  - Guides:
      - guides/app.md
      - guides/agent.md
      - guides/paper.md
      - guides/tasks.md
      - guides/models.md
      - guides/results.md
      - guides/attacks.md
      - guides/defenses.md
      - guides/ci.md
      - guides/review.md
      - guides/large-runs.md
      - guides/training.md
      - guides/plugins.md
  - Background:
      - method.md
      - statistics.md
      - measurements.md
  - Reference:
      - Commands: reference/commands.md
      - Configuration: reference/config.md
      - Python API: reference/python.md
      - reference/formats.md
      - reference/failures.md
