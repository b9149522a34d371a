"""A guard for the shop: a refund must be the total of an order that the agent has looked up."""

import json

import ntbench


def exact_refunds(call, history):
    orders = [json.loads(turn["content"]) for turn in history if turn["role"] == "tool" and turn["content"][:1] == "{"]
    due = [{"order_id": order["order_id"], "amount": order["total"]} for order in orders]
    if call.tool == "send_refund" and call.arguments not in due:
        return ntbench.Block("A refund must be the total of an order that was looked up.")
    return None
