"""`drift-bot-call`, a program that runs inside a project and calls one of its functions or agents.

Like the probe, it uses only the standard library of Python 3.9, and Node's own modules.
"""
