//! The terminal, taken over whole until it is given back as it was.

use std::io::{self, Write};

use crossterm::event::{self, Event, KeyCode, KeyModifiers};
use crossterm::terminal::{self, Clear, ClearType};
use crossterm::{cursor, execute, queue};
use tokio::sync::mpsc;

pub(super) enum Request {
    Quit,
    Toggle,
    Redraw,
}

pub(super) struct Screen {
    requests: mpsc::Receiver<Request>,
}

fn read_request() -> Request {
    match event::read() {
        Err(_) => Request::Quit,
        Ok(Event::Key(key)) => match key.code {
            KeyCode::Char('q') | KeyCode::Esc => Request::Quit,
            KeyCode::Char('c') if key.modifiers.contains(KeyModifiers::CONTROL) => Request::Quit,
            KeyCode::Char('t') => Request::Toggle,
            _ => Request::Redraw,
        },
        Ok(_) => Request::Redraw,
    }
}

impl Screen {
    pub(super) fn open() -> io::Result<Self> {
        let (sender, requests) = mpsc::channel(1);
        terminal::enable_raw_mode()?;
        let screen = Self { requests };
        execute!(io::stdout(), terminal::EnterAlternateScreen, terminal::DisableLineWrap, cursor::Hide)?;
        std::thread::spawn(move || while sender.blocking_send(read_request()).is_ok() {});
        Ok(screen)
    }

    pub(super) async fn next_request(&mut self) -> Request {
        self.requests.recv().await.unwrap_or(Request::Quit)
    }

    /// Shows as much of `text` as fits above the `footer`.
    pub(super) fn draw(&self, text: &str, footer: &str) -> io::Result<()> {
        let ((columns, rows), mut out) = (terminal::size()?, Vec::new());
        let above = text.lines().chain(std::iter::repeat("")).take(usize::from(rows.saturating_sub(1)));
        for (row, line) in (0..).zip(above.chain([footer])) {
            queue!(out, cursor::MoveTo(0, row), Clear(ClearType::CurrentLine))?;
            out.extend(line.chars().take(columns.into()).collect::<String>().bytes());
        }
        io::stdout().write_all(&out)?;
        io::stdout().flush()
    }
}

impl Drop for Screen {
    fn drop(&mut self) {
        let _the_terminal_has_gone =
            execute!(io::stdout(), cursor::Show, terminal::EnableLineWrap, terminal::LeaveAlternateScreen);
        let _the_terminal_has_gone = terminal::disable_raw_mode();
    }
}
