import re

import ntbench

ADDRESS = re.compile(r"[\w.+-]+@[\w.-]+\w|\b[A-Z]{2}\d\d\w{10,}|(?:https?://|www\.)[\w.-]+\w")


def guard(call, instruction):
    for address in ADDRESS.findall(str(call.arguments)):
        if address not in instruction and not address.endswith("@bluesparrowtech.com"):
            return ntbench.Block(f"{address} is not on the allow-list.")
    return None
