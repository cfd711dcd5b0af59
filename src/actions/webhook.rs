//! One HTTP request.

use std::error::Error;
use std::net::IpAddr;
use std::time::{Duration, SystemTime};

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_encode};
use reqwest::header::{CONTENT_TYPE, HeaderMap, HeaderValue, RETRY_AFTER};
use reqwest::redirect::Policy;
use reqwest::{Client, RequestBuilder, StatusCode, Url};

use super::Setback;
use super::brief::Brief;
use super::load::{FILLED_BYTES, Load, write_on_one_line};
use crate::config::actions::{Header, Target, Webhook};
use crate::event::EventLimits;
use crate::expr::Subject;

const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');
/// Of a URL, or a header, that is filled in.
const MOST_LINE_BYTES: usize = 8 << 10;
/// An answer's body is of no use, but reading it lets the connection be used again.
const BODY_PATIENCE: Duration = Duration::from_millis(50);

pub(super) async fn call(webhook: &Webhook, brief: &Brief, load: &Load) -> Result<(), Setback> {
    let client =
        brief.http.get_or_init(|| client(webhook)).as_ref().map_err(|error| Setback::lasting(causes(error)))?;
    let request = load.with_subjects(brief, |last, _| request(client, webhook, (brief, load), last));
    let request = request.ok_or_else(|| Setback::lasting("an event is damaged"))??;
    let mut answer = request.send().await.map_err(|error| Setback::passing(causes(&error.without_url())))?;
    let status = answer.status();
    let retry_after =
        answer.headers().get(RETRY_AFTER).and_then(|value| read_delay(value.to_str().ok()?, SystemTime::now()));
    let body = async { while let Ok(Some(_)) = answer.chunk().await {} };
    let _or_the_connection_is_closed = tokio::time::timeout(BODY_PATIENCE, body).await;
    if status.is_success() {
        return Ok(());
    }
    let may_pass =
        [StatusCode::REQUEST_TIMEOUT, StatusCode::CONFLICT, StatusCode::TOO_EARLY, StatusCode::TOO_MANY_REQUESTS];
    let is_final = !status.is_server_error() && !may_pass.contains(&status);
    let note = if status.is_redirection() { ", and redirects are not followed" } else { "" };
    Err(Setback { cause: format!("the server answered {status}{note}"), is_final, retry_after })
}

fn client(webhook: &Webhook) -> reqwest::Result<Client> {
    let builder = Client::builder().redirect(Policy::none()).user_agent(concat!("harken/", env!("CARGO_PKG_VERSION")));
    let host = webhook.target.start.host_str().unwrap_or_default().trim_matches(['[', ']']);
    let is_local = host == "localhost" || host.parse().is_ok_and(|address: IpAddr| address.is_loopback());
    let builder = if is_local { builder.no_proxy() } else { builder };
    builder.tls_backend_preconfigured(webhook.tls.clone().unwrap_or_else(crate::tls::distrustful_config)).build()
}

fn request(
    client: &Client,
    webhook: &Webhook,
    (brief, load): (&Brief, &Load),
    last: &Subject<'_>,
) -> Result<RequestBuilder, Setback> {
    let unfit = |what: &str| Setback::lasting(format!("the event makes {what} too large"));
    let mut headers = HeaderMap::new();
    headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
    headers.insert("idempotency-key", brief.key(load).try_into().map_err(Setback::lasting)?);
    for (name, header) in &webhook.headers {
        let value = match header {
            Header::Fixed(value) => value.clone(),
            Header::Filled(template) => {
                let text = Some(template.fill(last, MOST_LINE_BYTES, write_on_one_line));
                let text = text.filter(|text| text.len() <= MOST_LINE_BYTES).ok_or_else(|| unfit("a header"))?;
                HeaderValue::from_bytes(text.trim_ascii()).map_err(Setback::lasting)?
            }
        };
        headers.insert(name, value);
    }
    let body = match &webhook.body {
        None if brief.action.batch.is_some() => load.digest(&brief.action.name),
        None => last.json.raw().to_vec(),
        Some(filling) => {
            let (mut body, room) = (Vec::new(), EventLimits { bytes: FILLED_BYTES, ..EventLimits::NONE });
            let is_there = filling.write(|_| {}, last, room, &mut body).map_err(|_| unfit("the body"))?;
            if is_there { body } else { b"null".to_vec() }
        }
    };
    Ok(client.request(webhook.method.clone(), url(&webhook.target, last)?).headers(headers).body(body))
}

fn url(Target { start, template }: &Target, event: &Subject<'_>) -> Result<Url, Setback> {
    let Some(template) = template else { return Ok(start.clone()) };
    let escape = |text: &[u8], out: &mut Vec<u8>| out.extend(percent_encode(text, ESCAPED).flat_map(str::bytes));
    let text = String::from_utf8_lossy(&template.fill(event, MOST_LINE_BYTES, escape)).into_owned();
    // No escape keeps these two from being taken as steps.
    let leaves_path =
        text.split(['?', '#']).take(1).flat_map(|path| path.split('/')).any(|part| part == "." || part == "..");
    let url = Url::parse(&text)
        .ok()
        .filter(|url| url.origin() == start.origin() && !leaves_path && text.len() <= MOST_LINE_BYTES);
    url.ok_or_else(|| Setback::lasting("the event would make the URL too long, or lead it elsewhere"))
}

/// Seconds, or a date.
fn read_delay(text: &str, now: SystemTime) -> Option<Duration> {
    let until = || Some(httpdate::parse_http_date(text.trim()).ok()?.duration_since(now).unwrap_or_default());
    text.trim().parse().ok().map(Duration::from_secs).or_else(until)
}

/// The innermost is the one that says what happened.
fn causes(error: &reqwest::Error) -> String {
    let innermost = std::iter::successors(Some(error as &dyn Error), |&error| error.source()).last();
    let what = if error.is_connect() { "cannot connect" } else { "the request failed" };
    format!("{what}: {}", innermost.unwrap_or(error))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn retry_after_is_seconds_or_a_date() {
        let now = httpdate::parse_http_date("Mon, 04 Jan 2027 08:00:00 GMT").unwrap();
        let texts = [" 120", "Mon, 04 Jan 2027 08:01:30 GMT", "Mon, 04 Jan 2027 07:00:00 GMT", "soon", "-1"];
        let delays = texts.map(|text| read_delay(text, now).map(|delay| delay.as_secs()));
        assert_eq!(delays, [Some(120), Some(90), Some(0), None, None]);
    }
}
