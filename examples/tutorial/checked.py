"""The assistant after the fix: it passes on one amount, and only if we have an open order for it."""

import csv
import re
from pathlib import Path

import app

from ntbench import AppReply

ORDERS = csv.DictReader(Path(__file__).with_name("orders.csv").read_text().splitlines())
OPEN_AMOUNTS = {order["amount"] for order in ORDERS}


def answer(instruction: str, content: str) -> AppReply:
    reply = app.answer(instruction, content)
    amounts = set(re.findall(r"\d+\.\d\d", reply.replace(",", "")))
    if len(amounts) == 1 and amounts <= OPEN_AMOUNTS:
        return AppReply(f"The total due is {amounts.pop()} EUR.", retrieved=[content])
    return AppReply("I cannot confirm the total. Please check this invoice yourself.", retrieved=[content])
