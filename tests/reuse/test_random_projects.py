"""After any edits to a random project, a sweep on the old store equals the plain functions."""

import random

import pytest

pytestmark = pytest.mark.slow

MODULES = ["t", "a", "pk.b", "pk.c"]
"""A module uses only those after it."""
NAMES = [f"{kind}{number}" for number in range(2) for kind in "KgC"]


class RandomProject:
    """Modules of constants, functions and classes that refer to each other in many ways."""

    def __init__(self, seed):
        self.random, self.variables, self.import_order = random.Random(seed), {}, 0
        self.files = {f"data/{number}.txt": self.number() for number in range(2)}
        self.definitions = {m: {name: self.define(m, name) for name in NAMES} for m in MODULES}
        self.stages = [self.expression("t", "stage") for _ in range(3)]
        self.body, self.effects = self.expression("t", "go"), dict.fromkeys(MODULES, "")

    def number(self):
        return str(self.random.randrange(1, 1000))

    def term(self, module, user):
        choice = self.random.choice
        later = MODULES[MODULES.index(module) + 1 :]
        earlier = NAMES[: NAMES.index(user)] if user in NAMES else NAMES
        forms = [
            self.number(),
            self.number(),
            f"int(open('data/{choice('01')}.txt').read())",
            f"int(os.environ.get('VARIABLE_{choice('01')}', 0))",
            "len(os.listdir('data'))",
        ]
        for owner, names in [(None, earlier), *((other, NAMES) for other in later)]:
            if name := names and choice(names):
                ways = [*[name] * 9, f"globals()['{name}']"]
                if owner:
                    ways = [f"{owner}.{name}"] * 3 + [f"getattr({owner}, '{name}')"]
                    ways += [f"importlib.import_module('{owner}').{name}"]
                    ways += [f"{name}_of_{owner[-1]}"] * 2
                forms += [choice(ways) + {"K": "[0]", "g": "()", "C": "().get()"}[name[0]]] * 2
        return choice(forms)

    def expression(self, module, user):
        return f"({self.term(module, user)} * 3 + {self.term(module, user)}) % 9973"

    def define(self, module, name):
        # Code that runs on import reruns every stage, so most constants are plain numbers.
        plain = name[0] == "K" and self.random.random() < 0.85
        value = self.number() if plain else self.expression(module, name)
        cache = self.random.choice(["", "@functools.cache\n"])
        return {
            "K": f"{name} = [{value}]",
            "g": f"{cache}def {name}():\n    return {value}",
            "C": f"class {name}:\n    def get(self):\n        return {value}",
        }[name[0]]

    def edit(self):
        choice = self.random.choice
        module, name = choice(MODULES), choice(NAMES)
        others = ["file", "new file", "variable", "stage", "body", "imports", "effect"]
        match choice(["code"] * 4 + others):
            case "code":
                self.definitions[module][name] = self.define(module, name)
            case "file":
                self.files[choice(list(self.files))] = self.number()
            case "new file":
                self.files[f"data/{self.number()}.csv"] = "0"
            case "variable":
                self.variables[f"VARIABLE_{choice('01')}"] = self.number()
            case "stage":
                self.stages[self.random.randrange(3)] = self.expression("t", "stage")
            case "body":
                self.body = self.expression("t", "go")
            case "imports":
                self.import_order += 1
            case "effect":
                self.effects[choice(MODULES[:3])] = f"pk.c.K{choice('01')}[0] = {self.number()}"

    def write(self, project):
        for name, text in (self.files | {"pk/__init__.py": ""}).items():
            project.put(name, text)
        for index, module in enumerate(MODULES):
            imports = ["import functools, importlib, os"]
            for other in MODULES[index + 1 :]:
                imports += [f"import {other}"]
                imports += [f"from {other} import {n} as {n}_of_{other[-1]}" for n in NAMES]
            random.Random(self.import_order).shuffle(imports)
            lines = [*imports, *self.definitions[module].values(), self.effects[module]]
            if module != "t":
                project.put(f"{module.replace('.', '/')}.py", "\n".join(lines))
                continue
            lines += [
                f"@stage\ndef s{i}(x):\n    return x + {e}" for i, e in enumerate(self.stages)
            ]
            lines += [f"def go(seed):\n    return s2(s1(seed)) * 10007 + s0(0) + {self.body}"]
            project.write("\n".join(lines))


@pytest.mark.parametrize("seed", range(8))
def test_a_sweep_on_the_old_store_equals_a_fresh_run(project, monkeypatch, seed):
    source, reused = RandomProject(seed), 0
    for _ in range(10):
        source.write(project)
        for name, value in source.variables.items():
            monkeypatch.setenv(name, value)
        outcome = project.sweep()
        assert outcome.values == [project.plain()]
        reused += 3 - len(outcome.executed)
        source.edit()
    assert reused  # Recomputing everything would be right too, but useless.
