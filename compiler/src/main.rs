fn main() -> std::process::ExitCode {
    consign::main()
}
