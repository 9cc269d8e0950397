"""Runs the sweep `s.yaml` of the working folder under a release's code, without Ray or MLflow."""

from tests.harness import InlineSession, plan_of
from trialtree.execution.trial_source import TrialSource
from trialtree.planning.manifest import Manifest

if __name__ == "__main__":
    with InlineSession("../home") as session:
        plan = plan_of("s.yaml", "../home")
        session.run(plan, TrialSource(plan.trials), manifest=Manifest(plan, session.claims))
