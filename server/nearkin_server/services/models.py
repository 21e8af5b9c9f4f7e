"""The handlers of `nearkin.v1.Models`: uploads, training, versions, experiments and placements."""

import asyncio
from collections.abc import AsyncIterator, Callable
from dataclasses import asdict, replace

from google.protobuf.json_format import ParseDict

from nearkin.data.read_options import ReadOptions
from nearkin.errors import InputError, NearkinError, suggest
from nearkin.experiments import running
from nearkin.jobs.job_spec import Job
from nearkin.options import options_of
from nearkin.settings import ModelSettings
from nearkin.store.experiment import Arm, Experiment
from nearkin.store.listing import list_versions
from nearkin.training.recipe import DEFAULT_METHOD, PluginChoice
from nearkin_proto.v1 import models_pb2 as pb
from nearkin_server.services import placements
from nearkin_server.serving.live_model import LiveModel
from nearkin_server.serving.live_models import LiveModels
from nearkin_server.statuses import JobError
from nearkin_server.training.data_files import DataFiles
from nearkin_server.training.descriptions import version_message
from nearkin_server.training.jobs import Jobs

# The keys of a job file that a request's `settings` may give.
_CALLERS_SETTINGS = {*options_of(ModelSettings), "warm_start", "retune", "skip_unchanged"}


class ModelsService:
    descriptor = pb.DESCRIPTOR.services_by_name["Models"]

    def __init__(self, models: LiveModels, jobs: Jobs, files: DataFiles) -> None:
        self._models = models
        self._jobs = jobs
        self._files = files

    async def upload(self, messages: AsyncIterator[pb.UploadRequest]) -> pb.UploadResponse:
        first = await anext(aiter(messages), pb.UploadRequest())
        with self._files.receiving(first.name) as upload:
            upload.write(first.chunk)
            async for message in messages:
                await asyncio.to_thread(upload.write, message.chunk)
            return pb.UploadResponse(data=await asyncio.to_thread(upload.keep), size=upload.size)

    async def train(self, message: pb.TrainRequest) -> AsyncIterator[pb.Job]:
        stored = self._models.store.model(message.model or "default")
        job = await asyncio.to_thread(self._job, message, stored.name)
        async for state in self._jobs.watch(await self._jobs.start(job, stored)):
            yield state
        if state.state == pb.Job.STATE_FAILED:
            raise JobError(state.error, state.error_code)

    async def get_job(self, message: pb.GetJobRequest) -> pb.Job:
        return await asyncio.to_thread(self._jobs.records.read, message.id)

    async def cancel_job(self, message: pb.CancelJobRequest) -> pb.Job:
        await asyncio.to_thread(self._jobs.records.ask_to_cancel, message.id)
        return [state async for state in self._jobs.watch(message.id)][-1]

    async def list_models(self, message: pb.ListModelsRequest) -> pb.ListModelsResponse:
        models = await self._models.stored()
        return pb.ListModelsResponse(models=await asyncio.to_thread(list, map(_describe, models)))

    async def list_methods(self, message: pb.ListMethodsRequest) -> pb.ListMethodsResponse:
        return await self._jobs.installed_plugins()

    async def promote(self, message: pb.PromoteRequest) -> pb.Model:
        model = await self._models.named(message.model)
        return await _switch(model, lambda: model.stored.promote(message.version))

    async def rollback(self, message: pb.RollbackRequest) -> pb.Model:
        model = await self._models.named(message.model)
        return await _switch(model, lambda: model.stored.rollback(message.expected_version or None))

    async def delete_model(self, message: pb.DeleteModelRequest) -> pb.DeleteModelResponse:
        if not message.model:
            raise InputError("model is empty. Name the model to remove, even if it is default.")
        await self._models.remove(message.model)
        return pb.DeleteModelResponse()

    async def start_experiment(self, message: pb.StartExperimentRequest) -> pb.Experiment:
        model = await self._models.named(message.model)
        arms = [Arm(arm.name, arm.share) for arm in message.arms]
        registry = self._models.registry
        started = await asyncio.to_thread(
            running.start, model.stored, message.name, arms, registry, message.goal
        )
        return await _experiment_reply(model, started)

    async def get_experiment(self, message: pb.GetExperimentRequest) -> pb.Experiment:
        model = await self._models.named(message.model)
        reply = ParseDict(asdict(await self._models.report(model, message.name)), pb.Experiment())
        if model.experiment_problem and not reply.HasField("stopped"):
            reply.warnings.append(f"An arm does not load. {model.experiment_problem}")
        return reply

    async def stop_experiment(self, message: pb.StopExperimentRequest) -> pb.Experiment:
        """Stop an experiment. Without an arm to keep, only the winner is spared from pruning."""
        model = await self._models.named(message.model)
        stored = model.stored
        stopped = await asyncio.to_thread(running.stop, stored, message.name, keep=message.keep)
        reply = await _experiment_reply(model, stopped)
        if message.keep:
            model.raise_problem()
        if not stopped.unchosen:
            return reply
        try:
            report = await self._models.report(model, stopped.name)
        except NearkinError as error:
            reply.warnings.append(f"{running.WINNER_UNKNOWN} {error}")
        else:
            await asyncio.to_thread(running.spare_only_winner, stored, report)
            reply.winner = report.winner or ""
        return reply

    async def set_placements(self, message: pb.SetPlacementsRequest) -> pb.Placements:
        return await placements.set_placements(await self._models.named(message.model), message)

    async def get_placements(self, message: pb.GetPlacementsRequest) -> pb.Placements:
        return await placements.get_placements(await self._models.named(message.model))

    async def get_placement_report(
        self, message: pb.GetPlacementReportRequest
    ) -> pb.PlacementReport:
        model = await self._models.named(message.model)
        report = await self._models.placement_report(model, days=message.days, goal=message.goal)
        return ParseDict(asdict(report), pb.PlacementReport())

    def _job(self, message: pb.TrainRequest, model: str) -> Job:
        """Build the training job for a request.

        The request says what to train. The model's job file says how to validate and keep it.
        """
        reading = ReadOptions.configure(message.reading)
        if reading.query is not None:
            raise InputError("reading.query is not taken from a request. Name a table instead.")
        for key in message.settings.keys() - _CALLERS_SETTINGS:
            raise InputError(f"settings takes no {key[:80]}. {suggest(key, _CALLERS_SETTINGS)}")
        filed = self._jobs.configured(model)
        recipe = replace(
            filed.recipe,
            method=PluginChoice(message.method or DEFAULT_METHOD, dict(message.options)),
            transforms=tuple(map(_plugin_choice, message.transforms)),
            index=_plugin_choice(message.index) if message.HasField("index") else None,
            include_seen=message.include_seen,
            seed=message.seed,
        )
        data = self._files.find("data", message.data)
        job = replace(filed, data=data, reading=reading, recipe=recipe)
        if message.items:
            job = replace(job, items=self._files.find("items", message.items))
        else:  # the job file's table, read as that file says
            job = replace(job, items_reading=filed.reading)
        if message.users:
            job = replace(job, users=self._files.find("users", message.users))
        else:
            job = replace(job, users_reading=filed.reading)
        asked = {"tune": 0, "skip_unchanged": False, **message.settings}
        return replace(job, force=message.force).with_settings(asked)


async def _switch(model: LiveModel, change: Callable[[], object]) -> pb.Model:
    """Change a model's live version in the store, load that version, and describe the model."""
    await asyncio.to_thread(change)
    await model.refresh()
    model.raise_problem()
    return await asyncio.to_thread(_describe, model)


async def _experiment_reply(model: LiveModel, experiment: Experiment) -> pb.Experiment:
    """Give the workers time to follow an experiment's start or stop, then describe it."""
    await model.refresh()
    await asyncio.sleep(2 * model.stored.storage.seconds_between_looks)  # for the other workers
    arms = [pb.Experiment.Arm(**asdict(arm)) for arm in experiment.arms]
    message = pb.Experiment(
        name=experiment.name, arms=arms, goal=experiment.goal, answering=model.who_answers()
    )
    message.started.FromSeconds(int(experiment.started))
    if experiment.stopped is not None:
        message.stopped.FromSeconds(int(experiment.stopped))
    return message


def _describe(model: LiveModel) -> pb.Model:
    message = pb.Model(
        name=model.stored.name,
        serving=model.served.version if model.served else 0,
        problem=str(model.problem or ""),
        experiment=model.experiment.name if model.experiment else "",
        answering=model.who_answers(),
    )
    try:
        message.live = model.stored.live() or 0
        message.versions.extend(map(version_message, list_versions(model.stored)))
    except NearkinError as error:  # one damaged model must not hide the others
        message.problem = str(error)
    return message


def _plugin_choice(message: pb.Choice) -> PluginChoice:
    return PluginChoice(message.name, dict(message.options))
