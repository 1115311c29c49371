"""A decision model and a writer that know the right way through each of the shop's tasks."""

import re

from tests.support.samples import chosen


class Oracle:
    """Picks only among what it is offered, and says only what it was shown."""

    def __init__(self, tasks):
        self._tasks = {task.goal: task for task in tasks}
        self._left = []

    def decide(self, state, question):
        if state["step"] == 1:
            self._left = list(self._tasks[state["goal"]].path)
        if not self._left:
            return chosen("finish", question)
        options = question["criteria"]
        found = [key for key, text in options.items() if re.search(self._left[0], text)]
        if right := [key for key in found if not key.startswith("scroll")]:
            self._left.pop(0)
        down = [key for key, text in options.items() if text.startswith("Scroll down")]
        return chosen([*right, *found, *down, "give_up"][0], question)

    def write(self, body):
        asked = body["messages"][-1]["content"]
        pages, _, goal = asked.rpartition("\nGoal: ")
        task = self._tasks[goal.partition("\n")[0]]
        if field := re.search(r'The field: Type into "(.*?)"', pages):
            return task.typed[field[1]]
        return " ".join(["Done.", *(fact for fact in task.must_say if fact in pages)])
