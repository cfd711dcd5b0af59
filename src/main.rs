//! The `harken` command.

/// Batches are made on one thread and freed on another, and rule state is many small blocks. The
/// system's allocator is slow at both.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    harken::run_command_line()
}
