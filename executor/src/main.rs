fn main() -> std::process::ExitCode {
    consign_exec::main()
}
