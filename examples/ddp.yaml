# Each GPU holds the whole model. For one machine:
#   accelerate launch --config_file examples/ddp.yaml --num_processes 4 training/run.py mimic-paper --data DATA --out RUN
# For several, see train.slurm. The recipe's `precision` decides the precision, not this file.
compute_environment: LOCAL_MACHINE
distributed_type: MULTI_GPU
num_machines: 1
num_processes: 4  # over all machines
machine_rank: 0
rdzv_backend: static
same_network: true
mixed_precision: "no"
use_cpu: false
