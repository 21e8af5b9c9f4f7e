"""The warnings in a training's report: of a model that is weak, or an index that misses items."""

from nearkin.manifest import Quality
from nearkin.trained.model import TrainedModel
from nearkin.training.indexing import FAIR_RECALL
from nearkin.training.recipe import EXACT_INDEX, Recipe


def model_warnings(quality: Quality | None, model: TrainedModel, recipe: Recipe) -> tuple[str, ...]:
    warnings = []
    if quality is None:
        warnings.append(
            "The data is too little to hold any out, so the options are fixed, not tuned, and the "
            "quality is unknown."
        )
    elif not quality.beats_popularity:
        warnings.append(
            "This model is no better than recommending the most popular items. Check how the data "
            "was read with `nearkin inspect`; users need several events each."
        )
    elif quality.loses_to_most_bought:
        warnings.append(
            "This model is worse than offering each user what they have bought most. The default "
            "method learns repeats, where the log has times or an order."
        )
    if quality is not None and quality.refit_fell():
        warnings.append(
            "The fit to all the data is far worse than the one that was validated, so the figures "
            "do not hold for it. Choose another method, or report this to its author."
        )
    if recipe.ranker and model.ranker is None:
        warnings.append(
            "No ranker was kept, since none did better than the method alone on the held-out data. "
            "A ranker needs times, an order or an items table, and some hundred users."
        )
    recall = model.index.recall
    if recall < FAIR_RECALL:
        warnings.append(
            f"The index finds {recall:.1%} of the exact top 10. For more, change its options, or "
            f"use --index {EXACT_INDEX}."
        )
    return tuple(warnings)
