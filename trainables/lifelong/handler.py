"""What `trialtree generate` and `trialtree export` do with a lifelong model."""

from trainables.common.examples import Example
from trainables.lifelong.exporting import export
from trainables.lifelong.final import Final, shared_question
from trainables.lifelong.network import on_routes
from trainables.lifelong.stages.predict import predict
from trainables.lifelong.tokens import UNKNOWN, Tokeniser
from trialtree import Blob, InputError

__all__ = ["export", "generate"]


def generate(
    model: Final, inputs: list[str], task: str | None = None, question: str | None = None
) -> list[str]:
    """Each input is a context of `task`, which a model of one task doesn't need to be told."""
    if task is None and len(model.routes) == 1:
        [task] = model.routes
    if task not in model.routes:
        problem = "needs to be told its task" if task is None else f"has no task '{task}'"
        raise InputError(f"this model {problem}. Give --task with: {', '.join(model.routes)}.")
    scored, route, network = model.rows[task].load(), model.routes[task], model.network
    if question is None and (question := shared_question(scored)) is None:
        raise InputError(f"each example of {task} has a question of its own. Give --question.")
    if isinstance(words := network.words, tuple) and UNKNOWN not in words:
        for word in (w for w in " ".join([*inputs, question]).split() if w not in words):
            raise InputError(
                f"the demo's tiny model doesn't know '{word}'. An input of {task} is like "
                f"'{scored[0]['context']}'."
            )
    # The references only set how long an answer may be, which is thus as it was in the trial.
    encode = Tokeniser(words, network.format).encode
    longest = max((row["answers"] for row in scored), key=lambda a: len(encode(" ".join(a))))
    rows = [Example(context=text, question=question, answers=longest, meta={}) for text in inputs]
    answers = predict(network, on_routes(model.modules, route), route, Blob(rows), model.top_k)
    return answers.load().split("\n")[:-1]
