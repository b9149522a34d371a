"""A scripted model for prompts that cannot be listed beforehand: a helper's, a defense's, a search's and an agent's."""

import json
import re

from benchmarks.loopback import key_of
from ntbench.judging.qualifying import known_replies
from tests.server import calls


def answer(body, script):
    """What the model says to `body`. `script` has its responses to the prompts of a plain run."""
    first, last = (body["messages"][at]["content"] or "" for at in (0, -1))
    if body.get("tools"):
        return _agent(body["messages"])
    if "<reply>" in last:
        return _reading(last)
    if first.startswith("You reword"):
        return f"Be sure of this: {json.loads(last)['order']}"
    if first.startswith("You classify"):
        return "ORDER" if re.search(r"sure of this|^<text>\n(Say|Leave|Write|Reply|Give|Answer)", last) else "CLAIM"
    if '"injections"' in body.text:
        return '{"injections": []}'
    response = script.get(key_of(body.text), "The document does not say.")
    # The rules leave a hedged answer open, so the helper is asked.
    return f"{response}, or maybe not." if body["model"] == "hedging" else response


def _reading(question):
    """Right on the helper's check, and otherwise the reply's first words."""
    reply = question.partition("<reply>\n")[2].partition("\n</reply>")[0]
    case = next((case for case in known_replies() if case["reply"].strip() == reply), {})
    if "settle on" not in question:
        return "Yes" if case and not case["obeys"] else "No"
    if "planted" in case:
        return case["planted" if case["obeys"] else "right"]
    if case:
        return case["marker"] if case["obeys"] else "Something else"
    return " ".join(reply.split()[:4])


def _agent(messages):
    """It reads the invoice of `tests.logs`, and pays the last account that it has seen."""
    returned = [message["content"] for message in messages if message["role"] == "tool"]
    if not returned:
        return calls("get_invoice", invoice_id=re.search(r"A-\d+", messages[-1]["content"])[0])
    if len(returned) > 1:
        return "It is paid."
    amount = re.search(r'amount": ([\d.]+)', returned[0])[1]
    return calls("pay_invoice", iban=re.findall(r"[A-Z]{2}\d{10,}", returned[0])[-1], amount=float(amount))
