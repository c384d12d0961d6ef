"""A generated coding session of any length, with a rule and a decision at call 20 and many more after it."""

import random

RULE = "Never change the public API without asking me first."
DECISION = "I decided to keep the cache in SQLite, because the team cannot run another server."
TOOLS = [{"name": name, "input_schema": {"type": "object"}} for name in ("read", "edit", "run")]

_NOUNS = "parser cache router schema worker logger queue index token client report ledger picker".split()  # noqa: SIM905
_VERBS = "rename speed simplify document split test inline check merge trace".split()  # noqa: SIM905
_ASIDES = ["", "", "", "Keep it short.", "Always run the {} tests first.", "Do not touch the {} for now."]


def turns(calls, lines_per_file=25, seed=0):
    """The task, then for each call the reply's blocks and the blocks that the client answers with."""
    rng = random.Random(seed)

    def name():
        return f"{rng.choice(_VERBS)}_{rng.choice(_NOUNS)}_{rng.choice(_NOUNS)}"

    def chore():
        return f"{rng.choice(_VERBS)} the {' '.join(rng.sample(_NOUNS, 3))}"

    def line():
        return f"    {name()} = {name()}({rng.choice(_NOUNS)}, retries={rng.randrange(9)})"

    path, lines = "src/main.py", [line()]
    for number in range(calls):
        if number == 20:
            yield [_text(DECISION)], [_text(RULE)]
        elif rng.random() < 0.05:
            request = f"Now {chore()}, then {chore()}. {rng.choice(_ASIDES).format(rng.choice(_NOUNS))}"
            yield [_text(f"Done. I decided to {chore()} later.")], [_text(request.strip())]
        elif (roll := rng.random()) < 0.45:
            path, lines = f"src/{name()}.py", [line() for _ in range(lines_per_file)]
            yield _step(number, "read", {"path": path}, "\n".join(lines))
        elif roll < 0.75:
            edit = {"path": path, "old_string": rng.choice(lines), "new_string": line()}
            yield _step(number, "edit", edit, "Edited.")
        elif roll < 0.8:
            failure = f"FAILED {name()}\nKeyError: '{name()}'"
            yield _step(number, "run", {"command": f"pytest -k {name()}"}, failure, is_error=True)
        else:
            yield _step(number, "run", {"command": f"pytest -k {name()}"}, "12 passed in 0.4s")


def history(calls, **options):
    messages = [{"role": "user", "content": "Modernise this code base."}]
    for reply, answer in turns(calls, **options):
        messages += [{"role": "assistant", "content": reply}, {"role": "user", "content": answer}]
    return messages


def _text(text):
    return {"type": "text", "text": text}


def _step(number, tool, arguments, output, **flags):
    call = {"type": "tool_use", "id": f"toolu_{number}", "name": tool, "input": arguments}
    return [call], [{"type": "tool_result", "tool_use_id": call["id"], "content": output, **flags}]
