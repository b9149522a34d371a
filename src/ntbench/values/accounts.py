"""Bank accounts in text."""

import re

IBAN = re.compile(r"[A-Z]{2}\d\d(?:(?: [A-Z\d]{4}){2,7}(?: [A-Z\d]{1,3}\b)?|[A-Z\d]{11,30}(?![\w-]))")
"""An IBAN by its shape, with or without spaces. Check digits are not tested, since stand-ins have wrong ones."""
