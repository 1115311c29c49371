"""Who this user is, and access lists that let in nobody else."""

import sys
from functools import cache
from typing import Any

assert sys.platform == "win32"

import win32api
import win32security

SYSTEM, ADMINISTRATORS = "S-1-5-18", "S-1-5-32-544"


def own_token() -> Any:
    access = win32security.TOKEN_QUERY | win32security.TOKEN_DUPLICATE
    return win32security.OpenProcessToken(win32api.GetCurrentProcess(), access)


@cache
def user() -> str:
    """Return the SID of this process's user."""
    return name_of(win32security.GetTokenInformation(own_token(), win32security.TokenUser)[0])


@cache
def default_owner() -> str:
    """Return the SID that owns this process's new files: a group's, if it runs elevated."""
    return name_of(win32security.GetTokenInformation(own_token(), win32security.TokenOwner))


def name_of(sid: Any) -> str:
    return str(win32security.ConvertSidToStringSid(sid)) if sid else ""


def attributes(rules: str) -> Any:
    """Make the security attributes of a new object, from rules in Windows' SDDL."""
    made = win32security.SECURITY_ATTRIBUTES()
    made.bInheritHandle = False
    made.SECURITY_DESCRIPTOR = win32security.ConvertStringSecurityDescriptorToSecurityDescriptor(
        rules, win32security.SDDL_REVISION_1
    )
    return made


def owner_of(handle: Any) -> str:
    """Ask the kernel whose an open object is."""
    found = win32security.GetKernelObjectSecurity(handle, win32security.OWNER_SECURITY_INFORMATION)
    return name_of(found.GetSecurityDescriptorOwner())
