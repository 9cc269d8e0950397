"""Reaching a report from the MLflow UI, tested with a real server and a real browser."""

import re
import shutil

import pytest
from mlflow import MlflowClient

from tests.harness import eventually, mlflow_answers, started
from tests.report.made import run_report, store_sweep
from trialtree import Blob
from trialtree.environment.ports import free_port
from trialtree.report import artifacts, build, mlflow_links
from trialtree.report.formats import markdown
from trialtree.report.results import Results
from trialtree.store.records import StageUse
from trialtree.sweep_file.schema import SweepFile
from trialtree.tracking.client import embedded_uri

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
OFFLINE = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]
CUT_OFF = """[...document.querySelectorAll("td, th, li")]
    .filter(cell => cell.getBoundingClientRect().right > innerWidth).map(cell => cell.innerText)"""


def test_descriptions_fit_mlflow_and_keep_what_a_user_wrote():
    text = mlflow_links.run_description("| a     | 1 |\n" * 2000, "links")
    assert len(text) <= mlflow_links.MAX_TAG_LENGTH
    assert text.endswith(f"| a | &nbsp;&nbsp;&nbsp;1 |\n\n{mlflow_links.CUT}")
    description = "Mine."
    for parent in [*range(100, 130), 128]:
        links = mlflow_links.links("n", "1", f"run{parent}", "report.html", "v")
        description = mlflow_links.experiment_description(description, links, f"run{parent}")
    assert re.findall(r"run(\d+)", description)[:3] == ["128", "129", "127"]
    assert description.count(mlflow_links.LEAD) == mlflow_links.MAX_LINKED
    assert description.endswith("Mine.")


def store_finished_sweep(home):
    """Store a sweep without an MLflow database, so `ui` must rebuild it and fix the links."""

    def trial(variant, order, seed):
        stages = [
            StageUse("train", f"k{seed}", 2.0),
            StageUse("score", f"{variant}{order}{seed}", 1.0),
        ]
        return {"score": 10 * (variant != "plain") + seed, "_": {"stages": stages}}

    variants = dict.fromkeys(["plain", "<mask>"])
    spec = {"variants": variants, "grid": {"order": ["x", "y"]}, "seeds": [1, 2]}
    sweep = store_sweep(home, spec, trial)
    record, spec = sweep.record, SweepFile.model_validate(sweep.record.spec)
    record.mlflow["views"] = "true"
    record.trials = [t._replace(run_id=f"{i:032x}") for i, t in enumerate(record.trials)]
    blobs = {n: Blob.of_bytes(d) for n, d in artifacts.files(sweep, spec, {}).items()}
    sweep.store.put_blobs(blobs.values())
    record.files = {name: blob.name for name, blob in blobs.items()}
    record.text = markdown.text(build.summary(Results(sweep, spec)))
    sweep.store.put_sweep(record)


@pytest.mark.slow
@pytest.mark.skipif(not CHROMIUM, reason="needs chromium on the PATH")
def test_the_report_is_two_clicks_away_and_trials_can_be_filtered_and_grouped(tmp_path, capsys):
    playwright = pytest.importorskip("playwright.sync_api")
    store_finished_sweep(tmp_path)
    port = free_port()
    url = f"http://127.0.0.1:{port}"
    serving = started("ui", "--home", tmp_path, "--port", port)
    with serving as server, playwright.sync_playwright() as driver:
        context = driver.chromium.launch(executable_path=CHROMIUM, args=OFFLINE).new_context(
            viewport={"width": 1800, "height": 1000}
        )
        context.set_default_timeout(120_000)
        playwright.expect.set_options(timeout=120_000)
        eventually(lambda: mlflow_answers(port))
        page = context.new_page()
        page.goto(url)
        page.get_by_role("link", name="made", exact=True).click()
        with page.expect_popup() as opened:
            page.get_by_role("link", name="Table and figures of made (paper)").click()
        trials = page.get_by_role("link", name="Its trials").get_attribute("href")
        page.close()
        page = opened.value
        printed = next(line for line in server.stdout if line.startswith("The table of made"))
        assert printed.split()[-1] == page.url
        report = page.frame_locator("iframe")
        cell = report.get_by_role("row", name="<mask>").first.get_by_role("link").first
        playwright.expect(cell).to_have_text("11.50 ± 0.71")
        playwright.expect(report.get_by_role("img")).to_have_js_property("naturalWidth", 1170)

        link = cell.get_attribute("href")
        html = run_report(capsys, tmp_path, "made", "--format", "html")
        assert link.startswith(url) and link.replace("&", "&amp;") in html
        names = page.get_by_role("link", name=re.compile("seed="))
        page.goto(link)
        playwright.expect(names).to_have_count(2)
        assert sorted(names.all_inner_texts()) == ["<mask> x seed=1", "<mask> x seed=2"]
        for score in ("11", "12"):
            playwright.expect(page.get_by_role("gridcell", name=score, exact=True)).to_be_visible()
        client = MlflowClient(embedded_uri(tmp_path))
        for run in client.search_runs([client.get_experiment_by_name("made").experiment_id]):
            assert client.list_artifacts(run.info.run_id, "logs")
            if "seed" in run.data.params:
                assert run.data.metrics["cost/worker_seconds"] == 3
            else:
                files = {file.path for file in client.list_artifacts(run.info.run_id)}
                assert {"table.tex", "trials.csv"} <= files

        phone = context.new_page()
        phone.set_viewport_size({"width": 390, "height": 800})
        phone.set_content(html)
        assert phone.evaluate(CUT_OFF) == []
        phone.locator("img").first.click()
        assert phone.locator("img").first.bounding_box()["width"] > 700
        phone.close()

        page.goto(f"{url}/{trials}")
        playwright.expect(names).to_have_count(8)
        playwright.expect(page.get_by_role("columnheader", name="order").first).to_be_visible()
        search = page.get_by_placeholder("metrics.rmse")
        search.fill("params.order = 'y' and params.seed = '2'")
        search.press("Enter")
        playwright.expect(names).to_have_count(2)
        page.get_by_role("button", name="Group by").click()
        page.get_by_role("menuitemcheckbox", name="variant").last.click()
        playwright.expect(page.get_by_text(re.compile("Group: .*plain"))).to_be_visible()
