//! The administrator's arguments on the plugin's line in `plugstack.conf`.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

/// The whole command line serves too, where a site has copied only that.
const DEFAULT_PROGRAMS: [&str; 5] = [
    "/usr/sbin/gpuvet-step",
    "/usr/local/sbin/gpuvet-step",
    "/usr/local/bin/gpuvet-step",
    "/usr/bin/gpuvet",
    "/usr/local/bin/gpuvet",
];

#[derive(Debug, PartialEq)]
pub struct Settings {
    pub program: PathBuf,
    pub config: Option<PathBuf>,
}

/// Any of these turns the plugin off. Carrying on with defaults could drain a node that a
/// mistyped `config=` meant to keep in dry-run mode.
#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Error {
    #[error("plugstack.conf: {0:?} is neither config=FILE nor gpuvet=PROGRAM")]
    UnknownArgument(OsString),
    #[error("plugstack.conf: {0:?} is not an absolute path")]
    RelativePath(PathBuf),
    #[error("no program at {}, and no gpuvet=PROGRAM in plugstack.conf", DEFAULT_PROGRAMS.join(" or "))]
    NoProgram,
}

impl Settings {
    pub fn parse<'a>(
        arguments: impl IntoIterator<Item = &'a OsStr>,
        exists: impl Fn(&Path) -> bool,
    ) -> Result<Self, Error> {
        let (mut program, mut config) = (None, None);
        for argument in arguments {
            if let Some(path) = argument.as_bytes().strip_prefix(b"gpuvet=") {
                program = Some(absolute(path)?);
            } else if let Some(path) = argument.as_bytes().strip_prefix(b"config=") {
                config = Some(absolute(path)?);
            } else {
                return Err(Error::UnknownArgument(argument.into()));
            }
        }
        let installed = || {
            DEFAULT_PROGRAMS
                .iter()
                .map(PathBuf::from)
                .find(|path| exists(path))
        };
        let program = program.or_else(installed).ok_or(Error::NoProgram)?;
        Ok(Self { program, config })
    }
}

/// Root must never resolve a path against a directory that a job chose.
fn absolute(path: &[u8]) -> Result<PathBuf, Error> {
    let path = PathBuf::from(OsStr::from_bytes(path));
    if path.is_absolute() {
        Ok(path)
    } else {
        Err(Error::RelativePath(path))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(line: &str, installed: &[&str]) -> Result<Settings, Error> {
        let exists = |path: &Path| installed.iter().any(|program| path == Path::new(program));
        Settings::parse(line.split_whitespace().map(OsStr::new), exists)
    }

    #[test]
    fn arguments_name_the_program_and_its_configuration() {
        let expected = Settings {
            program: "/opt/gpuvet".into(),
            config: Some("/etc/a=b.toml".into()),
        };
        assert_eq!(
            parse("config=/etc/a=b.toml gpuvet=/opt/gpuvet", &DEFAULT_PROGRAMS),
            Ok(expected)
        );
    }

    #[test]
    fn the_default_program_is_the_first_that_exists() {
        let program = |installed| parse("", installed).map(|settings| settings.program);
        assert_eq!(
            program(&DEFAULT_PROGRAMS),
            Ok("/usr/sbin/gpuvet-step".into())
        );
        assert_eq!(
            program(&["/usr/local/bin/gpuvet"]),
            Ok("/usr/local/bin/gpuvet".into())
        );
        assert_eq!(program(&[]), Err(Error::NoProgram));
    }

    #[test]
    fn a_mistake_never_falls_back_to_the_defaults() {
        let error = |line| parse(line, &DEFAULT_PROGRAMS).unwrap_err();
        assert_eq!(
            error("gpuvet=bin/gpuvet"),
            Error::RelativePath("bin/gpuvet".into())
        );
        assert_eq!(error("config="), Error::RelativePath("".into()));
        assert_eq!(error("confg=/a"), Error::UnknownArgument("confg=/a".into()));
    }
}
