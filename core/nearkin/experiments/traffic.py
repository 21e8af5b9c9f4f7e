"""Who answers a model's requests, in words."""

from nearkin.store.experiment import LIVE, POPULAR, Experiment


def arm_title(name: str) -> str:
    """As it stands inside a sentence."""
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
