"""An upload becomes records in one transaction, or not at all."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import compress

import numpy as np
from numpy.typing import NDArray
from sqlmodel import Session, select

from apple.api import datasets as api
from apple.data.reading import File
from apple.data.schema import Schema
from apple.errors import DataError, SchemaError
from apple_server.datasets.service import add_schema, create_dataset, dataset_named, schema_of
from apple_server.erasures.acceptance import erase
from apple_server.erasures.reports import describe_erasure, dry_run
from apple_server.erasures.selection import Match, Matches
from apple_server.erasures.tombstones import Tombstones
from apple_server.intake.sifting import Sieve, rows_of
from apple_server.storage.blobs import new_writer
from apple_server.storage.database import insert_many
from apple_server.storage.members import members_of, pack
from apple_server.storage.store import Store
from apple_server.storage.tables import Block, Dataset, Record, Source
from apple_server.tasks.arrow import read_table, seal_table
from apple_server.tasks.cutting import classes_in
from apple_server.tasks.intake import Arrival, Reading, read_upload
from apple_server.workers.crew import Crew


@dataclass(frozen=True)
class Addition:
    store: Store
    dataset: str
    options: api.AddOptions
    since: int
    """The last request that had been accepted when the upload began."""
    writer: str

    def run(self, crew: Crew, files: Sequence[File]) -> api.Added:
        store = self.store
        while True:
            with store.db.read() as session:
                schema = self._schema(session)
            task = partial(read_upload, store.blobs, self.writer, store.pseudonyms, self.dataset)
            pieces = list(crew.readers.run([partial(task, schema, files, self.options)]))
            arrivals = [piece for piece in pieces if isinstance(piece, Arrival)]
            (reading,) = (piece for piece in pieces if isinstance(piece, Reading))
            with store.db.read() if self.options.dry_run else store.db.write() as session:
                # Another upload may have given the dataset its schema in the meantime.
                if self._schema(session) in (None, reading.schema):
                    return self._admit(session, arrivals, reading)

    def _schema(self, session: Session) -> Schema | None:
        dataset, declared = dataset_named(session, self.dataset), self.options.schema_
        if dataset is None or dataset.schema_version is None:
            return declared
        versions = [schema_of(session, dataset, n + 1) for n in range(dataset.schema_version)]
        if declared and declared not in versions:
            raise SchemaError(
                f'Dataset "{self.dataset}" has another schema than the one given. Leave --schema '
                f"out, or add classes and columns with `apple schema {self.dataset}`."
            )
        return versions[-1]

    def _admit(self, session: Session, arrivals: list[Arrival], reading: Reading) -> api.Added:
        options, dataset = self.options, dataset_named(session, self.dataset)
        dataset_id = dataset.id if dataset else None
        tombstones = Tombstones.since(session, self.store.pseudonyms, dataset_id, self.since)
        sieve = Sieve(session, dataset_id, tombstones, options.replace)
        admitted = [sieve.sift(arrival) for arrival in arrivals]
        notes = [*reading.notes, *self._remarks(sieve, reading.schema)]
        sources = self._sources(session, dataset_id, list(sieve.gains))

        if not options.dry_run:
            dataset = dataset or create_dataset(session, self.dataset, None)
            if dataset.schema_version is None:
                add_schema(session, dataset, reading.schema)
            for name, source in sources.items():
                source.dataset_id, source.records = dataset.id, source.records + sieve.gains[name]
            session.add_all(sources.values())
            session.flush()
            for arrival, kept in zip(arrivals, admitted, strict=True):
                if kept.any():
                    self._store_block(session, dataset, sources, arrival, kept)

        erasure = None
        if dataset and sieve.replaced:
            matches = Matches([Match(dataset, members_of(sieve.replaced))], [])
            erasure = (
                dry_run(session, matches, "replace")
                if options.dry_run
                else describe_erasure(session, erase(session, matches, "replace"))
            )
        return api.Added(
            dataset=self.dataset,
            records=sieve.gains.total(),
            known=sieve.known,
            replaced=len(sieve.replaced),
            left_out=sieve.left_out,
            sources=[
                api.Source(name=name, label=source.label, records=sieve.gains[name])
                for name, source in sources.items()
            ],
            schema_=reading.schema,
            schema_version=(dataset and dataset.schema_version) or 1,
            notes=notes,
            dry_run=options.dry_run,
            erasure=erasure,
        )

    def _remarks(self, sieve: Sieve, schema: Schema) -> list[str]:
        """Refuses a correction that would only add, and leave the wrong record where it is."""
        if self.options.replace and not schema.id_column:
            raise DataError(
                f'--replace finds records by their id, and "{self.dataset}" has no id column. '
                "Take the old records out with `apple retire`, then add the new ones."
            )
        if not sieve.namesakes:
            return []
        other, count = sieve.namesakes.most_common(1)[0]
        if self.options.replace and not (sieve.replaced or sieve.known):
            raise DataError(
                f'--replace found nothing to correct, but source "{other}" has {count:,} of these '
                f'ids. To correct those records, add --source "{other}".'
            )
        shared = "ids" if schema.id_column else "content"
        return [
            f'{count:,} of the new records have the same {shared} as records of source "{other}". '
            "They count as different records, since their source differs."
        ]

    def _sources(
        self, session: Session, dataset_id: int | None, names: list[str]
    ) -> dict[str, Source]:
        label = self.options.label
        own = session.exec(select(Source).where(Source.dataset_id == dataset_id))
        known = {source.name: source for source in own}
        sources = {
            name: known.get(name) or Source(name=name, label=label or api.DEFAULT_LABEL)
            for name in names
        }
        for source in sources.values():
            if label not in (None, source.label):
                raise DataError(
                    f'Source "{source.name}" has the label "{source.label}". To change that, '
                    "take the source out with `apple retire`, then add it again."
                )
        return sources

    def _store_block(
        self,
        session: Session,
        dataset: Dataset,
        sources: dict[str, Source],
        arrival: Arrival,
        kept: NDArray[np.bool_],
    ) -> None:
        blob, classes = arrival.blob, arrival.classes
        if not kept.all():  # a stored row that the index does not know could never be forgotten
            rows = read_table(self.store.blobs, blob).filter(kept)
            blob, classes = seal_table(self.store.blobs, rows, self.writer), classes_in(rows)
        self.store.keep(session, [blob])

        numbers = range(dataset.next_record, dataset.next_record + int(kept.sum()))
        dataset.next_record = numbers.stop
        block = Block(
            dataset_id=dataset.id,
            first=numbers[0],
            last=numbers[-1],
            members=pack(members_of(numbers)),
            classes=classes,
            blob_id=blob.id,
        )
        session.add(block)
        dataset_id, source_ids = dataset.id, {name: source.id for name, source in sources.items()}
        index = [
            (dataset_id, number, source_ids[row.source], row.id, row.subject, row.content)
            for number, row in zip(numbers, compress(rows_of(arrival), kept), strict=True)
        ]
        insert_many(session, Record, index)


def add(
    store: Store,
    crew: Crew,
    dataset: str,
    files: Sequence[File],
    options: api.AddOptions,
    since: int,
) -> api.Added:
    addition = Addition(store, dataset, options, since, new_writer())
    try:
        return addition.run(crew, files)
    except (DataError, SchemaError) as error:
        raise type(error)(f"{error}\nNothing was added.") from None
    finally:
        store.purge()
        store.sweep(addition.writer)
