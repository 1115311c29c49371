"""How much of each prompt a real llama.cpp server reads from its cache.

    python -m benchmarks.prompt_cache

Twenty turns with SmolLM2-135M-Instruct and the default agent. A memory is written before every
second turn, and the turn after it asks about that fact. The counts are the server's own.
"""

import tempfile
from contextlib import closing

from tests.support.daemons import DaemonProcess
from tests.support.llama import llama_server

FACTS = {
    "Has a cat called Miso": "What is my cat called?",
    "Is allergic to walnuts": "Am I allergic to anything?",
    "Has a sister, Ines, who lives in Porto": "Where does my sister live?",
    "Is learning the cello": "Give me a tip for learning the cello.",
    "Grows tomatoes on the balcony": "How often should I water my balcony tomatoes?",
    "Rides a green bicycle to work": "What colour is my bicycle?",
    "Has a dentist called Dr Okafor": "Who is my dentist?",
    "Is training for a marathon in May": "When is my marathon?",
    "Drinks oolong tea in the morning": "Which tea do I drink in the morning?",
    "Keeps the spare key under the blue pot": "Where do I keep the spare key?",
}
LANDS = ["France", "Peru", "Japan", "Kenya", "Norway", "Chile", "India", "Egypt", "Spain", "Cuba"]


def run(api, note):
    with (
        tempfile.TemporaryDirectory() as home,
        llama_server(home, window=8192) as url,
        closing(DaemonProcess(home, url)) as daemon,
    ):
        lab = {"api": api, "context_window": 8192, "max_output_tokens": 60}
        rpc = daemon.start(lab=lab, memory={"recall_note": note})
        thread, turns = rpc.thread(), []
        for land, (fact, question) in zip(LANDS, FACTS.items(), strict=True):
            turns.append(thread.turn(f"Tell me something about {land}."))
            rpc("memory/add", text=fact)
            turns.append(thread.turn(question))
        assert {turn["status"] for turn in turns} == {"completed"}
        assert thread.reasons() == ["start"]
    cached, whole = (
        sum(t["usage"][k] for t in turns[1:]) for k in ("cached_tokens", "input_tokens")
    )
    notes = sum(bool(turn["recall"]["ids"]) for turn in turns)
    print(f"{api}, {note}: {cached:,} of {whole:,} cached ({cached / whole:.1%}); {notes} notes")


if __name__ == "__main__":
    for api in ("openai", "anthropic"):
        for note in ("replay", "ephemeral"):
            run(api, note)
