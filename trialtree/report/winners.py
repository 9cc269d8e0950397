"""What the names and metrics of claims mean after a search: its winners, on test data."""

from trialtree.core import splits
from trialtree.report.combined import CombinedSweep
from trialtree.report.results import Metric, Results
from trialtree.sweep_file.report_spec import Claim
from trialtree.sweep_file.tuning_spec import TUNED, UNTUNED, in_role


def tested_metrics(results: Results) -> list[Metric]:
    """Return the main table's metrics. After a search, a test metric leads any validation one."""
    metrics = results.metrics(results.table)
    if not (results.spec.tuning and metrics and splits.is_validation(first := metrics[0].key)):
        return metrics
    name = splits.counterpart(first, results.returned)
    listed = [metric for metric in metrics if splits.is_test(metric.key)]
    leading = [metric for metric in listed if metric.key == name] or listed[:1]
    leading = leading or ([Metric(name, {"metric": name})] if name else [])
    return leading + [metric for metric in metrics if metric not in leading]


def gain_claims(results: Results) -> dict[str, Claim]:
    """Return the claims that tuning helped, if a search has no other variant or reference."""
    is_alone = len(results.declared["variant"]) == 1 and not results.table.reference
    winners = results.spec.tuning.winners if results.spec.tuning and is_alone else {}
    return {
        f"Tuning improves {results.shown(variant)}": Claim(better=winner, than=(variant,))
        for variant, winner in winners.items()
        if winner != variant
    }


def obstacle(results: Results, claim: Claim) -> str:
    """Return why the search makes a claim unfair or empty, or an empty string if it does not."""
    if not (tuning := results.spec.tuning):
        return ""
    axis, _ = results.find(claim.subject) or ("variant", "")
    if axis != "variant" and axis.removeprefix("config.") not in tuning.per:
        return (
            f"The values of {axis} were not tuned separately, so this would favour some of them. "
            "Run the search again with this claim in its file."
        )
    subject, *rivals = _variants(results, claim)
    is_joined = isinstance(results.sweep, CombinedSweep)  # It has only the winners' trials.
    if subject in rivals and not is_joined and tuning.winners.get(subject) == subject:
        return f"No point beat the config's own values, so tuning changed nothing in {subject}."
    return ""


def restated(results: Results, claim: Claim) -> tuple[Results, Claim]:
    """Return the trials that a claim is about, and the claim with their variants' names."""
    if not (tuning := results.spec.tuning):
        return results, claim
    subject, *rivals = names = _variants(results, claim)
    main = results.declared["variant"]
    if not any(name in results.whole.declared["variant"] and name not in main for name in names):
        return results, claim
    if claim.equal:
        return results.whole, claim.model_copy(update={"equal": tuple(names)})
    than = tuple(rivals or (name for name in tuning.winners.values() if name != subject))
    return results.whole, claim.model_copy(update={"better": subject, "than": than})


def _variants(results: Results, claim: Claim) -> list[str]:
    """Return the variant that each of a claim's names means. Other names are left as they are.

    `X` means its winner, unless the claim also names `X (tuned)`.
    """
    assert results.spec.tuning
    names, meant = [name.removeprefix("variant=") for name in claim.names], {}
    for variant, winner in results.spec.tuning.winners.items():
        tuned = in_role(variant, TUNED)
        meant[variant] = variant if tuned in names else winner
        meant |= {tuned: winner, in_role(variant, UNTUNED): variant}
    return [meant.get(name, name) for name in names]
