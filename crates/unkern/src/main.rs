mod allocator;
mod cli;

#[global_allocator]
static ALLOCATOR: allocator::Recycling = allocator::Recycling;

fn main() -> std::process::ExitCode {
    cli::main()
}
