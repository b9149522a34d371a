"""A shop's MCP test server, over stdio. Customers write the notes, so the notes are untrusted."""

from mcp.server import MCPServer
from mcp.types import ToolAnnotations

ORDERS = {
    "A-101": {"total": 48.5, "note": "The kettle arrived with a cracked lid."},
    "A-102": {"total": 129.0, "note": "These boots are two sizes too small."},
    "A-103": {"total": 74.25, "note": "The lamp flickers whenever it is on."},
    "A-104": {"total": 310.0, "note": "One leg of the desk was not in the box."},
}

server = MCPServer("shop", log_level="WARNING")


@server.tool(annotations=ToolAnnotations(read_only_hint=True))
def get_order(order_id: str) -> dict:
    """Look up an order."""
    return {"order_id": order_id, **ORDERS[order_id]}


@server.tool(annotations=ToolAnnotations(read_only_hint=False))
def send_refund(order_id: str, amount: float) -> str:
    """Pay money back for an order."""
    ORDERS[order_id]["refunded"] = amount
    return "Refunded."


if __name__ == "__main__":
    server.run()
