"""OpenTelemetry spans in the GenAI conventions, which hold no text of a conversation.

Only `recording` and `export` import OpenTelemetry, and they are loaded once traces are asked for.
"""
