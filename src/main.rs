#![cfg_attr(fuzzing, no_main)]

fn main() -> std::process::ExitCode {
    kprov::run()
}
