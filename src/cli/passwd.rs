//! `harken passwd`.

use std::io::{self, IsTerminal, Read, Write};

use super::{Exit, Outcome};
use crate::auth::PasswordHash;
use crate::document::Secret;
use crate::ingest::files::decoded;
use crate::protocol::MAX_PASSWORD_BYTES;

pub(super) fn run() -> Outcome {
    let password = if io::stdin().is_terminal() { ask()? } else { read()? };
    let fault = match password.expose() {
        "" => "is empty".to_owned(),
        text if text.len() > MAX_PASSWORD_BYTES => format!("is longer than {MAX_PASSWORD_BYTES} bytes"),
        text if text.contains(['\r', '\n']) => "has several lines".to_owned(),
        _ => return Ok(writeln!(io::stdout(), "{}", PasswordHash::of(&password).map_err(Exit::failed)?.expose())?),
    };
    Err(Exit::Usage(format!("error: the password {fault}")))
}

fn ask() -> Result<Secret, Exit> {
    let password = Secret::new(rpassword::prompt_password("Password: ")?);
    if Secret::new(rpassword::prompt_password("Again: ")?) != password {
        return Err(Exit::failed("the two passwords differ"));
    }
    Ok(password)
}

fn read() -> Result<Secret, Exit> {
    let mut bytes = Vec::new();
    decoded(io::stdin())?.take(4 * MAX_PASSWORD_BYTES as u64).read_to_end(&mut bytes)?;
    let text = String::from_utf8(bytes).map_err(|_| Exit::Usage("error: the password is not UTF-8".to_owned()))?;
    Ok(Secret::from_line(&text))
}
