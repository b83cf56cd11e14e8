"""Sites in texts that are stored. A name is a source's id, so it is only put in for the reader."""

import re

from sqlmodel import Session, col, select

from apple_server.fleet.tables import Absence, Site
from apple_server.storage.database import among

_MENTION = re.compile(r"<site (\d+)>")


def mention(site_id: int) -> str:
    return f"<site {site_id}>"


def spelled_out(session: Session, text: str) -> str:
    def name(found: re.Match[str]) -> str:
        site = session.get(Site, int(found[1]))
        return f'"{site.name}"' if site else "(since removed)"

    return _MENTION.sub(name, text)


def offline_among(session: Session, site_ids: list[int]) -> list[str]:
    absent = select(Site.name).where(among(col(Site.id), site_ids), ~col(Site.online))
    return sorted(session.exec(absent)) if site_ids else []


def left_out_of(session: Session, version_id: int) -> list[Site]:
    absent = select(Site).join(Absence).where(Absence.version_id == version_id)
    return sorted(session.exec(absent), key=lambda site: site.name)
