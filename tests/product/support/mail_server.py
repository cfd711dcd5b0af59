"""An SMTP server on loopback that prints each mail as a line of JSON.

Usage: mail_server.py PORT none|starttls|smtps CERT KEY. With TLS it requires the login ops, mail-secret.
"""

import json
import ssl
import sys
import threading
from email import message_from_bytes, policy

from aiosmtpd.controller import Controller
from aiosmtpd.smtp import SMTP, AuthResult, Envelope, LoginPassword, Session


class Printer:
    async def handle_RCPT(
        self, server: SMTP, session: Session, envelope: Envelope, address: str, options: list[str]
    ) -> str:
        if address.startswith("nobody@"):
            return "550 no such user"
        envelope.rcpt_tos.append(address)
        return "250 OK"

    async def handle_DATA(self, server: SMTP, session: Session, envelope: Envelope) -> str:
        message = message_from_bytes(envelope.original_content or b"", policy=policy.default)
        payload = message.get_payload(decode=True)
        assert isinstance(payload, bytes)
        mail = {
            "to": envelope.rcpt_tos,
            "headers": {name: str(value) for name, value in message.items()},
            "text": payload.decode().replace("\r\n", "\n"),
            "user": bool(session.authenticated),
        }
        print(json.dumps(mail), flush=True)
        return "250 OK"


def check_login(server: SMTP, session: Session, envelope: Envelope, mechanism: str, given: object) -> AuthResult:
    return AuthResult(success=given == LoginPassword(b"ops", b"mail-secret"), handled=False)


def main() -> None:
    port, security, cert, key = sys.argv[1:]
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(cert, key)
    Controller(
        Printer(),
        hostname="127.0.0.1",
        port=int(port),
        ssl_context=context if security == "smtps" else None,
        tls_context=context if security == "starttls" else None,
        authenticator=check_login,
        auth_required=security != "none",
        auth_require_tls=security == "starttls",
    ).start()
    print("listening", file=sys.stderr, flush=True)
    threading.Event().wait()


main()
