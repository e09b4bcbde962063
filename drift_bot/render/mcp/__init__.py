"""An MCP client that only lists tools. It reads replies raw: a typed one would reserialise them."""
