"""From the keys to an engine. This imports nothing heavy, so that the workers can be started first."""

from collections.abc import Sequence

from das import progress
from das.cli.keys import Command, WithEngine
from das.cli.parsing import parse
from das.engine.choice import EngineChoice, choose_engine
from das.engine.tasks import Engine


def engine_choice_of(keys: WithEngine) -> EngineChoice:
    """Gather what the keys ask of the engine."""
    return EngineChoice(
        name=keys.engine,
        spark_master=keys.spark.master,
        spark_driver_memory=keys.spark.driver_memory,
        local_workers=keys.local.workers,
    )


def engine_of(keys: WithEngine) -> Engine:
    """Choose the engine. This may give notice that there is no Java, so a command does it once, and only if it must."""
    return choose_engine(engine_choice_of(keys))


def get_workers_ready(command: Command, overrides: Sequence[str]) -> None:
    """Let the engine prepare while the command's modules are imported."""
    with progress.silenced():  # the command gives any notice itself
        engine_of(parse(command.config, overrides)).get_ready()
