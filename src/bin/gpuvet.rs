fn main() -> std::process::ExitCode {
    gpuvet::cli_main()
}
