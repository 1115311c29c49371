"""Which tools a thread has, checks on their calls, and the tools that sessiond runs itself."""
