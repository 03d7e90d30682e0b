# The first R535 drivers overrun a list of processes, so they are never asked for one. Others are, at the gate.
four_gpus nvidia
doubles=/opt/lab/doubles/nvml-535 start_sidecar
cluster_up
srun --gres=gpu:1 gpusim burn 300 1
billed 1.0
equal "$(gpusim get nvidia0 tenant_lists)" 0

stop_sidecar
start_sidecar
srun --gres=gpu:1 true
at_most 1 "$(gpusim get nvidia0 tenant_lists)"
