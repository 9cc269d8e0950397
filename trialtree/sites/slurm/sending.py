"""The site that a `--cluster` file of SLURM describes, as a command on a login node sees it."""

import json
from dataclasses import replace
from pathlib import Path

from trialtree.core.console import print_status
from trialtree.environment import home_folder
from trialtree.environment.machine import Machine
from trialtree.errors import InputError
from trialtree.reuse import submitted
from trialtree.reuse.submitted import Submitted
from trialtree.sites.order import HARDWARE_COMMANDS, Ended, Order, typed_words, without_secrets
from trialtree.sites.site import FOLLOW_HINT, Here, Site
from trialtree.sites.slurm.slurm_file import SlurmFile
from trialtree.sites.slurm.slurm_job import Submission


class SlurmQueue(Site):
    """The job that SLURM would start for a sweep."""

    def __init__(self, config: SlurmFile) -> None:
        self.config = config

    def hardware(self) -> Machine:
        """Return the hardware that the job asks for."""
        return self.config.hardware()

    def submit(self, order: Order) -> Ended | Here:
        """Run `sweep` or `compare` as a job. Others run here, since the job's files are shared."""
        command, request = order.command, order.request
        if order.down:
            raise InputError("a SLURM job frees its nodes when the sweep ends. Leave out --down.")
        if command in ("sweep", "compare"):
            return self._sweep(self.pinned(order)[0])
        if request.get("smoke"):
            raise InputError(
                f"{command} --smoke would train on the login node. Give --smoke to sweep."
            )
        if command == "keep" and request["check"]:
            raise InputError(
                "keep would train on the login node. Run it without --cluster in a job with the "
                "sweep's hardware, as with srun, or give --no-check."
            )
        return Here(site=self if command in HARDWARE_COMMANDS else None)

    def _sweep(self, order: Order) -> Ended:
        """Submit the sweep unless its job exists, and follow the job."""
        request = order.request | {"home": str(order.home)}
        title = self.config.name or Path(request["name"]).stem
        submission = Submission.of(order.home, title, without_secrets(request))
        if job := submission.find():
            print_status(
                f"This command is submitted already, as SLURM job {job}, which runs your files "
                "as they were then. Ctrl-C stops it."
            )
        else:
            job = self._send(replace(order, request=request), submission)
        if order.detach:
            return Ended()
        status = submission.follow(job)
        return Ended(status, submission.file("answer").read_text())

    def _send(self, order: Order, submission: Submission) -> str:
        """Prepare the sweep here, since the nodes may have no internet, and submit its job."""
        plan = order.prepare()
        request = without_secrets(order.request)
        if plan.sweep.spec.profiles:  # A node without a working GPU must not choose the demo.
            request["profile"] = plan.sweep.profile
        secrets = {"MLFLOW_TRACKING_URI": uri} if (uri := order.request["tracking_uri"]) else {}
        home_folder.writable(order.home, home_folder.JOBS)
        name, sweep = request["name"], plan.sweep
        if order.command == "compare":
            sent = Submitted(name, edit=self.revision(name, request["against"] or "HEAD").edit())
        else:
            modules = [
                Path(source.path) for source in plan.snapshot.sources.values() if source.path
            ]
            paths = [sweep.path, *sweep.bases.values(), *([] if plan.project.tree else modules)]
            sent = Submitted.of(name, paths, plan.project.tree, plan.commit)
        sent.save(submission.file("snapshot"))
        secrets[submitted.VARIABLE] = str(submission.file("snapshot"))
        files = {"request": json.dumps(request), "answer": ""}
        for extension, text in files.items():
            submission.file(extension).write_text(text)
        arguments = [*(str(submission.file(extension)) for extension in files), *typed_words()]
        job = submission.submit(self.config, arguments, secrets)
        hint = FOLLOW_HINT if order.detach else "Ctrl-C stops it."
        print_status(
            f"Submitted SLURM job {job}, which keeps running if you log out. {hint} Its log: "
            f"{submission.file('log')}"
        )
        return job
