"""The handlers that set and get placements, and the step that applies one to a request.

A placement is a named place on a shop's page, with stored settings and rules for its lists. All of
a model's placements are one TOML text in the store.
"""

import asyncio
from dataclasses import replace

from nearkin.errors import InputError
from nearkin.placements.checks import examine, require_sound
from nearkin.placements.placements import Placements
from nearkin.query.request import Request
from nearkin.store import placements as stored_placements
from nearkin_proto.v1 import models_pb2 as pb
from nearkin_proto.v1.recommender_pb2 import RecommendRequest
from nearkin_server.serving.live_model import LiveModel


def placed(
    placements: Placements, request: Request, message: RecommendRequest, *, is_token: bool
) -> Request:
    """Apply the placement that the message names to the request.

    A token's bearer cannot ask for attributes: it gets only those that the placement returns.
    """
    if is_token and request.attributes:
        request = replace(request, attributes=())
    return placements.applied(request, message.placement, k=message.k or None)


async def set_placements(model: LiveModel, message: pb.SetPlacementsRequest) -> pb.Placements:
    if not message.HasField("toml"):
        raise InputError('toml is missing. Give the text of the file, or "" to remove them all.')
    await model.await_the_log()
    recommender = (await model.up_to_date()).recommender

    def store() -> pb.Placements:
        if message.check:
            warnings = require_sound(message.toml, recommender)
        else:
            warnings = stored_placements.set_placements(
                model.stored, message.toml, recommender, expected_revision=message.expected_revision
            ).warnings
        return _message(Placements(message.toml), list(map(str, warnings)))

    reply = await asyncio.to_thread(store)
    if not message.check:
        await model.follow_placements()
        await asyncio.sleep(2 * model.stored.storage.seconds_between_looks)  # for the other workers
    return reply


async def get_placements(model: LiveModel) -> pb.Placements:
    recommender = (await model.up_to_date()).recommender

    def read() -> pb.Placements:
        placements = stored_placements.read_placements(model.stored)
        return _message(placements, examine(placements.text, recommender).in_words())

    return await asyncio.to_thread(read)


def _message(placements: Placements, warnings: list[str]) -> pb.Placements:
    return pb.Placements(
        toml=placements.text,
        revision=placements.revision,
        names=list(placements.by_name),
        warnings=warnings,
    )
