"""Finding a request's caller from its tokens."""

from dataclasses import dataclass

from fastapi import Request

from .auth import SERVICE_TOKEN_HEADER, TOKEN_HEADER, Caller, TokenPairValidator, TokenValidator
from .backend import base_url
from .errors import ApiError


@dataclass(frozen=True)
class Authenticator:
    """Checks a request's tokens. Only with Keystone are there ``pairs`` and a ``login_url``."""

    tokens: TokenValidator
    pairs: TokenPairValidator | None = None
    login_url: str | None = None

    async def caller_of(self, request: Request) -> Caller:
        """Return the caller, or refuse with 401."""
        token = request.headers.get(TOKEN_HEADER)
        if not token:
            raise self._refusal(request, f"{TOKEN_HEADER} is missing")
        if self.pairs and (service_token := request.headers.get(SERVICE_TOKEN_HEADER)):
            caller = await self.pairs.validate(token, service_token)
            problem = f"The token, or the {SERVICE_TOKEN_HEADER}, is not accepted"
        else:
            caller = await self.tokens.validate(token)
            problem = "The token is unknown or has expired"
        if caller is None:
            raise self._refusal(request, problem)
        return caller

    def _refusal(self, request: Request, problem: str) -> ApiError:
        how = f"at {self.login_url}" if self.login_url else "with POST /identity/v3/auth/tokens"
        url = self.login_url or f"{base_url(request)}/identity/v3"
        challenge = {"WWW-Authenticate": f'Keystone uri="{url}"'}
        return ApiError(401, f"{problem}. Log in {how}.", headers=challenge)
