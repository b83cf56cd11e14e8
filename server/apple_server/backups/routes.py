from fastapi import APIRouter

router = APIRouter(tags=["backups"])
