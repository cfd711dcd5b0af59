//! Sends commands, and sorts the daemon's lines into their answers, rejections and messages.

use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::json;

use super::incoming::Incoming;
use super::link::Read;
use super::vigil::Vigil;
use super::{Client, ClientError, Rejection};

const MAX_REJECTIONS: usize = 65_536;

type Answer = Result<bytes::Bytes, ClientError>;

impl Client {
    pub(super) async fn control(&mut self, verb: &str, id: &str) -> Result<(), ClientError> {
        self.command::<IgnoredAny>(verb, &json!({"id": id}).to_string()).await.map(drop)
    }

    pub(super) fn send_command(&mut self, verb: &str, arguments: &str) {
        self.vigil.iter_mut().for_each(|vigil| vigil.note_command(verb, arguments, self.unanswered == 0));
        self.lines += 1;
        self.command_lines.push_back(self.lines);
        self.unanswered += 1;
        self.channel.queue(&[verb.as_bytes(), b" ", arguments.as_bytes()]);
    }

    /// A client that resumes sends it again on a new connection.
    pub(super) async fn command<T: DeserializeOwned>(&mut self, verb: &str, arguments: &str) -> Result<T, ClientError> {
        loop {
            self.mend().await?;
            if let Some(reply) = self.try_command(verb, arguments).await? {
                return Ok(reply);
            }
        }
    }

    /// `None` during an outage, or if one begins.
    pub(super) async fn try_command<T: DeserializeOwned>(
        &mut self,
        verb: &str,
        arguments: &str,
    ) -> Result<Option<T>, ClientError> {
        self.keep_up();
        if self.outage.is_some() {
            return Ok(None);
        }
        match self.ask(verb, arguments).await {
            Err(error) if error.is_break() => self.break_off(error).map(|()| None),
            outcome => outcome.map(Some),
        }
    }

    /// On this connection only.
    pub(super) async fn ask<T: DeserializeOwned>(&mut self, verb: &str, arguments: &str) -> Result<T, ClientError> {
        self.send_command(verb, arguments);
        loop {
            let answer = self.next_answer().await?;
            // Earlier answers belong to calls that were cancelled.
            if self.unanswered == 0 {
                return serde_json::from_slice(&answer?).map_err(|error| ClientError::Protocol(error.to_string()));
            }
        }
    }

    pub(super) async fn next_answer(&mut self) -> Result<Answer, ClientError> {
        loop {
            match self.sort_next()? {
                Some(Some(answer)) => return Ok(answer),
                Some(_) => {}
                None => self.exchange().await?,
            }
        }
    }

    /// Deals with one line that has been read. `None` if there is none; within, a command's answer.
    pub(super) fn sort_next(&mut self) -> Result<Option<Option<Answer>>, ClientError> {
        let line = match self.channel.next() {
            Some(Read::Line(line)) => line,
            Some(Read::Message(message)) => return self.arrivals.tell(message).map(|()| Some(None)),
            None => {
                let has_read = self.reception.as_mut().map_or(Ok(false), |own| own.advance(&mut self.arrivals))?;
                return Ok(has_read.then_some(None));
            }
        };
        self.vigil.iter_mut().for_each(Vigil::note_line);
        let answer = match self.parser.parse(&line)? {
            Incoming::Told(message) => self.arrivals.tell(message).map(|()| None)?,
            Incoming::Reply(verb) => {
                self.arrivals.answered(&verb, &line, self.has_journal());
                (verb == "SUB").then(|| self.take_grant(&line));
                Some(Ok(line))
            }
            Incoming::Error { code, message, line, command } => self.sort_error(code, message, line, command)?,
            Incoming::Note => {
                self.reception.as_mut().map(|own| own.take_note(&line, &mut self.arrivals)).transpose()?;
                None
            }
            Incoming::Other => None,
        };
        if answer.is_some() {
            self.unanswered = self.unanswered.saturating_sub(1);
            if self.unanswered == 0 {
                self.earlier_commands += self.command_lines.drain(..).count() as u64;
            }
        }
        Ok(Some(answer))
    }

    fn sort_error(
        &mut self,
        code: String,
        message: String,
        line: Option<u64>,
        verb: Option<String>,
    ) -> Result<Option<Answer>, ClientError> {
        let Some(line) = line else { return Err(ClientError::Refused { code, message }) };
        // A command that is too large is refused before its verb is known.
        match self.command_lines.binary_search(&line) {
            Err(before) if verb.is_none() => {
                let earlier = self.outbox.as_ref().map_or(0, |outbox| outbox.before_connection()[0]);
                let event = earlier + line.saturating_sub(self.earlier_commands + before as u64);
                if self.rejections.len() < MAX_REJECTIONS {
                    self.rejections.push(Rejection { event, code, message });
                }
                Ok(None)
            }
            _ => Ok(Some(Err(ClientError::Refused { code, message }))),
        }
    }
}
