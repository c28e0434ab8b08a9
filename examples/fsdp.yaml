# Joint training divides the weights, gradients and optimizer state among the GPUs; the other stages use DDP.
# Use it as ddp.yaml is used. A run can go from one to the other at any checkpoint.
compute_environment: LOCAL_MACHINE
distributed_type: FSDP
fsdp_config:
  fsdp_version: 2
  fsdp_reshard_after_forward: true  # false is faster, and keeps the whole weights in memory during a step
num_machines: 1
num_processes: 4  # over all machines
machine_rank: 0
rdzv_backend: static
same_network: true
mixed_precision: "no"
use_cpu: false
