"""An upload becomes records in one transaction, or not at all."""

from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from functools import partial

from sqlmodel import Session

from apple.api import datasets as api
from apple.api.erasures import Erasure, Terms
from apple.data.reading import File
from apple.data.schema import Schema
from apple.data.wording import listed
from apple.errors import DataError, SchemaError
from apple_server.audit.log import record
from apple_server.caller import Caller
from apple_server.datasets.scores import outdate_scores
from apple_server.datasets.service import (
    add_schema,
    create_dataset,
    dataset_named,
    describe_source,
    schema_of,
)
from apple_server.datasets.tables import SOURCE_TERMS
from apple_server.erasures.acceptance import accept
from apple_server.erasures.marks import Mark
from apple_server.erasures.reports import describe_erasure, dry_run
from apple_server.erasures.selection import Match, Matches
from apple_server.erasures.tombstones import Tombstones
from apple_server.intake.arrivals import Arrivals
from apple_server.intake.former_ids import former_arrivals
from apple_server.intake.holders import Holders
from apple_server.intake.sifting import Sieve
from apple_server.intake.sources import Named, named_in, require_terms
from apple_server.intake.storing import store_block
from apple_server.storage.blobs import new_writer
from apple_server.storage.members import members_of
from apple_server.storage.store import Store
from apple_server.storage.tables import Dataset
from apple_server.tasks.intake import Reading, read_upload
from apple_server.workers.crew import Crew


@dataclass(frozen=True)
class Addition:
    store: Store
    caller: Caller
    dataset: str
    options: api.AddOptions
    writer: str = field(default_factory=new_writer)

    def run(self, crew: Crew, files: Sequence[File]) -> api.Added:
        try:
            return self._read_and_admit(crew, files)
        except (DataError, SchemaError) as error:
            raise type(error)(f"{error}\nNothing was added.") from None
        finally:
            self.store.purge()
            self.store.sweep(self.writer)

    def _read_and_admit(self, crew: Crew, files: Sequence[File]) -> api.Added:
        store = self.store
        while True:
            with store.db.read() as session:
                schemas = self._schemas(session)
            schema = schemas[-1] if schemas else None
            task = partial(read_upload, store.blobs, self.writer, store.pseudonyms, self.dataset)
            with closing(store.new_spool()) as spool:
                arrivals = Arrivals(spool)
                for piece in crew.readers.run([partial(task, schema, files, self.options)]):
                    if isinstance(piece, Reading):
                        reading = piece
                    else:
                        arrivals.append(piece)
                repeated = arrivals.repeated()
                former = former_arrivals(store, self.dataset, schemas, arrivals, spool)
                with store.db.read() if self.options.dry_run else store.db.write() as session:
                    # Meanwhile the dataset may have got its schema, or gained a column. Then the
                    # rows and their former ids are others, and the upload is read again.
                    if self._schemas(session) in (schemas, [reading.schema]):
                        return self._admit(session, arrivals, repeated, former, reading)

    def _schemas(self, session: Session) -> list[Schema]:
        """Each version so far."""
        dataset, declared = dataset_named(session, self.dataset), self.options.schema_
        if dataset is None or dataset.schema_version is None:
            return [declared] if declared else []
        versions = [schema_of(session, dataset, n + 1) for n in range(dataset.schema_version)]
        if declared and declared not in versions:
            raise SchemaError(
                f'Dataset "{self.dataset}" has another schema than the one given. Leave --schema '
                f"out, or add classes and columns with `apple schema {self.dataset}`."
            )
        return versions

    def _admit(
        self,
        session: Session,
        arrivals: Arrivals,
        repeated: set[int],
        former: Sequence[Arrivals],
        reading: Reading,
    ) -> api.Added:
        options, dataset = self.options, dataset_named(session, self.dataset)
        if dataset and options.replace:
            self.caller.require_whole(dataset)
        dataset_id, has_ids = dataset.id if dataset else None, bool(reading.schema.id_column)
        named = named_in(session, self.store.pseudonyms, dataset_id, arrivals.sources, options)
        require_terms(self.caller, self.dataset, named, options)
        tombstones = Tombstones(session, self.store.pseudonyms, dataset_id, has_ids)
        holders = Holders(session, self.caller, dataset_id, named.sources, options.replace)
        sieve = Sieve(holders, tombstones, repeated, options.replace)
        admitted = list(map(sieve.sift, arrivals, *former))
        notes = [*reading.notes, *self._remarks(sieve, named, has_ids)]
        gaining = {name: named.sources[name] for name in sieve.gains}

        if not options.dry_run:
            dataset = dataset or create_dataset(session, self.caller, self.dataset, None)
            if dataset.schema_version is None:
                add_schema(session, self.caller, dataset, reading.schema)
            self._grow(session, dataset, named, sieve)
            ids = {name: source.id for name, source in gaining.items()}
            for arrival, kept in zip(arrivals, admitted, strict=True):
                if kept.any():
                    store_block(self.store, session, self.writer, dataset, ids, arrival, kept)

        return api.Added(
            dataset=self.dataset,
            records=sieve.gains.total(),
            known=sieve.known,
            replaced=len(sieve.replaced),
            left_out=sieve.left_out,
            sources=[
                describe_source(session, source).model_copy(update={"records": sieve.gains[name]})
                for name, source in gaining.items()
            ],
            schema_=reading.schema,
            schema_version=(dataset and dataset.schema_version) or 1,
            notes=notes,
            dry_run=options.dry_run,
            erasure=self._erase(session, dataset, sieve) if dataset and sieve.replaced else None,
        )

    def _grow(self, session: Session, dataset: Dataset, named: Named, sieve: Sieve) -> None:
        terms = {}
        for name, gain in sieve.gains.items():
            session.add(source := named.sources[name])
            source.dataset_id, source.records = dataset.id, source.records + gain
            if name in named.lost:
                session.delete(named.lost[name])
            keyed = self.store.pseudonyms.of("source", name).hex()
            terms[keyed] = source.model_dump(include=SOURCE_TERMS)
        session.flush()
        dataset.labels = sorted({*dataset.labels, *(one["label"] for one in terms.values())})
        if self.options.evaluation and sieve.gains:
            outdate_scores(session, dataset)
        told = {"records": sieve.gains.total(), "left_out": sieve.left_out, "sources": terms}
        record(session, self.caller.name, "records.added", dataset=dataset.name, **told)

    def _erase(self, session: Session, dataset: Dataset, sieve: Sieve) -> Erasure:
        keyed = partial(self.store.pseudonyms.of, "source")
        marks = {Mark("record", row.id, keyed(row.source)): True for row in sieve.replaced.values()}
        matches = Matches([Match(dataset, members_of(sieve.replaced))], marks)
        if self.options.dry_run:
            return dry_run(session, matches, "replace")
        (erasure,) = accept(session, self.caller.name, "replace", dataset, [(Terms(), matches)])
        return describe_erasure(session, erasure)

    def _remarks(self, sieve: Sieve, named: Named, has_ids: bool) -> Iterator[str]:
        """Refuses a correction that would only add, and leave the wrong record where it is."""
        only_completes = sieve.replaced and sieve.gains.total() == len(sieve.replaced)
        if self.options.replace and not (has_ids or only_completes):
            raise DataError(
                f'--replace finds records by their id, and "{self.dataset}" has no id column. '
                "Take the old records out with `apple retire`, then add the new ones."
            )
        if sieve.left_out:
            yield (
                f"Rows left out, because their source, subject or record was forgotten: "
                f"{sieve.left_out:,}. An admin can allow them again with `apple lift`."
            )
        if sieve.incomplete:
            yield (
                "Known records that lack a value in a column which the schema has gained since: "
                f"{sieve.incomplete:,}. Adding these rows with --replace fills those in."
            )
        if returning := [name for name in named.lost if sieve.gains[name]]:
            yield f"The label and the expiry from before the restore hold for {listed(returning)}."
        for other, count in sieve.namesakes.most_common(1) if sieve.holders.are_all else ():
            if self.options.replace and not (sieve.replaced or sieve.known):
                raise DataError(
                    f'--replace found nothing to correct, but source "{other}" has {count:,} of '
                    f'these ids. To correct those records, add --source "{other}".'
                )
            yield (
                f"{count:,} of the new records have the same {'ids' if has_ids else 'content'} as "
                f'records of source "{other}". They count as different, since their source differs.'
            )
