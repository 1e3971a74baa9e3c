//! `gpuvet snapshot`, and the reading of one, live or saved.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;
use std::rc::Rc;

use anyhow::{Context, bail};
use encoding_rs_io::DecodeReaderBytesBuilder;
use serde::Deserialize;

use super::{Common, Exit, Outcome, output};
use crate::cli::Node;
use crate::hooks::Process;
use crate::model::{Hardware, Observation, SCHEMA, Snapshot};
use crate::policy::Event;

const MOST_BYTES: u64 = 64 << 20;

pub fn run(common: &Common) -> Outcome {
    output::print_json(&take(&common.node()?)?)?;
    Ok(Exit::Success)
}

/// Looks at this node, and changes nothing.
pub fn take(node: &Node) -> anyhow::Result<Snapshot> {
    Ok(of(node.inspect(Event::Survey)?, node))
}

/// The observation and the state that a dry run ended with.
pub fn of(process: Process, node: &Node) -> Snapshot {
    let without_gpus = || Observation {
        hardware: Some(Hardware::default()),
        ..Observation::default()
    };
    Snapshot {
        node: node.name.clone(),
        observation: process
            .task
            .observation
            .map_or_else(without_gpus, Rc::unwrap_or_clone),
        policy: node.config.policy(),
        state: process.state,
    }
}

/// `-` is standard input.
pub fn load(path: &Path) -> anyhow::Result<Snapshot> {
    #[derive(Deserialize)]
    struct Header {
        schema: u32,
    }

    let name = path.display();
    let source: Box<dyn Read> = match path.to_str() {
        Some("-") => Box::new(io::stdin()),
        _ => Box::new(File::open(path).with_context(|| format!("cannot read {name}"))?),
    };
    let decoded = DecodeReaderBytesBuilder::new()
        .strip_bom(true)
        .build(source);
    let text = io::read_to_string(decoded.take(MOST_BYTES + 1))
        .with_context(|| format!("cannot read {name} as a snapshot"))?;
    if text.len() as u64 > MOST_BYTES {
        bail!("{name} is larger than 64 MiB, so it cannot be a snapshot");
    }

    let not_a_snapshot = || format!("{name} is not a snapshot from `gpuvet snapshot`");
    match serde_json::from_str(&text) {
        Ok(Header { schema }) if schema > SCHEMA => {
            bail!("{name} has format {schema}, from a newer gpuvet")
        }
        Ok(_) => serde_json::from_str(&text).with_context(not_a_snapshot),
        Err(error) if error.is_eof() => {
            bail!("{name} is empty or cut short, so it is not a whole snapshot")
        }
        Err(error) => Err(error).with_context(not_a_snapshot),
    }
}
