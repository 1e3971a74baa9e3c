//! Launches gpuvet's kernels on the host, with each pointer held to its allocation.

use crate::Stage;
use crate::machine::{Machine, Status, require};

const ILLEGAL_ADDRESS: u32 = 700;

#[derive(Clone, Copy)]
pub enum Parameter {
    Number,
    /// A pointer to as many words as the second argument says, or to one for each thread or block.
    Counted,
    PerThread,
    PerBlock,
}

use Parameter::*;

pub const KERNELS: [(&str, &[Parameter]); 3] = [
    ("fill", &[Counted, Number, Number]),
    ("verify", &[Counted, Number, Number, PerThread]),
    ("compute", &[PerThread, PerBlock, Number]),
];

unsafe extern "C" {
    fn run_block(kernel: u32, arguments: *const u64, place: u32, of: u32, size: u32, on: u32);
}

pub fn launch(
    machine: &mut Machine,
    kernel: usize,
    (blocks, threads): (u32, u32),
    arguments: &[u64],
) -> Status {
    let (gpu, (name, parameters)) = (machine.current()?, KERNELS[kernel]);
    let memory = machine.devices[gpu].memory.as_mut_ptr();
    let translate = |(parameter, argument): (&Parameter, &u64)| {
        let words = match parameter {
            Number => return Ok(*argument),
            Counted => arguments[1],
            PerThread => u64::from(blocks) * u64::from(threads),
            PerBlock => blocks.into(),
        };
        let place = machine.locate(*argument, words as usize * 8);
        let (owner, words) = place.map_err(|_| ILLEGAL_ADDRESS)?;
        require(owner == gpu, ILLEGAL_ADDRESS)?;
        Ok(memory.wrapping_add(words.start) as u64)
    };
    let translated = parameters.iter().zip(arguments).map(translate);
    let translated = translated.collect::<Status<Vec<u64>>>()?;

    let spec = &machine.scenario.gpus[gpu];
    for block in 0..blocks {
        let multiprocessor = block % spec.multiprocessors * 2;
        // SAFETY: each pointer has been checked for all that its kernel reads or writes, and `compute`
        // has a word for each thread behind its first.
        unsafe {
            run_block(
                kernel as u32,
                translated.as_ptr(),
                block,
                blocks,
                threads,
                multiprocessor,
            );
            if name == "compute" && spec.wrong_multiprocessor == Some(multiprocessor) {
                *(translated[0] as *mut u64).add((block * threads) as usize) ^= 1;
            }
        }
    }
    machine.settle(gpu);
    machine.fail_later(Stage::Launch, gpu);
    Ok(())
}
