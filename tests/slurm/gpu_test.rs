//! `srun gpuvet test`, on the simulated CUDA driver.

use rig::Cluster;
use rig::cuda_sim::Stage;

use crate::{assert_has, drained};

#[test]
fn an_ordinary_user_tests_the_jobs_own_gpus_and_gets_a_line_for_each_node() {
    let cluster = Cluster::builder().start();
    cluster.n1.install_cuda(|_| {});
    let fault = Stage::HostCopy.fails(214).on_gpu(1);
    cluster.n2.install_cuda(|cuda| cuda.faults.push(fault));

    let srun = "srun -w n1,n2 --ntasks-per-node=2 --overcommit --gres=gpu:2 gpuvet test";
    let outcome = cluster.run_as_user(&["sh", "-c", srun]);
    let mut lines: Vec<&str> = outcome.stdout.lines().collect();
    lines.sort();
    assert_eq!((outcome.code, lines.len()), (1, 2), "{outcome}");
    assert_has(lines[0], "n1: healthy in the quick test of 2 GPUs");
    assert_has(lines[1], "n2: failed in the quick test of 2 GPUs: GPU1");
    assert_eq!(cluster.n1.cuda_inits(), ["0", "1"]);
    assert_eq!(drained(&cluster), [false; 3]);
}
