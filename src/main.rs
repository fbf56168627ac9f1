fn main() -> std::process::ExitCode {
    provdiag::cli::main()
}
