"""What an export is made from, and the stage and the jobs that there are for it."""

from dataclasses import dataclass
from typing import Any

from sqlmodel import Session, col, select

from apple.api.exports import Exported, Form
from apple_server.graph.derived import derived_key
from apple_server.graph.stages import heads, stages_of
from apple_server.storage.tables import Job, Model, Stage, State, Version

KIND = "export"


@dataclass(frozen=True)
class Target:
    """The shards of some labels of a ready version, in one form."""

    model: Model
    version: Version
    labels: list[str]
    form: Form

    @property
    def parameters(self) -> dict[str, Any]:
        return {"version_id": self.version.id, "labels": self.labels, "form": self.form}

    def shards(self, session: Session) -> list[Stage]:
        own = [stage for stage in stages_of(session, self.version.id) if stage.label in self.labels]
        return heads(own, self.version.recipe["shards"] == "each")

    def key(self, session: Session) -> bytes:
        return derived_key(KIND, self.shards(session), self.form)

    def stage(self, session: Session) -> Stage | None:
        # Of this version alone: after a rebuild, another has the same keys with other bits.
        own = Stage.version_id == self.version.id, Stage.state == State.CLEAN
        return session.exec(select(Stage).where(Stage.key == self.key(session), *own)).first()

    def last_job(self, session: Session) -> Job | None:
        exports = select(Job).where(Job.model_id == self.model.id, Job.kind == KIND)
        jobs = session.exec(exports.order_by(col(Job.id).desc())).all()
        return next((job for job in jobs if job.parameters == self.parameters), None)

    def described(self, size: int | None) -> Exported:
        return Exported(
            model=self.model.name,
            version=self.version.number,
            form=self.form,
            labels=self.labels,
            bytes=size,
        )
