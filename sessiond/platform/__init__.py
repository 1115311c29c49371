"""Every call that depends on the operating system. Only Linux and macOS are supported so far.

Import the module that you need. This file imports none of them, so that commands start quickly.
"""
