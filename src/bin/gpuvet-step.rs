fn main() -> std::process::ExitCode {
    gpuvet::run_step()
}
