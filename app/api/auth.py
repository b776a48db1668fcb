"""Bearer authentication with the server's API key."""

import hmac

from starlette.datastructures import Headers
from starlette.types import Scope

from ..core.exceptions import AuthenticationError, UnavailableError
from ..core.service import Service


def get_service(scope: Scope) -> Service:
    """Return the running service, for a route that needs no API key."""
    try:
        service: Service = scope["app"].state["service"]
    except KeyError:
        raise UnavailableError(
            "Starcast has not been started: add it to your app with `starcast.mount`, and run "
            "that app with its lifespan on."
        ) from None
    return service


def authenticate_request(scope: Scope) -> Service:
    """Return the running service, or raise if it has an API key that the request lacks."""
    service = get_service(scope)
    if (api_key := service.settings.api_key) is None:
        return service
    scheme, _, token = Headers(scope=scope).get("authorization", "").partition(" ")
    token_bytes = token.encode("latin-1").strip()  # Starlette decodes headers as Latin-1.
    if scheme.lower() != "bearer" or not token_bytes:
        raise AuthenticationError
    if not hmac.compare_digest(token_bytes, api_key.get_secret_value().strip().encode()):
        raise AuthenticationError("The API key is wrong: send the value of STARCAST_API_KEY.")
    return service
