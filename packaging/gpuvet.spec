# package.sh runs this on a tree that is already built, stripped and laid out.
%global __os_install_post %{nil}
%global debug_package %{nil}
%global _build_id_links none
%global _buildhost localhost
# The example scripts need not run here.
%global __requires_exclude_from ^/usr/share/
%global _rpmfilename %%{NAME}-%%{VERSION}-%%{RELEASE}.%%{ARCH}.rpm
# What RHEL 8 can unpack and verify, whatever this machine's rpm prefers.
%global _binary_payload w%{gpuvet_xz_level}.xzdio
%global _binary_filedigest_algorithm 8

Name: gpuvet
Version: %{gpuvet_version}
Release: 1
Summary: Keeps Slurm jobs off bad NVIDIA GPUs
License: Apache-2.0
AutoProv: no

%description
A prolog, an epilog, a health check and a SPANK plugin for Slurm. They drain a
node whose GPUs have a hardware fault, and tell users when a GPU killed their
job.

Installing changes nothing in Slurm. "gpuvet doctor" prints the lines to add.

%install
cp -a "%{gpuvet_root}/." "%{buildroot}"

%files
%defattr(-,root,root,-)
%dir /etc/gpuvet
%config(noreplace) /etc/gpuvet/gpuvet.toml
/usr/bin/gpuvet
/usr/sbin/gpuvet-*
/usr/lib/gpuvet
/usr/share/gpuvet
/usr/share/bash-completion/completions/gpuvet
/usr/share/fish/vendor_completions.d/gpuvet.fish
/usr/share/zsh/site-functions/_gpuvet
%doc /usr/share/doc/gpuvet
%doc /usr/share/man/man?/gpuvet*
