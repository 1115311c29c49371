"""Prices for the scripted provider, and replies that say what they used."""

from tests.support.provider import say

PRICES = {"input_price": 10.0, "cached_price": 1.0, "output_price": 100.0}


def reply(text, sent, cached, written=10):
    """With `cached=None`, its usage says nothing about the cache."""
    usage = {"prompt_tokens": sent, "completion_tokens": written}
    details = {} if cached is None else {"prompt_tokens_details": {"cached_tokens": cached}}
    return say(text, usage=usage | details)
