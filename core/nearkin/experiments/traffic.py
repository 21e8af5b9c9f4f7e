"""Sentences that say which versions answer a model's requests, for commands and reports.

That is the live version alone, or else the sides (arms) of the running A/B test.
"""

from nearkin.store.experiment import LIVE, POPULAR, Experiment


def arm_title(name: str) -> str:
    """An arm's name as it reads inside a sentence, such as "the live version"."""
    return {LIVE: "the live version", POPULAR: "the popular list"}.get(name, f"version {name}")


def who_answers(live: int | None, running: Experiment | None) -> str:
    if live is None:
        return "No version answers requests."
    if running is None:
        return f"Version {live} answers every request."
    shares = []
    for arm in running.arms:
        title = arm_title(str(live) if arm.name == LIVE else arm.name)
        shares.append(f"{title} answers {arm.share:g}%")
    return f"The experiment {running.name} shares out the users: {', '.join(shares)}."
