fn main() -> std::process::ExitCode {
    gpuvet::run_hook(gpuvet::Hook::Epilog)
}
