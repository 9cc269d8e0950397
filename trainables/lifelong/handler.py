"""The implementation of `trialtree generate` and `trialtree export` for lifelong models."""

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
    """Return the model's answer to each input, which is a context of `task`.

    `task` may be omitted if the model has only one. `question` may be omitted if all of the task's
    examples ask the same one.
    """
    if task is None and len(model.routes) == 1:
        [task] = model.routes
    if task not in model.routes:
        problem = "has several tasks" if task is None else f"has no task '{task}'"
        raise InputError(f"this model {problem}. Give --task with: {', '.join(model.routes)}.")
    scored, route, network = model.rows[task].load(), model.routes[task], model.network
    if question is None:
        question = shared_question(scored)
    if question is None:
        raise InputError(f"each example of {task} has its own question. Give --question.")
    words = network.words
    if isinstance(words, tuple) and UNKNOWN not in words:
        unknown = [word for word in " ".join([*inputs, question]).split() if word not in words]
        if unknown:
            raise InputError(
                f"the demo's tiny model doesn't know '{unknown[0]}'. An example input of {task} "
                f"is '{scored[0]['context']}'."
            )
    # References only set the maximum answer length. Using the longest keeps the trial's limit.
    encode = Tokeniser(words, network.format).encode
    longest = max((row["answers"] for row in scored), key=lambda a: len(encode(" ".join(a))))
    rows = [Example(context=text, question=question, answers=longest, meta={}) for text in inputs]
    answers = predict(network, on_routes(model.modules, route), route, Blob(rows), model.top_k)
    return answers.load().split("\n")[:-1]
