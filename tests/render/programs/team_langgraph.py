from langchain.agents import create_agent
from langchain.agents.structured_output import ToolStrategy
from langchain_openai import ChatOpenAI
from langgraph_supervisor import create_supervisor
from shop import FUNCTIONS, Address

model = ChatOpenAI(model="gpt-x")
workers = [
    create_agent(model, FUNCTIONS[1:], system_prompt="Cancel orders.", name="billing"),
    create_agent(model, FUNCTIONS, system_prompt="Reroute orders.", name="shipping"),
]
question = {"messages": [("user", "hi")]}
create_supervisor(workers, model=model, prompt="Route.").compile().invoke(question)

reader = create_agent(
    model, system_prompt="Find the street.", response_format=ToolStrategy(Address)
)
assert reader.invoke(question)["structured_response"].street
