import asyncio

import litellm
from shop import Address

tool = {"name": "reroute", "parameters": Address.model_json_schema()}
asyncio.run(
    litellm.acompletion(
        model="anthropic/claude-x",
        messages=[
            {"role": "system", "content": "You translate requests."},
            {"role": "user", "content": "hi"},
        ],
        tools=[{"type": "function", "function": tool}],
    )
)
