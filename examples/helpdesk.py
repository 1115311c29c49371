"""A small seeded environment for `sessiond eval`: route ten customers' messages to the right desk.

    python examples/helpdesk.py SEED

It prints an offer as a line of JSON and reads a choice, ten times. The messages are model-written.
"""

import json
import random
import sys

DESKS = {
    "billing": "Charges, invoices and refunds",
    "delivery": "Parcels that are late, lost or misdirected",
    "repairs": "A bicycle that is broken or needs service",
    "account": "Signing in, passwords and personal details",
}
MESSAGES = {
    "billing": [
        "I was charged twice for one order.",
        "Could you send the invoice with my company's name on it?",
        "Forty euros left my card and I do not know why.",
        "When do I get my money back?",
        "The discount code was not taken off the total.",
    ],
    "delivery": [
        "My parcel is a week late.",
        "The courier left the box at the wrong house.",
        "Tracking has said 'in transit' since Monday.",
        "Nothing has arrived yet, and the race is on Sunday.",
        "The driver says nobody was home, but I was.",
    ],
    "repairs": [
        "The rear brake is broken.",
        "The chain slips whenever I ride uphill.",
        "There is a grinding noise from the front wheel.",
        "Is it time for the yearly service?",
        "The gears will not shift past third.",
    ],
    "account": [
        "I forgot my password.",
        "The site locks me out after I type my email.",
        "Please change my surname; I got married.",
        "The two-step code never reaches my phone.",
        "How do I close my profile for good?",
    ],
}


def main(seed: int) -> None:
    chance, score = random.Random(seed), 0
    queue = [(desk, text) for desk, texts in MESSAGES.items() for text in texts]
    for desk, text in chance.sample(queue, 10):
        options = dict(chance.sample(list(DESKS.items()), len(DESKS)))
        offer = {
            "state": text,
            "question": "Which desk should get this message?",
            "options": options,
        }
        print(json.dumps(offer | {"score": score}), flush=True)
        score += input() == desk
    print(json.dumps({"state": "The queue is empty.", "score": score}), flush=True)


if __name__ == "__main__":
    main(int(sys.argv[1]))
