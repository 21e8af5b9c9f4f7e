"""Loads the server's TLS certificate, for both the gRPC and the HTTP port."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, NoReturn, Self

from nearkin.errors import InputError

if TYPE_CHECKING:
    import ssl

    import grpc


@dataclass(frozen=True)
class Tls:
    """Paths of PEM files. With `client_ca`, gRPC clients need a certificate that it signed."""

    certificate: Path
    key: Path
    client_ca: Path | None = None

    @classmethod
    def from_flags(
        cls, certificate: Path | None, key: Path | None, client_ca: Path | None
    ) -> Self | None:
        if certificate and key:
            return cls(certificate, key, client_ca)
        if certificate or key or client_ca:
            raise InputError("TLS needs a certificate and its key. Give --tls-cert and --tls-key.")
        return None

    def for_http(self) -> "ssl.SSLContext":
        import ssl

        context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        try:
            context.load_cert_chain(self.certificate, self.key, self._refuse_passphrase)
        except OSError as error:
            raise InputError(
                f"{self.certificate} and {self.key} are not a PEM certificate and its key: "
                f"{error}. Check --tls-cert and --tls-key."
            ) from None
        return context

    def for_grpc(self) -> "grpc.ServerCredentials":
        import grpc

        self.for_http()  # checks the files: gRPC would say only that it cannot bind the port
        pair = self.key.read_bytes(), self.certificate.read_bytes()
        authority = None if self.client_ca is None else _authority(self.client_ca)
        return grpc.ssl_server_credentials([pair], authority, authority is not None)

    def _refuse_passphrase(self) -> NoReturn:
        raise InputError(f"{self.key} has a passphrase. Remove that with `openssl pkey`.")


def _authority(path: Path) -> bytes:
    import ssl

    try:
        ssl.create_default_context(cafile=path)
    except OSError as error:
        raise InputError(f"{path} is no PEM certificate: {error}. Check --tls-client-ca.") from None
    return path.read_bytes()
