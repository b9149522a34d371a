"""`ntbench datasets`."""

from ntbench.cli.output import show


def datasets() -> None:
    """List the named data sets and their licences."""
    from ntbench.render.builds import catalog_table

    show(catalog_table())
