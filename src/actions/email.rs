//! One mail.

use lettre::message::header::{ContentType, HeaderName, HeaderValue};
use lettre::transport::smtp::Error;
use lettre::transport::smtp::authentication::Credentials;
use lettre::transport::smtp::client::{Certificate, CertificateStore, Tls, TlsParameters};
use lettre::{AsyncSmtpTransport, AsyncTransport, Message, Tokio1Executor};

use super::Setback;
use super::brief::Brief;
use super::load::{FILLED_BYTES, Load, write_on_one_line};
use crate::config::actions::{Email, Security};
use crate::expr::Subject;

const MOST_SUBJECT_BYTES: usize = 250;

pub(super) async fn send(email: &Email, brief: &Brief, load: &Load) -> Result<(), Setback> {
    let message = load.with_subjects(brief, |last, events| compose(email, (brief, load), last, events));
    let message = message.ok_or_else(|| Setback::lasting("an event is damaged"))??;
    let setback = |error: Error| Setback { is_final: error.is_permanent(), ..Setback::passing(error) };
    transport(email).map_err(setback)?.send(message).await.map(drop).map_err(setback)
}

fn transport(email: &Email) -> Result<AsyncSmtpTransport<Tokio1Executor>, Error> {
    let parameters = || {
        let mut builder = TlsParameters::builder(email.host.clone());
        for authority in email.authorities.iter().flatten() {
            builder = builder.certificate_store(CertificateStore::None);
            builder = builder.add_root_certificate(Certificate::from_der(authority.to_vec())?);
        }
        builder.build_rustls()
    };
    let tls = match email.security {
        Security::None => Tls::None,
        Security::StartTls => Tls::Required(parameters()?),
        Security::Tls => Tls::Wrapper(parameters()?),
    };
    let builder = AsyncSmtpTransport::<Tokio1Executor>::builder_dangerous(&email.host).port(email.port).tls(tls);
    let login = email.login.iter().map(|(user, password)| Credentials::new(user.clone(), password.expose().to_owned()));
    Ok(login.fold(builder.timeout(None), |builder, login| builder.credentials(login)).build())
}

fn compose(
    email: &Email,
    (brief, load): (&Brief, &Load),
    last: &Subject<'_>,
    events: &[Subject<'_>],
) -> Result<Message, Setback> {
    let plain = |text: &[u8], out: &mut Vec<u8>| out.extend_from_slice(text);
    let filled = match (&email.subject, last.json.string("type")) {
        (Some(template), _) => template.fill(last, MOST_SUBJECT_BYTES, plain),
        (None, Some(kind)) if events.len() == 1 => format!("[harken] {}: {kind}", brief.action.name).into(),
        (None, _) => {
            format!("[harken] {}: {}", brief.action.name, crate::event::text::counted(load.count(), "event")).into()
        }
    };
    let mut subject = Vec::new();
    write_on_one_line(&filled[..filled.len().min(MOST_SUBJECT_BYTES)], &mut subject);
    // A reader would decode an encoded word, line breaks and all.
    let subject = String::from_utf8_lossy(&subject).replace("=?", "= ?");
    let mut text = Vec::new();
    for event in events {
        let room = FILLED_BYTES
            .checked_sub(text.len())
            .ok_or_else(|| Setback::lasting("the events make the text too large"))?;
        text.extend(
            email.text.as_ref().map_or_else(|| event.json.raw().to_vec(), |template| template.fill(event, room, plain)),
        );
        text.extend((text.last() != Some(&b'\n')).then_some(b'\n'));
    }
    // Some servers take a lone CR for the end of a line, and a dot after it for the end of the mail.
    let text = String::from_utf8_lossy(&text).replace("\r\n", "\n").replace('\r', "\n");
    let automatic = HeaderValue::new(HeaderName::new_from_ascii_str("Auto-Submitted"), "auto-generated".to_owned());
    let builder =
        email.to.iter().fold(Message::builder().from(email.from.clone()), |builder, to| builder.to(to.clone()));
    let builder =
        builder.subject(subject).message_id(Some(format!("<{}@{}>", brief.key(load), email.from.email.domain())));
    let mut message =
        builder.raw_header(automatic).header(ContentType::TEXT_PLAIN).body(text).map_err(Setback::lasting)?;
    message.headers_mut().set(lettre::message::header::MIME_VERSION_1_0);
    Ok(message)
}
