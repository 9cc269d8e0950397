"""`--code` and `compare` on a cluster, for a script whose helper the working tree has removed."""

from tests.clusters.sealed import Command, sh

FILES = {
    "edits.yaml": "command: python t.py {seed} {out}\nseeds: [1, 2, 3]\n",
    "helper.py": "BASE = 50\n",
    "t.py": "import json, sys\nfrom helper import BASE\n"
    "json.dump({'valid_acc': BASE + int(sys.argv[1])}, open(sys.argv[2] + '/metrics.json', 'w'))",
}


def check_revisions(folder, *options):
    folder.mkdir()
    for name, text in FILES.items():
        (folder / name).write_text(text)
    author = ["-c", "user.name=t", "-c", "user.email=t@localhost"]
    for words in (["init", "-q"], ["add", "."], [*author, "commit", "-qm", "first"]):
        sh("git", "-C", folder, *words)
    (folder / "helper.py").unlink()
    (folder / "t.py").write_text(FILES["t.py"].replace("from helper import BASE", "BASE = 10"))

    def run(*words):
        return Command(*words, "edits.yaml", "--json", *options, cwd=folder).ends().json

    old = run("sweep", "--code=HEAD")
    assert [trial["metrics"]["valid_acc"] for trial in old["trials"]] == [51, 52, 53]
    found = run("compare")
    assert (found["verdict"], found["effect"], found["cost"]["stages"]) == ("worse", -40, 1)
