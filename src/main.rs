//! The `harken` command.

fn main() -> std::process::ExitCode {
    harken::run_command_line()
}
