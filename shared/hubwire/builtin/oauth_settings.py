"""The settings of an OAuth2 client."""

from hubwire.clients.oauth import ClientCredentials
from hubwire.config.datahub import OidcClient
from hubwire.core.http import Http
from hubwire.core.redaction import Redactor


class OAuthClient(OidcClient):
    basic: bool = False
    """Send the client's id and secret in a header, and not in the form."""

    def credentials(self, http: Http, redactor: Redactor) -> ClientCredentials:
        form = self.model_dump(exclude={"token_endpoint", "basic"})
        return ClientCredentials(http, redactor, self.token_endpoint, form, basic=self.basic)
