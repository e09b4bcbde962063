"""The folder that goes on PYTHONPATH. It holds one module, so that it shadows nothing else."""
