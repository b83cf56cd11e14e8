"""From ids forward to all that depends on them, and from a version back to its sources."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

from sqlmodel import Session, col, func, select

from apple.api import lineage as api
from apple_server.caller import JOINT, Caller
from apple_server.erasures.asks import questions
from apple_server.erasures.marks import Mark, all_marks, marked, marks_of
from apple_server.erasures.selection import datasets_in, without_subjects
from apple_server.fleet.names import left_out_of
from apple_server.graph.layout import slices_of
from apple_server.lineage.reach import EXPORT, Reach, labels_of, model_name, place_of
from apple_server.models.versions import aliases_of
from apple_server.storage.database import among, batches
from apple_server.storage.members import Members, members_of, union, unpack
from apple_server.storage.pseudonyms import Pseudonyms
from apple_server.storage.tables import Dataset, Erasure, Model, Record, Selector, Source, Version
from apple_server.students.pools import read_by
from apple_server.students.tables import Tuition


def trace(
    session: Session, pseudonyms: Pseudonyms, caller: Caller, query: api.TraceQuery
) -> api.Trace:
    datasets, marks = datasets_in(session, query), all_marks(pseudonyms, query)
    partial = not all(caller.sees(*dataset.labels) for dataset in datasets)
    found = api.Trace(
        ids=[], sources=[], stages=[], exports=[], versions=[], downloads=[], partial=partial
    )
    if query.subjects:
        found.unsearched = without_subjects(session, datasets)
    found.unasked = [
        one.site.name for one in questions(session, datasets, query) if caller.sees(one.site.label)
    ]
    held: dict[Mark, set[tuple[int, int]]] = defaultdict(set)
    for dataset in datasets:
        named = marked(session, pseudonyms, dataset.id, marks)
        seen = _cleared(session, caller, dataset, union(map(members_of, named.values())))
        for mark, numbers in named.items():
            held[mark].update((dataset.id, number) for number in seen.intersection(numbers))
        if seen:
            _follow(session, caller, dataset, members_of(seen), found)

    namings = _namings(session, caller, datasets, marks)
    for kind, texts in query.ids().items():
        for text in texts:
            meanings = marks_of(pseudonyms, kind, text)
            erasures = {one.erasure: one for mark in meanings for one in namings[mark]}
            found.ids.append(
                api.TracedId(
                    kind=kind,
                    id=text,
                    pseudonyms=[mark.pseudonym.hex() for mark in meanings],
                    records=len({record for mark in meanings for record in held[mark]}),
                    erasures=[erasures[number] for number in sorted(erasures)],
                )
            )
    return found


def origins(session: Session, caller: Caller, model: Model, version: Version) -> api.Origins:
    if tuition := session.get(Tuition, version.id):
        return _student_origins(session, caller, model, version, tuition)
    dataset = session.get_one(Dataset, model.dataset_id)
    records = union(
        unpack(stored.members)
        for shard, _, stored in slices_of(session, version.id)
        if caller.sees(shard.label)
    )
    sources = list(_sources(session, dataset, records))
    return api.Origins(
        model=model.name,
        version=version.number,
        sources=[source for source in sources if caller.sees(source.label)],
        erased=len(records) - sum(source.records for source in sources),
        left_out=[
            site.name for site in left_out_of(session, version.id) if caller.sees(site.label)
        ],
        partial=not caller.sees(*dataset.labels),
    )


def _student_origins(
    session: Session, caller: Caller, model: Model, version: Version, tuition: Tuition
) -> api.Origins:
    """Those of its teachers, as one with its clearance sees them, and its pool's."""
    labels = frozenset(filter(caller.sees, tuition.label.split(JOINT)))
    teachers = session.get_one(Version, tuition.teachers_id)
    taught = origins(session, replace(caller, clearances=labels), model, teachers)
    pool, read = session.get_one(Dataset, tuition.pool_id), read_by(session, tuition)
    pooled = [one for one in _sources(session, pool, read) if caller.sees(one.label)]
    own = {"version": version.number, "partial": not caller.sees(tuition.label)}
    return taught.model_copy(update=own | {"sources": [*taught.sources, *pooled]})


def _follow(
    session: Session, caller: Caller, dataset: Dataset, records: Members, found: api.Trace
) -> None:
    reach = Reach.of(session, dataset.id, records)
    # Even of the caller's own records: they may have had another label when a stage saw them.
    visible = [stage for stage in reach.stages if caller.sees(*labels_of(session, stage))]
    reach = Reach.through(session, visible)
    found.sources += _sources(session, dataset, records)
    for stage in reach.stages:
        described = api.TracedStage.model_validate(
            stage.model_dump(include={"id", "kind", "state"})
            | {"dataset": dataset.name, "place": place_of(session, stage)}
        )
        (found.exports if stage.kind == EXPORT else found.stages).append(described)
    found.versions += [
        api.TracedVersion(
            model=model_name(session, version),
            version=version.number,
            aliases=[alias.name for alias in aliases_of(session, version)],
            revoked_at=version.revoked_at,
        )
        for version in reach.versions(session)
    ]
    found.downloads += reach.downloads(session)


def _cleared(session: Session, caller: Caller, dataset: Dataset, records: Members) -> set[int]:
    query = select(Record.number).join(Source).where(caller.cleared(col(Source.label)))
    theirs = Record.dataset_id == dataset.id, among(col(Record.number), records.tolist())
    return set(session.exec(query.where(*theirs)))


def _sources(session: Session, dataset: Dataset, records: Members) -> Iterator[api.TracedSource]:
    theirs = Record.dataset_id == dataset.id, among(col(Record.number), records.tolist())
    counted = select(Source, func.count()).join(Record).where(*theirs).group_by(col(Source.id))
    for source, count in sorted(session.exec(counted), key=lambda row: row[0].name):
        yield api.TracedSource(
            dataset=dataset.name,
            name=source.name,
            label=source.label,
            evaluation=source.evaluation,
            records=count,
        )


def _namings(
    session: Session, caller: Caller, datasets: Sequence[Dataset], marks: Collection[Mark]
) -> dict[tuple[str, bytes, bytes | None], list[api.Naming]]:
    """The erasures that named each mark, where the caller may see all that they searched."""
    scopes: dict[int | None, str | None] = {
        dataset.id: dataset.name for dataset in datasets if caller.sees(*dataset.labels)
    }
    if not caller.partly_hidden(session):
        scopes[None] = None
    namings = defaultdict(list)
    for some in batches(list({mark.pseudonym for mark in marks})):
        query = select(Selector, Erasure.reference).join(Erasure)
        for selector, reference in session.exec(query.where(col(Selector.pseudonym).in_(some))):
            if selector.dataset_id not in scopes:
                continue
            naming = api.Naming(
                erasure=selector.erasure_id,
                reference=reference,
                dataset=scopes[selector.dataset_id],
                matched=selector.matched,
                tombstone=selector.tombstone,
            )
            namings[selector.kind, selector.pseudonym, selector.source].append(naming)
            if selector.source:  # whoever asks for a record's bare id means it in any source
                namings[selector.kind, selector.pseudonym, None].append(naming)
    return namings
