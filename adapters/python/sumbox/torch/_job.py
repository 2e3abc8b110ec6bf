"""What all process groups of a job have in common on the box: a launch and a name."""

import secrets
from contextlib import suppress
from dataclasses import dataclass

from sumbox._library import Options, Settings, SumboxError, library


def settings_for(launch: str) -> Settings:
    """Empty if one is wrong: then the join fails too, and every rank hears why."""
    settings = Settings(address=b"", job=b"")
    with suppress(SumboxError):  # the library does not load
        library().sumbox_get_settings(Options(launch=launch.encode()), settings)
    return settings


@dataclass(frozen=True)
class Job:
    launch: str
    name: bytes

    @classmethod
    def new(cls) -> "Job":
        launch = secrets.token_hex(16)
        return cls(launch, settings_for(launch).job)

    @classmethod
    def decode(cls, text: str) -> "Job":
        launch, _, name = text.partition("-")
        return cls(launch, bytes.fromhex(name))

    def encode(self) -> str:
        return f"{self.launch}-{self.name.hex()}"
