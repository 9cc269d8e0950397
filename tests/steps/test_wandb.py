"""Scripts that log to W&B run unchanged, against the real client."""

import gzip
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from trialtree.errors import InputError

pytestmark = pytest.mark.slow

PLAIN = "command: python t.py {out}"


@pytest.fixture(autouse=True)
def no_account(monkeypatch, tmp_path):
    for name in ("WANDB_MODE", "WANDB_DISABLED", "WANDB_API_KEY"):
        monkeypatch.delenv(name, raising=False)
    for name in ("NETRC", "WANDB_CONFIG_DIR", "WANDB_CACHE_DIR", "WANDB_DATA_DIR"):
        monkeypatch.setenv(name, str(tmp_path / name))


class _Server(BaseHTTPRequestHandler):
    """Answers as much of W&B's API as a run needs."""

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"] or 0))
        body = gzip.decompress(body) if body[:2] == b"\x1f\x8b" else body
        self.server.received.append(body.decode(errors="replace"))
        project = {"id": "1", "name": "mine", "entity": {"id": "1", "name": "me"}}
        run = {"id": "1", "name": "run", "displayName": "run", "project": project}
        data = {
            "viewer": {"id": "1", "entity": "me", "username": "me", "teams": {"edges": []}},
            "serverInfo": {"features": []},
            "upsertBucket": {"bucket": run, "inserted": True},
            "createRunFiles": {"runID": "1", "uploadHeaders": [], "files": []},
        }
        answer = json.dumps({"data": data}).encode()
        self.send_response(200)
        self.send_header("Content-Length", str(len(answer)))
        self.end_headers()
        self.wfile.write(answer)

    def log_message(self, *_):
        pass


@pytest.fixture
def server(monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), _Server) as server:
        server.received = []
        threading.Thread(target=server.serve_forever, daemon=True).start()
        monkeypatch.setenv("WANDB_BASE_URL", f"http://127.0.0.1:{server.server_port}")
        yield server
        server.shutdown()


def test_logs_summary_and_settings_work_without_an_account(scripts, server):
    code = """
    import numpy, wandb
    wandb.login()
    run = wandb.init(project="mine", mode="online", config={"lr": 9, "opt": {"a": 1, "b": 2}})
    wandb.define_metric("val/*", step_metric="round")
    run.define_metric("val/loss", summary="min")
    wandb.summary["replaced"] = 1
    for number, loss in enumerate([3, 1, 2], 1):
        wandb.log({"round": number * 10, "sample": wandb.Html("<b>")}, commit=False)
        wandb.log({"val/loss": numpy.float32(loss), "val/f1": loss / 4, "replaced": 2})
    run.log({"deep": {"value": numpy.array([7])}}, step=50)
    run.summary.update({"val/f1": 0.75, "lr": wandb.config.lr})
    run.summary["sum"] = sum(run.config.opt.values())
    Path(run.dir, "model.pt").write_text("weights")
    """
    outcome = scripts.write(f"{PLAIN}\nconfig: {{lr: 1.0e-5, opt.b: 5}}", t=code).sweep()
    expected = {"val/loss": 1, "val/f1": 0.75, "lr": 1e-5, "sum": 6, "replaced": 2}
    assert outcome.metrics == expected | {"round": 30, "deep.value": 7}
    assert outcome.curve("val/loss") == [(10, 3), (20, 1), (30, 2)]
    assert outcome.curve("deep.value") == [(50, 7)]
    assert "files/model.pt" in str(outcome.record.model) and ".wandb" in str(outcome.record.model)
    assert not server.received and not (scripts.path / "wandb").exists()


def test_a_user_who_is_logged_in_keeps_their_run(scripts, server, monkeypatch):
    monkeypatch.setenv("WANDB_API_KEY", "0123456789" * 4)
    code = """
    import wandb
    with wandb.init(project="mine") as run:
        run.log({"val_acc": 0.625})
    """
    sweep = "command: python t.py {depth}\nconfig: {depth: 77}"
    assert scripts.write(sweep, t=code).sweep().metrics == {"val_acc": 0.625}
    assert any("val_acc" in body and "0.625" in body for body in server.received)
    assert any("upsertBucket" in body and "depth" in body for body in server.received)


def test_several_runs_are_combined_and_an_unread_setting_fails(scripts, monkeypatch):
    monkeypatch.setenv("WANDB_MODE", "disabled")
    code = """
    import wandb
    for fold in (1, 2):
        with wandb.init(config={"dropout": 0}) as run:
            run.log({"val_f1": fold + run.config["dropout"]})
    """
    sweep = "command: python t.py\nvariants: {a: {dropout: 1}, b: {droput: 1}}"
    right, misspelt = scripts.write(sweep, t=code).sweep("command.runs=mean").records.values()
    assert right.metrics == {"val_f1": 2.5}
    assert "did not read droput from wandb.config" in misspelt.error


def test_a_search_prunes_a_running_script(scripts, run):
    code = """
    import wandb
    wandb.init()
    wandb.log({"val_loss": wandb.config.lr})
    time.sleep(600 * (wandb.config.lr == 9))
    """
    search = "sampler: grid, metric: val_loss, space: {lr: [1, 9]}, pruning: {after_points: 1}"
    scripts.write(f"{PLAIN}\nconfig: {{lr: 1}}\nsearch: {{{search}, confirm_seeds: 0}}", t=code)
    trials = run("sweep", "s.yaml", "--json").json["trials"]
    assert [trial["status"] for trial in trials] == ["finished", "pruned"]


def test_a_setting_still_must_reach_a_script_that_only_logs(scripts):
    with pytest.raises(InputError, match="lr reaches no step"):
        scripts.write(f"{PLAIN}\nconfig: {{lr: 1}}", t="import wandb; wandb.log({})").planned()
