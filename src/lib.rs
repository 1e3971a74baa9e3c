//! gpuvet keeps Slurm jobs off bad NVIDIA GPUs, and tells users when a GPU killed their job.
