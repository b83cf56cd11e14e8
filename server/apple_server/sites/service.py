"""Inviting sites, enrolling them and revoking them."""

import hashlib
import secrets
from collections.abc import Iterator
from datetime import timedelta

from cryptography.hazmat.primitives.hashes import SHA256
from sqlmodel import Session, select

from apple.api import sites as api
from apple.api.datasets import DEFAULT_LABEL
from apple.federation.messages import Application, Code, Terms
from apple.proof.acknowledgements import site_key
from apple_server.audit.log import record
from apple_server.caller import Caller, token_hash
from apple_server.datasets.service import find_dataset, schema_of
from apple_server.erasures.tombstones import Tombstones
from apple_server.errors import ConflictError, InvalidError, NotFoundError, UnauthorizedError
from apple_server.fleet.address import identity
from apple_server.fleet.latecomers import untold
from apple_server.fleet.tables import Ask, Site
from apple_server.sites.rounds import last_round
from apple_server.storage.pseudonyms import Pseudonyms
from apple_server.storage.tables import Dataset, Source, now

SITE = "(site)"
"""The actor of what a site does. No token can have this name."""
CODE_LASTS = timedelta(days=7)


def invite(
    session: Session, pseudonyms: Pseudonyms, caller: Caller, new: api.NewSite, url: str
) -> api.Invitation:
    """Again for a known site, it gives that site's folder a way to new keys."""
    dataset = _dataset(session, new.dataset)
    if dataset.schema_version is None:
        raise ConflictError(
            f'Sites check their files against the schema, and "{dataset.name}" has none yet. '
            "Give one with --schema FILE."
        )
    site = _named(session, dataset, new.name) or _new_site(session, pseudonyms, dataset, new)
    caller.require(site.label)
    if new.label not in (None, site.label):
        raise ConflictError(
            f'Site "{site.name}" has the label "{site.label}". Leave --label out. An eraser can '
            f"change it with `apple source {dataset.name} {site.name} --label LABEL`."
        )
    secret = secrets.token_bytes(16)
    site.code, site.code_expires_at = _hash(secret), now() + CODE_LASTS
    dataset.federated = True
    session.add(site)
    session.flush()
    record(session, caller.name, "site.invited", dataset=dataset.name, site=site.pseudonym)
    certificate = identity(pseudonyms)[0].fingerprint(SHA256())
    return api.Invitation(
        site=describe_site(session, site),
        code=str(Code(secret=secret, certificate=certificate, url=url)),
        url=url,
        expires_at=site.code_expires_at,
        notes=list(_remarks(session, site, url)),
    )


def enrol(session: Session, application: Application) -> Site:
    site = session.exec(select(Site).where(Site.code == _hash(application.secret))).first()
    token = token_hash(application.token)
    if site and site.token == token:  # the answer to its first try was lost
        return site
    if not (site and site.code_expires_at and site.code_expires_at > now()):
        raise UnauthorizedError(
            "The code is unknown, used or expired. `apple site invite NAME` at the registry gives "
            "a new one."
        )
    taken = select(Site).where((Site.node_key == application.node_key) | (Site.token == token))
    if not site_key(application.node_key) or session.exec(taken).first():
        raise InvalidError("The node key is no P-384 key in PEM, or is not new.")
    dataset = session.get_one(Dataset, site.dataset_id).name
    if site.sealing_key not in (None, application.sealing_key):
        raise ConflictError(
            f'Site "{site.name}" enrolled from another folder, which alone knows whom it was told '
            "to forget. Give that folder with --home. If it is lost, take those people out of the "
            f"file, and have the registry run `apple retire {dataset} --source {site.name}` and "
            "invite the site anew."
        )
    others = select(Site).where(Site.sealing_key == application.sealing_key, Site.id != site.id)
    if session.exec(others).first():
        raise ConflictError("That folder is another site's. Give this one its own with --home.")
    site.node_key, site.sealing_key = application.node_key, application.sealing_key
    site.token, site.code_expires_at, site.since = token, None, now()
    told = {"dataset": dataset, "site": site.pseudonym, "key": application.node_key.decode()}
    record(session, SITE, "site.enrolled", **told)
    return site


def revoke(session: Session, caller: Caller, named: api.SiteName) -> api.Site:
    dataset = _dataset(session, named.dataset)
    site = _named(session, dataset, named.name)
    if not (site and caller.sees(site.label)):
        raise NotFoundError(
            f'"{dataset.name}" has no site "{named.name}". `apple site list` lists them.'
        )
    site.shut_out()
    record(session, caller.name, "site.revoked", dataset=dataset.name, site=site.pseudonym)
    return describe_site(session, site)


def site_with(session: Session, token: str) -> Site:
    if site := session.exec(select(Site).where(Site.token == token_hash(token))).first():
        return site
    raise UnauthorizedError(
        "The registry does not know this site: it was revoked, forgotten or withdrawn. "
        "`apple site invite NAME` at the registry gives a new code."
    )


def terms_of(session: Session, site: Site) -> Terms:
    dataset = session.get_one(Dataset, site.dataset_id)
    schema, pseudonym = schema_of(session, dataset), site.pseudonym.hex()
    return Terms(name=site.name, pseudonym=pseudonym, dataset=dataset.name, declared=schema)


def source_of(session: Session, site: Site) -> Source | None:
    own = Source.dataset_id == site.dataset_id, Source.name == site.name
    return session.exec(select(Source).where(*own)).first()


def describe_site(session: Session, site: Site) -> api.Site:
    source = source_of(session, site)
    owed = session.exec(select(Ask.erasure_id).where(Ask.site_id == site.id))
    unenrolled = "invited" if site.code_expires_at else "revoked"
    return api.Site.model_validate(
        site.model_dump(include={"name", "label", "since"})
        | {
            "dataset": session.get_one(Dataset, site.dataset_id).name,
            "status": ("online" if site.online else "offline") if site.token else unenrolled,
            "records": source.records if source else 0,
            "round": source and last_round(session, source),
            "open_erasures": sorted(filter(None, owed)),
            "public_key": site.node_key and site.node_key.decode(),
        }
    )


def _dataset(session: Session, name: str | None) -> Dataset:
    if name is not None:
        return find_dataset(session, name)
    match session.exec(select(Dataset).limit(2)).all():
        case [only]:
            return only
        case []:
            raise InvalidError(
                "There is no dataset for the site. Name a new one with --dataset, and give its "
                "schema with --schema FILE."
            )
    raise InvalidError("There are several datasets. Name the site's with --dataset.")


def _named(session: Session, dataset: Dataset, name: str) -> Site | None:
    return session.exec(select(Site).filter_by(dataset_id=dataset.id, name=name)).first()


def _new_site(session: Session, pseudonyms: Pseudonyms, dataset: Dataset, new: api.NewSite) -> Site:
    keyed, label = pseudonyms.of("source", new.name), new.label or DEFAULT_LABEL
    site = Site(dataset_id=dataset.id, name=new.name, pseudonym=keyed, label=label)
    if source_of(session, site):
        raise ConflictError(
            f'"{dataset.name}" has a source "{new.name}" already. Give the site another name.'
        )
    if Tombstones(session, pseudonyms, dataset.id, True).cover(new.name, b"", None):
        raise ConflictError(
            f'Source "{new.name}" was forgotten. An admin can allow it again with '
            f"`apple lift {dataset.name} --source {new.name}`."
        )
    return site


def _remarks(session: Session, site: Site, url: str) -> Iterator[str]:
    if url.startswith(("https://127.", "https://localhost:", "https://[::1]")):
        yield (
            f"The code names {url}, so the site must run on the registry's machine. For another, "
            "start `apple serve` with --host, and invite with --url."
        )
    if standing := untold(session, site):
        yield (
            f"Subjects that were forgotten before: {standing:,}. The registry keeps no id, so it "
            "cannot tell this site who they are. File those requests again once it has enrolled."
        )


def _hash(secret: bytes) -> bytes:
    return hashlib.sha256(secret).digest()
