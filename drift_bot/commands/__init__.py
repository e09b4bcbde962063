"""The use cases. Each wires the layers together for one command."""
