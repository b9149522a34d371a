"""Tools and their calls: the toolbox protocol, schemas, what names say, and when values are equal."""
