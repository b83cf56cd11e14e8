"""Prints the OpenAPI document, from which the dashboard's types are made. It opens no registry."""

import json
from typing import cast

from apple_server.app import create_app
from apple_server.web.dependencies import Context

print(json.dumps(create_app(cast(Context, None)).openapi()))
